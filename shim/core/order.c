#include "core/order.h"

#include "core/capture.h"
#include "core/crowd.h"
#include "core/exposure.h"
#include "core/fence.h"
#include "core/gate.h"
#include "core/routes.h"
#include "core/token.h"
#include "core/tracing.h"
#include "core/visible.h"
#include "core/watch.h"

/* How far the program had come. Stream-ordered allocations and frees are work too. */
struct mark {
    uint64_t submitted, traffic, watched;
};

/* Of the last fence or wait, and of the last wait. They mean something only for a sole context. */
static struct mark ordered, finished;

static uint64_t traffic(void)
{
    return books_traffic() + books.async_frees;
}

static struct mark mark_now(void)
{
    return (struct mark){gate_submitted(), traffic(), watch_mark()};
}

static bool is_still_at(struct mark mark)
{
    return mark.traffic == traffic() && gate_is_still_at(mark.submitted);
}

static void note_wait(struct mark mark)
{
    ordered = finished = mark;
    watch_settle(mark.watched);
}

static bool is_live(enum kind kind)
{
    return books.table.counters.kinds[kind].live_blocks > 0;
}

/* With one of these, the wait is made even if we know of nothing to wait for. */
static enum wait_reason standing_reason(const struct context *context)
{
    if (books.options.free_mode == FREE_WAIT)
        return WAIT_MODE;
    if (!books_can_fence())
        return WAIT_OLD_DRIVER;
    if (books.options.free_mode == FREE_DEFER) /* more is parked than may be cached */
        return WAIT_TRIM;
    if (books.options.fill != FILL_OFF) /* the next owner's fill would wait in its place */
        return WAIT_FILL;
    if (exposure_reason() != WAIT_NONE)
        return exposure_reason();
    if (books.several_contexts) /* set a moment before the exposure */
        return WAIT_SHARED;
    if (context->faults_ruled_out != books.faults || !context->fence)
        return WAIT_FAULT;
    if (context->ending || fence_is_too_late())
        return WAIT_EXITING;
    return WAIT_NONE;
}

static enum wait_reason reason_in_table(enum kind kind)
{
    if (is_live(KIND_MANAGED))
        return WAIT_MANAGED;
    if (kind == KIND_PINNED || visible_is_reachable())
        return WAIT_HOST_MEMORY;
    if (!is_live(KIND_DEVICE)) /* a test's final free must report its kernels' faults */
        return WAIT_LAST_BLOCK;
    return WAIT_NONE;
}

static enum wait_reason either(enum wait_reason first, enum wait_reason second)
{
    return first != WAIT_NONE ? first : second;
}

/* A peer's kernels can be using the block too. Its fault is not this context's to report. */
static void wait_for_peer(struct context *peer, void *owner)
{
    if (!context_has_peer(owner, peer))
        return;
    bool may_sync = capture_hold_off(peer);
    books_unlock();
    (void)(may_sync ? fence_wait(peer) : token_free(peer));
    books_lock();
    if (may_sync)
        capture_allow(peer);
}

static CUresult fence_or_wait(struct context *context, enum wait_reason *reason)
{
    struct mark mark = mark_now();
    bool may_sync = capture_hold_off(context);
    if (!may_sync)
        *reason = WAIT_CAPTURE;
    context->ordering++;
    books_unlock();
    if (*reason == WAIT_NONE) {
        routes_review();
        if (fence_issue(context))
            *reason = WAIT_FAULT;
    }
    CUresult result = *reason == WAIT_NONE ? CUDA_SUCCESS
                      : may_sync           ? fence_wait(context)
                                           : token_free(context);
    books_lock();
    context->ordering--;
    if (!may_sync)
        return result;
    capture_allow(context);
    if (*reason == WAIT_NONE)
        ordered = mark;
    else if (!result)
        note_wait(mark);
    return result;
}

/* A rule that began to hold during the fence found nothing owed yet. */
static enum wait_reason reconsider(const struct context *context, enum kind kind)
{
    enum wait_reason reason = either(standing_reason(context), reason_in_table(kind));
    if (reason != WAIT_NONE) {
        books_unlock();
        fence_pay();
        books_lock();
    }
    return reason;
}

static void count(uint64_t *counter, enum trace_outcome outcome)
{
    ++*counter;
    if (tracing_is_on())
        tracing_order(outcome);
}

void order_count_wait(enum wait_reason reason)
{
    books.table.counters.waits[reason]++;
    if (tracing_is_on())
        tracing_wait(reason);
}

CUresult order_before_reuse(struct context *context, enum kind kind, enum wait_reason *reason)
{
    *reason = standing_reason(context);
    if (*reason == WAIT_NONE) {
        enum wait_reason seen = either(reason_in_table(kind), watch_take_reason());
        if (routes_show_all_work() && !capture_is_open() &&
            is_still_at(seen == WAIT_NONE ? ordered : finished)) {
            count(&books.table.counters.quiet_frees, OUTCOME_QUIET);
            return CUDA_SUCCESS;
        }
        *reason = either(seen, crowd_take_reason(context->ordering));
    }

    CUresult result = fence_or_wait(context, reason);
    if (result)
        return result;
    if (*reason == WAIT_NONE)
        *reason = reconsider(context, kind);
    if (context->peer_devices) {
        contexts_await_ends();
        contexts_each(wait_for_peer, context);
    }

    if (*reason == WAIT_NONE)
        count(&books.table.counters.fences, OUTCOME_FENCED);
    else
        order_count_wait(*reason);
    return CUDA_SUCCESS;
}

CUresult order_synchronize(const struct call *call, CUcontext named)
{
    fence_pay();
    books_lock();
    struct mark mark = mark_now();
    books_unlock();
    CUresult result = driver_forward(call);
    if (result)
        return result;

    /* Looking it up also brings a context to light that was made unseen. */
    struct context *context = named ? context_lock(named) : context_lock_current();
    if (context) {
        context->submitted_at_last_wait = mark.submitted;
        note_wait(mark);
    }
    context_unlock(context);
    return CUDA_SUCCESS;
}
