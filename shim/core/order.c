#include "core/order.h"

#include "core/capture.h"
#include "core/exposure.h"
#include "core/fence.h"
#include "core/token.h"

static bool is_live(enum kind kind)
{
    return books.table.counters.kinds[kind].live_blocks > 0;
}

static enum wait_reason reason_to_wait(const struct context *context, enum kind kind)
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
    if (is_live(KIND_MANAGED))
        return WAIT_MANAGED;
    if (kind == KIND_PINNED || is_live(KIND_PINNED) || is_live(KIND_REGISTERED))
        return WAIT_HOST_MEMORY;
    if (!is_live(KIND_DEVICE)) /* a test's final free must report its kernels' faults */
        return WAIT_LAST_BLOCK;
    if (context->faults_ruled_out != books.faults || !context->fence)
        return WAIT_FAULT;
    if (context->ending || fence_is_too_late())
        return WAIT_EXITING;
    return WAIT_NONE;
}

/* A peer's kernels can be using the block too. Its fault is not this context's to report. */
static void wait_for_peer(struct context *peer, void *owner)
{
    if (!context_has_peer(owner, peer))
        return;
    books_unlock();
    if (capture_hold_off(peer)) {
        fence_wait(peer);
        capture_allow(peer);
    } else {
        token_free(peer);
    }
    books_lock();
}

static CUresult fence_or_wait(struct context *context, enum wait_reason *reason)
{
    if (*reason == WAIT_NONE)
        exposure_check_libraries();
    if (!capture_hold_off(context)) {
        *reason = WAIT_CAPTURE;
        return token_free(context);
    }
    if (*reason == WAIT_NONE && fence_issue(context))
        *reason = WAIT_FAULT;
    CUresult result = *reason == WAIT_NONE ? CUDA_SUCCESS : fence_wait(context);
    capture_allow(context);
    return result;
}

CUresult order_before_reuse(struct context *context, enum kind kind, enum wait_reason *reason)
{
    *reason = reason_to_wait(context, kind);
    books_unlock();
    CUresult result = fence_or_wait(context, reason);
    books_lock();
    if (result)
        return result;

    /* A rule that began to hold during the fence found nothing owed yet. */
    if (*reason == WAIT_NONE && (*reason = reason_to_wait(context, kind)) != WAIT_NONE) {
        books_unlock();
        fence_pay();
        books_lock();
    }
    if (context->peer_devices) {
        contexts_await_ends();
        contexts_each(wait_for_peer, context);
    }

    if (*reason == WAIT_NONE)
        books.table.counters.fences++;
    else
        books.table.counters.waits[*reason]++;
    return CUDA_SUCCESS;
}
