#include "replay/frees.h"

#include "replay/work.h"

struct ending {
    enum trace_outcome outcome;
    enum wait_reason reason;
    uint64_t lane;
};

static bool trim_at_once(struct model_store *store)
{
    const struct pool_budget *budget = store->pool.budget;
    return (budget->cached > budget->max_cached || !store->machine->options->decay) &&
           store->machine->is_hooked && pool_trim(&store->pool, false);
}

/* A reason that came from the recorded run's own options says nothing of this one. */
static enum wait_reason reason_now(const struct options *options, enum wait_reason recorded)
{
    if (options->free_mode != FREE_AUTO)
        return options->free_mode == FREE_WAIT ? WAIT_MODE : WAIT_TRIM;
    if (options->fill != FILL_OFF)
        return WAIT_FILL;
    bool was_by_option = recorded == WAIT_MODE || recorded == WAIT_FILL || recorded == WAIT_TRIM;
    return was_by_option ? WAIT_NONE : recorded;
}

static void end_plainly(const struct pending *call, struct ending ending)
{
    struct machine *machine = call->store->machine;
    struct counters *counters = &machine->counters;
    struct pool *pool = &call->store->pool;
    bool trimmed = trim_at_once(call->store);
    enum wait_reason reason = reason_now(machine->options, ending.reason);
    if (machine->options->free_mode == FREE_DEFER &&
        pool->budget->parked <= pool->budget->max_cached) {
        work_park(call->store, call->block, ending.lane);
        counters->parks++;
        reason = WAIT_NONE;
    } else if (reason == WAIT_NONE) {
        pool_give(pool, call->block);
        ++*(ending.outcome == OUTCOME_QUIET ? &counters->quiet_frees : &counters->fences);
    } else {
        pool_give(pool, call->block);
        counters->waits[reason]++;
        machine->all_done = larger(machine->all_done, call->number);
        pool_collect(pool, false);
    }
    trimmed |= trim_at_once(call->store);
    counters->waits[WAIT_TRIM] += trimmed && reason == WAIT_NONE;
}

static void end_on_stream(const struct pending *call, struct ending ending)
{
    struct model_store *store = call->store;
    if (ending.outcome == OUTCOME_KEPT) {
        list_append(&store->kept, &call->block->link);
    } else if (ending.outcome == OUTCOME_GIVEN) {
        pool_give(&store->pool, call->block);
    } else {
        if (ending.outcome == OUTCOME_STASHED && call->on_device)
            work_stash(store, call->block, call->stream);
        else
            work_park(store, call->block, ending.lane ? ending.lane : call->stream);
        store->machine->counters.parks++;
    }
}

static void end(const struct pending *call, struct ending ending)
{
    call->store->context->held--;
    (call->how == HOW_PLAIN ? end_plainly : end_on_stream)(call, ending);
}

/* For a block that the recorded run did not pool. */
static void end_as_usual(const struct pending *call)
{
    static const enum trace_outcome usual[HOWS] = {
        [HOW_PLAIN] = OUTCOME_FENCED,    [HOW_ASYNC] = OUTCOME_PARKED,
        [HOW_ORDERED] = OUTCOME_STASHED, [HOW_CAPTURED] = OUTCOME_KEPT,
        [HOW_LEAKED] = OUTCOME_KEPT,     [HOW_UNSEEN] = OUTCOME_KEPT};
    end(call, (struct ending){usual[call->how], call->on_device ? WAIT_NONE : WAIT_HOST_MEMORY, 0});
}

static bool take(struct frees *frees, uint64_t thread, struct pending *call)
{
    for (unsigned i = 0; i < frees->count; i++) {
        if (frees->pending[i].thread == thread) {
            *call = frees->pending[i];
            frees->pending[i] = frees->pending[--frees->count];
            return true;
        }
    }
    return false;
}

void frees_begin(struct frees *frees, const struct event *event, struct model_store *store,
                 struct block *block)
{
    struct pending call;
    if (take(frees, event->thread, &call))
        end_as_usual(&call);
    call = (struct pending){store,
                            block,
                            event->thread,
                            event->stream,
                            store->machine->frees,
                            event->block.address,
                            event->block.size,
                            event->how,
                            event->block.variety == STORE_DEVICE};
    if (event->block.in_slab && event->how < HOW_CAPTURED && frees->count < MOST_PENDING)
        frees->pending[frees->count++] = call;
    else
        end_as_usual(&call);
}

void frees_end(struct frees *frees, const struct event *event)
{
    struct pending call;
    if (!take(frees, event->thread, &call))
        return;
    if (event->type == EVENT_WAIT)
        end(&call, (struct ending){OUTCOME_GIVEN, event->reason, 0});
    else
        end(&call, (struct ending){event->outcome, WAIT_NONE,
                                   event->outcome == OUTCOME_PARKED ? event->stream : 0});
}

void frees_end_in(struct frees *frees, const struct model_context *context)
{
    struct pending call;
    for (unsigned i = frees->count; i--;)
        if (frees->pending[i].store->context == context &&
            take(frees, frees->pending[i].thread, &call))
            end_as_usual(&call);
}

bool frees_take_back(struct frees *frees, const struct event *event, struct model_store **store,
                     struct block **block)
{
    struct pending call;
    if (!take(frees, event->thread, &call))
        return false;
    if (call.address != event->block.address || call.size != event->block.size) {
        end_as_usual(&call);
        return false;
    }
    *store = call.store;
    *block = call.block;
    return true;
}
