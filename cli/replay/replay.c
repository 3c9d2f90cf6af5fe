#include "replay/replay.h"

#include "replay/settings.h"
#include "replay/shapes.h"

#include <string.h>

/* In a pause of any length, all that can decay has gone after one decay time and two sweeps. */
void replay_pass_time(struct replay *replay, uint64_t until)
{
    uint64_t interval = policy_sweep_interval(replay->options.decay);
    for (int sweeps = 0; replay->next_sweep <= until && sweeps < DECAY_TICKS + 4; sweeps++) {
        replay->machine.time = replay->next_sweep;
        replay->next_sweep += interval;
        FOR_EACH_MODEL_CONTEXT (context, &replay->machine)
            policy_sweep_unlocking(&context->pools);
    }
    if (replay->next_sweep <= until)
        replay->next_sweep = until + interval;
}

static void learn_device(struct replay *replay, int16_t ordinal, uint64_t total)
{
    struct machine *machine = &replay->machine;
    if (ordinal == NO_DEVICE || machine->budgets.devices[ordinal].total)
        return;
    total = replay->device_memory ? replay->device_memory : total;
    budgets_add_device(&machine->budgets, ordinal, total ? total : ASSUMED_DEVICE_MEMORY,
                       replay->is_next_device_integrated);
    const struct budget *budget = &machine->budgets.devices[ordinal];
    uint64_t room =
        smaller(amount_of(replay->options.limit, budget->total), total ? total : UINT64_MAX);
    uint64_t spill = amount_of(replay->options.spill, machine->budgets.pinned.total);
    machine->devices[ordinal].capacity = room + smaller(spill, UINT64_MAX - room);
    machine->last_device = ordinal;
    replay->is_next_device_integrated = false;
}

/* Null if the request goes to the driver. */
static struct pool *pool_for(struct replay *replay, const struct allocation *request)
{
    if (request->backing == NOT_POOLED || !replay->options.pool)
        return NULL;
    struct pool *pool = machine_pool(&replay->machine, request);
    if (!pool)
        input_refuse(&replay->trace->input, "more than %d contexts are live at once",
                     MOST_CONTEXTS);
    return pool;
}

static bool attempt(struct replay *replay, const struct event *event, struct placement *placement)
{
    const struct allocation *request = &event->block;
    struct counters *counters = &replay->machine.counters;
    if (request->kind == KIND_ADOPTED)
        return true;
    struct pool *pool = pool_for(replay, request);
    if (pool && (placement->block = takes_block(&replay->takes, event, pool))) {
        context_of(pool)->held++;
        return true;
    }
    if (!machine_reserve(&replay->machine, request->device, request->size))
        return false;
    if (!request->returns)
        counters->driver_allocs++;
    else if (counters->driver_frees)
        counters->driver_frees--;
    return true;
}

static void reclaim(struct machine *machine, struct shortage *shortage)
{
    FOR_EACH_MODEL_CONTEXT (context, machine)
        policy_reclaim_unlocking(&context->pools, shortage);
}

static bool compact(struct machine *machine, struct shortage *shortage, uint64_t room)
{
    uint64_t holes = 0, gained = 0;
    FOR_EACH_MODEL_CONTEXT (context, machine)
        if (!shortage->device || context->pools.device == shortage->device)
            holes += holes_total(context->pools.of[BACKING_DEVICE]);
    uint64_t goal = machine->is_hooked ? policy_compaction_goal(shortage, room, holes) : 0;
    FOR_EACH_MODEL_CONTEXT (context, machine)
        if (gained < goal && context->pools.of[BACKING_DEVICE] &&
            (!shortage->device || context->pools.device == shortage->device))
            gained += holes_take_out_unlocking(context->pools.of[BACKING_DEVICE], goal - gained);
    shortage->compacted += gained;
    return gained;
}

/* A replay that follows a run is refused nothing. Once it has strayed, it makes room by itself. */
static void keep_within_device(struct machine *machine, const struct allocation *request)
{
    uint64_t capacity = machine->devices[request->device].capacity;
    struct shortage shortage = {request->size, &machine->budgets.devices[request->device],
                                .round = 1};
    if (machine->devices[request->device].reserved + request->size <= capacity)
        return;
    reclaim(machine, &shortage);
    uint64_t room = capacity - smaller(capacity, machine->devices[request->device].reserved);
    if (room < request->size)
        compact(machine, &shortage, room);
}

static void take_miss(struct replay *replay, const struct event *event)
{
    learn_device(replay, event->block.device, 0);
    struct pool *pool = pool_for(replay, &event->block);
    if (pool && replay->machine.follows_run && replay->have_calls_overlapped &&
        event->block.device != NO_DEVICE)
        keep_within_device(&replay->machine, &event->block);
    if (pool)
        takes_search(&replay->takes, event, pool);
}

static bool serve(struct replay *replay, const struct event *event, struct placement *placement)
{
    struct machine *machine = &replay->machine;
    const struct allocation *request = &event->block;
    if (!request->returns && request->kind != KIND_ADOPTED &&
        ++replay->requests == replay->options.fail_at)
        return false;
    struct shortage shortage = {.size = request->size};
    if (request->device != NO_DEVICE && request->kind != KIND_ASYNC)
        shortage.device = &machine->budgets.devices[request->device];
    while (!attempt(replay, event, placement)) {
        if (!policy_could_fit(&shortage, machine_room(machine, request->device),
                              machine->counters.reserved_bytes -
                                  machine->counters.total.live_bytes) ||
            !policy_begin_round(&shortage))
            return false;
        reclaim(machine, &shortage);
        if (!policy_end_round(&shortage, false) &&
            !compact(machine, &shortage, machine_room(machine, request->device)))
            return false;
    }
    return true;
}

static void take_free(struct replay *replay, const struct event *event)
{
    const struct allocation *block = &event->block;
    struct placement placement = replay->placements[block->slot];
    replay->machine.frees++;
    replay->machine.clock = event->time;
    if (placement.has_failed)
        return;
    counters_leave(&replay->machine.counters, block->kind, block->size);
    if (block->device != NO_DEVICE)
        replay->device_live[block->device] -= block->size;
    if (placement.block) {
        frees_begin(&replay->frees, event, placement.block);
    } else if (block->kind != KIND_ADOPTED) {
        machine_unreserve(&replay->machine, block->device, block->size);
        if (block->kind == KIND_ARRAY && replay->options.pool)
            replay->frees.keeping = event->thread;
        if (event->how < HOW_CAPTURED)
            replay->machine.counters.driver_frees++;
        else if (event->how == HOW_CAPTURED)
            replay->passed_for_graphs++;
    }
}

static void count_failure(struct replay *replay, const struct event *event)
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
    if (block->returns && block->in_slab)
        placement->block = frees_take_back(&replay->frees, event);
    if (!placement->block && !serve(replay, event, placement)) {
        placement->has_failed = true;
        count_failure(replay, event);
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
        machine_end_context(context);
}

static void trim(struct replay *replay, bool graphs)
{
    FOR_EACH_MODEL_CONTEXT (context, &replay->machine) {
        while (graphs && !list_is_empty(&context->kept)) {
            struct block *block = OWNER_OF(list_pop(&context->kept), struct block, link);
            slabs_give(pool_of(block), block);
        }
        policy_collect_unlocking(&context->pools, true);
        policy_trim_unlocking(&context->pools, TRIM_EVERYTHING);
    }
    if (graphs) {
        replay->machine.counters.driver_frees += replay->passed_for_graphs;
        replay->passed_for_graphs = 0;
    }
}

static void squeeze(struct machine *machine, const uint64_t *numbers)
{
    struct model_context *context = machine_find_context(machine, numbers[1]);
    if (!machine_device(machine, numbers[0]) || numbers[2] > SQUEEZE_BY_FORCE)
        return;
    budgets_squeeze(&machine->budgets, (int)numbers[0] - 1, numbers[2] != SQUEEZE_NOT);
    if (context)
        policy_squeeze_unlocking(&context->pools, (enum squeeze)numbers[2]);
}

static void follow_slab(struct machine *machine, const struct event *event)
{
    struct model_context *context = machine_find_context(machine, event->numbers[0]);
    struct pool *pool = context ? context->pools.of[BACKING_DEVICE] : NULL;
    if (!pool)
        return;
    FOR_EACH_SLAB (slab, pool) {
        if (slab->number != event->numbers[1])
            continue;
        if (event->fact == FACT_FIXED)
            slab->is_fixed = true;
        else if (event->numbers[2])
            holes_compact_unlocking(pool, slab);
        else if (slab->missing)
            holes_restore_unlocking(pool, slab);
        return;
    }
}

/* Under other options, the replay has its own sweeps, refusals and shortages of known size. */
static void take_fact(struct replay *replay, const struct event *event)
{
    struct machine *machine = &replay->machine;
    const uint64_t *numbers = event->numbers;
    struct model_context *context;
    switch (event->fact) {
    case FACT_HOST_FREE:
        budgets_follow_host(&machine->budgets, numbers[0]);
        break;
    case FACT_INTEGRATED:
        replay->is_next_device_integrated = true;
        break;
    case FACT_ABILITIES:
        machine->abilities =
            (struct abilities){numbers[0], numbers[1], numbers[2], machine->abilities.is_watched};
        break;
    case FACT_WATCHED:
        machine->abilities.is_watched = true;
        break;
    case FACT_REFUSED:
        if (machine->follows_run)
            machine->refused_size = numbers[0];
        break;
    case FACT_RECLAIMED:
        takes_forget(&replay->takes, event->thread);
        if (machine->follows_run || !numbers[2])
            reclaim(machine, &(struct shortage){.device = machine_device(machine, numbers[0]),
                                                .round = (unsigned)numbers[1]});
        break;
    case FACT_SQUEEZED:
        squeeze(machine, numbers);
        break;
    case FACT_CLOCK:
        machine->clock = event->time;
        if ((machine->follows_run = replay->may_follow_run))
            replay->next_sweep = UINT64_MAX;
        break;
    case FACT_IDLE:
        machine->idle_spells += numbers[0] != 0;
        break;
    case FACT_SWEPT:
        machine->is_quiet = numbers[1];
        if (machine->follows_run && (context = machine_find_context(machine, numbers[0])))
            policy_sweep_unlocking(&context->pools);
        break;
    case FACT_SETTLED:
        if ((context = machine_find_context(machine, numbers[0])) &&
            context->pools.of[BACKING_DEVICE])
            stream_caches_settle(context->pools.of[BACKING_DEVICE], machine->frees);
        break;
    case FACT_CACHE_CLOSED:
        if (machine->follows_run && (context = machine_find_context(machine, numbers[0])))
            work_close_cache(context, numbers[1]);
        break;
    case FACT_MOVED:
    case FACT_FIXED:
        if (machine->follows_run)
            follow_slab(machine, event);
        break;
    case FACT_PASSED_OVER:
        replay->have_calls_overlapped = true;
        break;
    case FACT_KEPT:
    case FACT_TAKEN:
    case FACT_DISCARDED:
    case FACT_SHED:
        if (replay->options.pool)
            shapes_follow(machine, event);
        break;
    case FACT_AWAY:
        counters_set_away(&machine->counters, numbers[0], numbers[1]);
        break;
    case FACT_SLEPT:
        machine->counters.sleeps++;
        break;
    case FACT_WOKE:
        machine->counters.wakes++;
        break;
    case FACT_MISSING:
    case FACTS_END:
        break;
    }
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
        if (!peaks_begin_scope(&replay->peaks, event->name))
            die("out of memory");
        break;
    case EVENT_SCOPE_END:
        peaks_end_scope(&replay->peaks, event->name);
        break;
    case EVENT_DEVICE:
        learn_device(replay, event->block.device, event->block.size);
        break;
    case EVENT_CONTEXT_END:
        end_context(replay, event->block.context);
        break;
    case EVENT_DONE:
        work_on_done(machine, event->stream, event->frees);
        break;
    case EVENT_TRIM:
        trim(replay, event->graphs);
        break;
    case EVENT_FACT:
        take_fact(replay, event);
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

/* Whether more events of the same call are to come. */
static bool leaves_call_open(const struct event *event, bool was_open)
{
    switch (event->type) {
    case EVENT_MISS:
    case EVENT_SLAB:
    case EVENT_SLAB_GONE:
        return true;
    case EVENT_FREE:
        return (event->block.in_slab || event->block.kind == KIND_ARRAY) &&
               event->how < HOW_CAPTURED;
    case EVENT_DONE:
        return was_open;
    case EVENT_FACT:
        if (event->fact == FACT_HOST_FREE || event->fact == FACT_CACHE_CLOSED ||
            event->fact == FACT_AWAY)
            return was_open;
        return event->fact == FACT_REFUSED || event->fact == FACT_MISSING ||
               event->fact == FACT_IDLE;
    default:
        return false;
    }
}

bool replay_is_exact(const struct replay *replay)
{
    /* A stale record may stand for a slab that has vanished, which a replay's slabs never do. */
    return replay->machine.follows_run && !replay->have_calls_overlapped &&
           !replay->machine.counters.stale_records;
}

void replay_take(struct replay *replay, const struct event *event)
{
    if (replay->is_in_call && event->thread != replay->last_thread)
        replay->have_calls_overlapped = true;
    replay->is_in_call = leaves_call_open(event, replay->is_in_call);
    replay->last_thread = event->thread;

    if (event->time >= replay->next_sweep)
        replay_pass_time(replay, event->time);
    replay->machine.time = event->time;
    if (event->type == EVENT_ALLOC || event->type == EVENT_FREE)
        replay->machine.last_call = event->time;
    if (event->type == EVENT_ALLOC)
        take_alloc(replay, event);
    else if (event->type == EVENT_FREE)
        take_free(replay, event);
    else if (event->type == EVENT_ORDER || event->type == EVENT_WAIT)
        frees_end(&replay->frees, &replay->machine.counters, event);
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
    replay->peaks = (struct peaks)PEAKS_OF(replay->peaks, &machine->counters);

    struct options recorded;
    settings_of_trace(&recorded, trace);
    replay->may_follow_run = !device_memory && settings_pool_alike(&replay->options, &recorded);
    budgets_init(&machine->budgets, &replay->options, number_at(trace->about, "host_memory_bytes"));
    machine->is_hooked = !json_is_false(json_object_get(trace->about, "hooked"));
    machine->abilities = (struct abilities){true, true, true, false};
    machine->guesses_done =
        !recorded.pool || (options->free_mode == FREE_DEFER && recorded.free_mode != FREE_DEFER);
    list_init(&machine->contexts);
    replay->next_sweep = machine->is_hooked ? 0 : UINT64_MAX;
    return replay;
}

char *replay_finish(struct replay *replay)
{
    replay_pass_time(replay, replay->trace->time);
    struct counters counters = peaks_counters(&replay->peaks, &replay->peaks.for_life);
    struct budget sum = budgets_sum(&replay->machine.budgets);
    counters.cached_bytes = sum.cached;
    counters.parked_bytes = sum.parked;
    char *statistics = counters_format(&counters, peaks_scopes(&replay->peaks));
    if (!statistics)
        die("out of memory");
    return statistics;
}

void replay_end(struct replay *replay)
{
    struct machine *machine = &replay->machine;
    machine->on_slab = NULL;
    while (!list_is_empty(&machine->contexts))
        machine_end_context(OWNER_OF(machine->contexts.next, struct model_context, link));
    peaks_end(&replay->peaks);
    free(replay->placements);
    free(replay);
}
