#include "replay/frees.h"

#include "waits/decision.h"

struct ending {
    enum trace_outcome outcome;
    enum wait_reason reason;
    uint64_t queue;
};

/* A reason that came from the recorded run's own options says nothing of this one. */
static struct decision decide(const struct options *options, struct ending ending)
{
    enum wait_reason reason = ending.reason;
    bool was_by_option = reason == WAIT_MODE || reason == WAIT_FILL || reason == WAIT_TRIM;
    return decide_free(&(struct free_facts){
        .mode = options->free_mode,
        .fills = options->fill != FILL_OFF,
        .is_driver_too_old = reason == WAIT_OLD_DRIVER,
        .is_capturing = reason == WAIT_CAPTURE,
        .forbidden_by = was_by_option ? WAIT_NONE : reason,
        .visible_work = WAIT_NONE,
        .fence_cost = WAIT_NONE,
        .is_quiet_since_fence = ending.outcome == OUTCOME_QUIET,
    });
}

static void count(struct counters *counters, struct decision decision)
{
    if (decision.reason != WAIT_NONE)
        counters->waits[decision.reason]++;
    else if (decision.is_quiet)
        counters->quiet_frees++;
    else
        counters->fences++;
}

static void end_plainly(const struct pending *call, struct ending ending)
{
    struct pool *pool = pool_of(call->block);
    struct pools *pools = &context_of(pool)->pools;
    struct machine *machine = context_of(pool)->machine;
    struct counters *counters = &machine->counters;
    bool capturing = ending.reason == WAIT_CAPTURE;
    bool trimmed = policy_begin_free_unlocking(pool, call->size, capturing);
    struct decision decision = {.reason = WAIT_NONE};
    if (policy_defers_free(pools, pool) &&
        (ending.outcome == OUTCOME_PARKED || !machine->follows_run)) {
        work_park(call->block, ending.queue);
        counters->parks++;
    } else {
        decision = decide(machine->budgets.options, ending);
        slabs_give(pool, call->block);
        count(counters, decision);
        if (decision.reason != WAIT_NONE && !machine->follows_run)
            machine->all_done = larger(machine->all_done, call->number);
    }
    trimmed |= policy_end_free_unlocking(pool, call->size, capturing, decision.reason != WAIT_NONE);
    if (trimmed && decision.reason == WAIT_NONE)
        counters->waits[WAIT_TRIM]++;
}

static void end_on_stream(const struct pending *call, struct ending ending)
{
    struct pool *pool = pool_of(call->block);
    if (ending.outcome == OUTCOME_KEPT) {
        list_append(&context_of(pool)->kept, &call->block->link);
    } else if (ending.outcome == OUTCOME_GIVEN) {
        slabs_give(pool, call->block);
    } else {
        if (ending.outcome == OUTCOME_STREAM_CACHE && pool->backing->on_device)
            work_give_to_stream(call->block, call->stream);
        else
            work_park(call->block, ending.queue ? ending.queue : call->stream);
        context_of(pool)->machine->counters.parks++;
    }
}

static bool is_managed(const struct pending *call)
{
    return pool_of(call->block)->backing->kind == KIND_MANAGED;
}

static void end(const struct pending *call, struct ending ending)
{
    struct pool *pool = pool_of(call->block);
    context_of(pool)->held--;
    if (ending.outcome == OUTCOME_DROPPED && !call->block->slab->heap) {
        context_of(pool)->machine->counters.driver_frees++;
        slabs_drop(pool, call->block->slab);
    } else if (call->how == HOW_PLAIN && !is_managed(call)) {
        end_plainly(call, ending);
    } else {
        end_on_stream(call, ending);
    }
}

/* For a block that the recorded run did not pool. */
static void end_as_usual(const struct pending *call)
{
    static const enum trace_outcome usual[HOWS] = {
        [HOW_PLAIN] = OUTCOME_FENCED,         [HOW_ASYNC] = OUTCOME_PARKED,
        [HOW_ORDERED] = OUTCOME_STREAM_CACHE, [HOW_CAPTURED] = OUTCOME_KEPT,
        [HOW_LEAKED] = OUTCOME_KEPT,          [HOW_UNSEEN] = OUTCOME_KEPT};
    bool is_visible = kind_is_visible(pool_of(call->block)->backing->kind);
    end(call, (struct ending){usual[call->how], is_visible ? WAIT_HOST_MEMORY : WAIT_NONE, 0});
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

void frees_begin(struct frees *frees, const struct event *event, struct block *block)
{
    struct pending call;
    if (take(frees, event->thread, &call))
        end_as_usual(&call);
    frees->keeping = event->how == HOW_CAPTURED ? event->thread : 0;
    call = (struct pending){.block = block,
                            .thread = event->thread,
                            .stream = event->stream,
                            .number = context_of(pool_of(block))->machine->frees,
                            .address = event->block.address,
                            .size = event->block.size,
                            .how = event->how};
    if (event->block.in_slab && event->how < HOW_CAPTURED && frees->count < MOST_PENDING)
        frees->pending[frees->count++] = call;
    else
        end_as_usual(&call);
}

void frees_end(struct frees *frees, struct counters *counters, const struct event *event)
{
    struct ending ending = {OUTCOME_GIVEN, event->reason, 0};
    if (event->type == EVENT_ORDER)
        ending = (struct ending){event->outcome, WAIT_NONE,
                                 event->outcome == OUTCOME_PARKED ? event->stream : 0};
    struct decision decision = {ending.outcome == OUTCOME_QUIET, ending.reason};
    struct pending call;
    if (!take(frees, event->thread, &call)) {
        if (frees->keeping == event->thread) /* an array's free, or that of a graph's block */
            count(counters, decision);
    } else if (is_managed(&call) && (event->type == EVENT_WAIT || decision.is_quiet)) {
        /* It is still to be cleared, and its free ends when that has been queued. */
        policy_begin_free_unlocking(pool_of(call.block), call.size, false);
        count(counters, decision);
        frees->pending[frees->count++] = call;
    } else {
        end(&call, ending);
    }
    frees->keeping = 0;
}

void frees_end_in(struct frees *frees, const struct model_context *context)
{
    struct pending call;
    for (unsigned i = frees->count; i--;)
        if (context_of(pool_of(frees->pending[i].block)) == context &&
            take(frees, frees->pending[i].thread, &call))
            end_as_usual(&call);
}

struct block *frees_take_back(struct frees *frees, const struct event *event)
{
    struct pending call;
    if (!take(frees, event->thread, &call))
        return NULL;
    if (call.address == event->block.address && call.size == event->block.size)
        return call.block;
    end_as_usual(&call);
    return NULL;
}
