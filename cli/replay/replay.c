/* This follows shim/core's allocation, pressure and decay, less the driver. */
#include "replay/replay.h"

#include "core/decay.h"
#include "observe/clock.h"
#include "replay/settings.h"
#include "replay/work.h"

#include <string.h>

static void collect(struct model_store *store)
{
    pool_collect(&store->pool, false);
}

static void release_overdue(struct model_store *store)
{
    collect(store);
    pool_trim(&store->pool, false);
}

static void release_empty(struct model_store *store)
{
    collect(store);
    pool_trim(&store->pool, true);
}

static void await_and_release(struct model_store *store)
{
    pool_collect(&store->pool, true);
    pool_settle(&store->pool, store->pool.last_ticket);
    pool_trim(&store->pool, true);
}

static void release_kept(struct model_store *store)
{
    while (!list_is_empty(&store->kept))
        pool_give(&store->pool, OWNER_OF(list_pop(&store->kept), struct block, link));
}

/* In a pause of any length, all that can decay has gone after one decay time and two sweeps. */
void replay_pass_time(struct replay *replay, uint64_t until)
{
    uint64_t tick = decay_tick(replay->options.decay);
    for (int sweeps = 0; replay->next_sweep <= until && sweeps < DECAY_TICKS + 4; sweeps++) {
        replay->machine.time = replay->next_sweep;
        replay->next_sweep += tick;
        machine_each_store(&replay->machine, -1, release_overdue);
    }
    if (replay->next_sweep <= until)
        replay->next_sweep = until + tick;
}

static void learn_device(struct replay *replay, int ordinal, uint64_t total)
{
    if (ordinal < 0 || replay->machine.devices[ordinal].total)
        return;
    total = replay->device_memory ? replay->device_memory : total;
    machine_set_device(&replay->machine, ordinal, total ? total : ASSUMED_DEVICE_MEMORY, total);
}

/* Null if the request goes to the driver. */
static struct model_store *store_for(struct replay *replay, const struct allocation *request)
{
    if (request->variety == NOT_POOLED || !replay->options.pool)
        return NULL;
    struct model_store *store = machine_store(&replay->machine, request);
    if (!store)
        input_refuse(&replay->trace->input, "more than %d contexts are live at once",
                     MOST_CONTEXTS);
    return store;
}

static void take_miss(struct replay *replay, const struct event *event)
{
    learn_device(replay, event->block.device, 0);
    struct model_store *store = store_for(replay, &event->block);
    if (store)
        takes_search(&replay->takes, event, store);
}

static bool take_from_pool(struct replay *replay, const struct event *event,
                           struct placement *placement)
{
    struct model_store *store = store_for(replay, &event->block);
    struct block *block = store ? takes_block(&replay->takes, event, store) : NULL;
    if (!block)
        return false;
    *placement = (struct placement){block, store, false};
    store->context->held++;
    return true;
}

static bool attempt(struct replay *replay, const struct event *event, struct placement *placement)
{
    const struct allocation *request = &event->block;
    if (request->kind == KIND_ADOPTED || take_from_pool(replay, event, placement))
        return true;
    if (!machine_reserve(&replay->machine, request->device, request->size))
        return false;
    if (request->returns)
        replay->machine.counters.driver_frees -= replay->machine.counters.driver_frees > 0;
    else
        replay->machine.counters.driver_allocs++;
    return true;
}

static bool serve(struct replay *replay, const struct event *event, struct placement *placement)
{
    const struct allocation *request = &event->block;
    if (!request->returns && request->kind != KIND_ADOPTED &&
        ++replay->requests == replay->options.fail_at)
        return false;
    if (attempt(replay, event, placement))
        return true;
    machine_each_store(&replay->machine, request->device, release_empty);
    if (attempt(replay, event, placement))
        return true;
    machine_each_store(&replay->machine, request->device, await_and_release);
    return attempt(replay, event, placement);
}

static void take_free(struct replay *replay, const struct event *event)
{
    const struct allocation *block = &event->block;
    struct placement placement = replay->placements[block->slot];
    replay->machine.frees++;
    if (placement.has_failed)
        return;
    counters_leave(&replay->machine.counters, block->kind, block->size);
    if (block->device >= 0)
        replay->device_live[block->device] -= block->size;
    if (placement.block) {
        frees_begin(&replay->frees, event, placement.store, placement.block);
    } else if (block->kind != KIND_ADOPTED) {
        machine_unreserve(&replay->machine, block->device, block->size);
        replay->machine.counters.driver_frees += event->how < HOW_CAPTURED;
    }
}

static void note_failure(struct replay *replay, const struct event *event)
{
    const struct counters *counters = &replay->machine.counters;
    if (!replay->failed_allocs++)
        replay->first_failure =
            (struct failure){replay->trace->events, event->time, event->block.size,
                             counters->total.live_bytes, counters->reserved_bytes};
}

static void take_alloc(struct replay *replay, const struct event *event)
{
    const struct allocation *block = &event->block;
    if (block->slot >= replay->capacity) {
        replay->capacity = 2 * ((size_t)block->slot + 1);
        replay->placements =
            reallocate(replay->placements, replay->capacity, sizeof *replay->placements);
    }
    struct placement *placement = &replay->placements[block->slot];
    *placement = (struct placement){0};
    learn_device(replay, block->device, 0);
    if (!(block->returns && block->in_slab &&
          frees_take_back(&replay->frees, event, &placement->store, &placement->block)) &&
        !serve(replay, event, placement)) {
        placement->has_failed = true;
        note_failure(replay, event);
        return;
    }
    struct counters *counters = &replay->machine.counters;
    bool was_counted =
        counters->kinds[block->kind].allocs > counters->kinds[block->kind].live_blocks;
    counters_enter(counters, block->kind, block->size, !block->returns || !was_counted);
    if (block->device >= 0)
        replay->device_peak =
            larger(replay->device_peak, replay->device_live[block->device] += block->size);
}

static void end_context(struct replay *replay, uint32_t number)
{
    struct model_context *context = machine_find_context(&replay->machine, number);
    frees_end_in(&replay->frees, context);
    takes_forget_in(&replay->takes, context);
    if (context && context->held)
        input_refuse(&replay->trace->input, "context %u ends before its blocks; it must be damaged",
                     number);
    if (context)
        machine_end_context(&replay->machine, context);
}

static void take_rare(struct replay *replay, const struct event *event)
{
    struct machine *machine = &replay->machine;
    switch (event->type) {
    case EVENT_MISS:
        take_miss(replay, event);
        break;
    case EVENT_FAILURE:
        takes_forget(&replay->takes, event->thread);
        replay->recorded_failures++;
        break;
    case EVENT_SCOPE_BEGIN:
        if (!periods_begin_scope(&replay->periods, event->name))
            die("out of memory");
        break;
    case EVENT_SCOPE_END:
        periods_end_scope(&replay->periods, event->name);
        break;
    case EVENT_DEVICE:
        learn_device(replay, event->block.device, event->block.size);
        break;
    case EVENT_CONTEXT_END:
        end_context(replay, event->block.context);
        break;
    case EVENT_DONE:
        work_note_done(machine, event->stream, event->frees);
        break;
    case EVENT_QUIET:
        machine->is_quiet = event->is_quiet;
        break;
    case EVENT_TRIM:
        if (event->graphs)
            machine_each_store(machine, -1, release_kept);
        machine_each_store(machine, -1, await_and_release);
        break;
    case EVENT_MISUSE:
        machine->counters.bad_frees = event->bad_frees;
        machine->counters.wrong_sizes = event->wrong_sizes;
        machine->counters.stale_records = event->stale_records;
        break;
    default: /* the recorded run's slabs are not this one's */
        break;
    }
}

void replay_take(struct replay *replay, const struct event *event)
{
    if (event->time >= replay->next_sweep)
        replay_pass_time(replay, event->time);
    replay->machine.time = event->time;
    if (event->type == EVENT_ALLOC)
        take_alloc(replay, event);
    else if (event->type == EVENT_FREE)
        take_free(replay, event);
    else if (event->type == EVENT_ORDER || event->type == EVENT_WAIT)
        frees_end(&replay->frees, event);
    else
        take_rare(replay, event);
}

struct replay *replay_begin(struct trace *trace, const struct options *options,
                            uint64_t device_memory)
{
    struct replay *replay = allocate(sizeof *replay);
    struct machine *machine = &replay->machine;
    replay->trace = trace;
    replay->device_memory = device_memory;
    replay->options = *options;
    replay->options.pool &= !options->disable;
    replay->periods = (struct periods)PERIODS_OF(replay->periods, &machine->counters);

    struct options recorded;
    settings_of_trace(&recorded, trace);
    uint64_t host = number_at(trace->about, "host_memory_bytes");
    machine->options = &replay->options;
    machine->pinned.max_cached = amount_of(options->max_cached_pinned, host);
    machine->is_hooked = !json_is_false(json_object_get(trace->about, "hooked"));
    machine->is_quiet = true;
    machine->guesses_done =
        !recorded.pool || (options->free_mode == FREE_DEFER && recorded.free_mode != FREE_DEFER);
    list_init(&machine->contexts);
    replay->next_sweep = machine->is_hooked ? 0 : UINT64_MAX;
    return replay;
}

char *replay_finish(struct replay *replay)
{
    replay_pass_time(replay, replay->trace->time);
    struct counters counters = periods_counters(&replay->periods, &replay->periods.for_life);
    counters.cached_bytes = replay->machine.pinned.cached;
    counters.parked_bytes = replay->machine.pinned.parked;
    for (int ordinal = 0; ordinal < TRACE_MOST_DEVICES; ordinal++) {
        counters.cached_bytes += replay->machine.devices[ordinal].budget.cached;
        counters.parked_bytes += replay->machine.devices[ordinal].budget.parked;
    }
    char *statistics = counters_format(&counters, periods_scopes(&replay->periods));
    if (!statistics)
        die("out of memory");
    return statistics;
}

void replay_end(struct replay *replay)
{
    struct machine *machine = &replay->machine;
    machine->on_slab = NULL;
    while (!list_is_empty(&machine->contexts))
        machine_end_context(machine, OWNER_OF(machine->contexts.next, struct model_context, link));
    periods_end(&replay->periods);
    free(replay->placements);
    free(replay);
}
