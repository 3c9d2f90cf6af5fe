#include "waits/order.h"

#include "diagnostics/timing.h"
#include "diagnostics/tracing.h"
#include "observe/log.h"
#include "sync/discovery.h"
#include "sync/fence.h"
#include "sync/submissions.h"
#include "sync/wait.h"
#include "waits/decision.h"
#include "waits/fence_cost.h"
#include "waits/visible_memory.h"
#include "waits/visible_work.h"

/* How far the program had come. Stream-ordered allocations and frees are work too. */
struct progress {
    uint64_t submitted, traffic, visible_work;
    unsigned worker;
};

/* That of the last fence, and of the last wait, that covered all the process's work. */
static struct {
    struct progress fence, wait;
} last;

static uint64_t traffic(void)
{
    return state_traffic() + state.async_frees;
}

static struct progress progress_now(void)
{
    return (struct progress){submissions_returned(), traffic(), visible_work_ended(), state.worker};
}

static void on_wait(const struct context *context, struct progress progress)
{
    if (!context_is_alone(context, progress.worker))
        return;
    last.fence = last.wait = progress;
    visible_work_settle(progress.visible_work);
}

static bool is_live(enum kind kind)
{
    return state.table.counters.kinds[kind].live_blocks > 0;
}

/* All but those that follow from the work submitted. */
static struct free_facts standing_facts(const struct context *context, enum kind kind)
{
    return (struct free_facts){
        .mode = state.options.free_mode,
        .fills = state.options.fill != FILL_OFF,
        .is_driver_too_old = !state_can_fence(),
        .forbidden_by = fence_forbidden_by(),
        .has_onlookers = context->onlookers,
        .may_have_faulted = context->faults_ruled_out != state.faults || !context->fence,
        .is_exiting = context->ending,
        .has_managed_memory = kind == KIND_MANAGED || is_live(KIND_MANAGED),
        .is_host_memory_at_stake = kind_is_visible(kind) || visible_is_reachable(),
        .is_last_block = !is_live(KIND_DEVICE),
        .visible_work = WAIT_NONE,
        .fence_cost = WAIT_NONE,
    };
}

static struct decision decide(const struct context *context, enum kind kind)
{
    struct free_facts facts = standing_facts(context, kind);
    facts.is_capturing = capture_is_open();
    facts.visible_work = visible_work_take_reason();
    if (coverage.level == COVERS_ALL_WORK && coverage.loads == coverage.loads_reviewed) {
        uint64_t begun = submissions_begun();
        facts.is_quiet_since_fence =
            last.fence.submitted == begun && last.fence.traffic == traffic();
        facts.is_quiet_since_wait = last.wait.submitted == begun && last.wait.traffic == traffic();
    }
    if (!facts.is_quiet_since_fence)
        facts.fence_cost =
            context->is_staging ? WAIT_THREADS : fence_cost_take_reason(context->ordering);
    return decide_free(&facts);
}

static bool waits_for_pageable_memory_alone(const struct context *context, enum kind kind)
{
    struct free_facts facts = standing_facts(context, kind);
    facts.has_onlookers = context->onlookers != ONLOOKER_PAGEABLE_MEMORY;
    facts.visible_work = visible_work_take_reason();
    return decide_free(&facts).reason == WAIT_NONE && !fence_cost_is_lasting();
}

static void suggest_no_pageable(void)
{
    static atomic_bool is_suggested;
    if (!atomic_exchange(&is_suggested, true))
        log_line(LOG_INFO, "a free waited for that alone; if no kernel touches ordinary host "
                           "memory, CUPOOL_FREE=no-pageable skips such waits");
}

/*
 * While there are onlookers, watching the work can only tell a user who has asked what
 * CUPOOL_FREE=no-pageable would spare. Returns whether it would spare this wait.
 */
SLOW_PATH static bool review_onlookers(const struct context *context, enum kind kind)
{
    if (!(context->onlookers & ONLOOKER_CONTEXT) && (timing_is_on() || log_wants(LOG_INFO)))
        return waits_for_pageable_memory_alone(context, kind);
    visible_work_doze();
    return false;
}

/* Without the lock. */
SLOW_PATH static CUresult wait_timed(struct context *context, bool is_for_pageable_memory)
{
    if (is_for_pageable_memory)
        suggest_no_pageable();
    uint64_t began = timing_now();
    CUresult result = wait_for_context(context);
    timing_set_apart(is_for_pageable_memory ? SPENT_HMM_WAIT : SPENT_FREE_WAIT, began);
    return result;
}

/* Without the lock. A fence that fails becomes a wait, which reports the fault. */
static CUresult fence_or_wait(struct context *context, enum wait_reason *reason,
                              bool is_for_pageable_memory)
{
    if (*reason == WAIT_NONE) {
        fence_review_libraries();
        if (!fence_issue(context))
            return CUDA_SUCCESS;
        *reason = WAIT_FAULT;
    }
    if (is_for_pageable_memory || timing_is_on())
        return wait_timed(context, is_for_pageable_memory);
    return wait_for_context(context);
}

static CUresult order_unlocking(struct context *context, enum kind kind, enum wait_reason *reason)
{
    bool is_for_pageable_memory =
        *reason != WAIT_NONE && context->onlookers && review_onlookers(context, kind);
    struct progress progress = progress_now();
    bool may_sync = capture_hold_off(context);
    CUresult result;
    context->ordering++;
    UNLOCKED(result = may_sync ? fence_or_wait(context, reason, is_for_pageable_memory)
                               : dummy_free(context));
    context->ordering--;
    if (!may_sync) {
        *reason = WAIT_CAPTURE;
        return result;
    }
    capture_allow(context);
    if (*reason == WAIT_NONE)
        last.fence = progress;
    else if (!result)
        on_wait(context, progress);
    return result;
}

/* A rule that began to hold during the fence found nothing owed yet. */
static enum wait_reason reconsider_unlocking(const struct context *context, enum kind kind)
{
    struct free_facts facts = standing_facts(context, kind);
    enum wait_reason reason = decide_free(&facts).reason;
    if (reason != WAIT_NONE)
        UNLOCKED(fence_pay());
    return reason;
}

/* A peer's kernels can be using the block too. Its fault is not this context's to report. */
SLOW_PATH static void wait_for_peers_unlocking(const struct context *owner)
{
    context_await_all_ends_unlocking();
    FOR_EACH_CONTEXT_IN_USE (peer) {
        if (!context_has_peer(owner, peer))
            continue;
        bool may_sync = capture_hold_off(peer);
        UNLOCKED((void)(may_sync ? wait_for_context(peer) : dummy_free(peer)));
        if (may_sync)
            capture_allow(peer);
    }
}

static void count(uint64_t *counter, enum trace_outcome outcome)
{
    ++*counter;
    if (tracing_is_on())
        tracing_outcome(outcome);
}

void order_count_wait(enum wait_reason reason)
{
    state.table.counters.waits[reason]++;
    if (tracing_is_on())
        tracing_wait(reason);
}

CUresult order_before_reuse_unlocking(struct context *context, enum kind kind,
                                      enum wait_reason *reason)
{
    struct decision decision = decide(context, kind);
    *reason = decision.reason;
    if (decision.is_quiet) {
        count(&state.table.counters.quiet_frees, OUTCOME_QUIET);
        return CUDA_SUCCESS;
    }
    CUresult result = order_unlocking(context, kind, reason);
    if (result)
        return result;
    if (*reason == WAIT_NONE)
        *reason = reconsider_unlocking(context, kind);
    if (context->peer_devices)
        wait_for_peers_unlocking(context);
    if (*reason == WAIT_NONE)
        count(&state.table.counters.fences, OUTCOME_FENCED);
    return CUDA_SUCCESS;
}

CUresult order_synchronize(const struct call *call, CUcontext named)
{
    struct progress progress;
    fence_pay();
    LOCKED(progress = progress_now());
    CUresult result = driver_forward(call);
    if (result)
        return result;

    /* Looking it up also brings a context to light that was made unseen. */
    struct context *context = named ? discover_context_lock(named) : discover_current_lock();
    if (context) {
        context->submitted_at_last_wait = progress.submitted;
        on_wait(context, progress);
    }
    context_unlock(context);
    return CUDA_SUCCESS;
}
