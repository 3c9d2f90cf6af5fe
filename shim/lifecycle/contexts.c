#include "lifecycle/contexts.h"

#include "cache/decay.h"
#include "cache/managed_headroom.h"
#include "cache/out_of_memory.h"
#include "cache/slab_source.h"
#include "compact/compacted.h"
#include "compact/permission.h"
#include "copy/pin.h"
#include "lifecycle/capture.h"
#include "memory/adoption.h"
#include "memory/range_reuse.h"
#include "sync/discovery.h"
#include "sync/fence.h"
#include "sync/submissions.h"
#include "waits/kernel_parameters.h"

/* Says, after a successful call, whether the context is gone. Called without the lock. */
typedef bool verdict(struct context *context);

static bool always(struct context *context)
{
    (void)context;
    return true;
}

/* Others hold references too, by paths that we do not see, so only the driver knows. */
static bool was_last_release(struct context *context)
{
    unsigned flags;
    int active;
    if (!DRIVER(cuDevicePrimaryCtxGetState)(context->device->ordinal, &flags, &active) && !active)
        return true;
    return discover_has_ended(context);
}

static bool was_last_detach(struct context *context)
{
    if (context->primary)
        return was_last_release(context);
    state_lock();
    bool last = !context->attachments;
    if (!last)
        context->attachments--;
    state_unlock();
    return last;
}

/* Takes over the reference. */
static CUresult end_unlock(const struct call *call, struct context *context, verdict *is_gone)
{
    state_unlock();
    if (!context)
        return driver_forward(call);
    fence_pay(); /* while other threads can still have the context's empty slabs */

    state_lock();
    context->ending++;
    state.table.contexts_ending++;
    UNLOCKED_UNTIL(!context->uses);
    range_reuse_leave_unlocking(context);
    state_unlock();

    decay_pause();
    fence_pay();
    kernel_parameters_begin_unload();
    CUresult result = driver_forward(call);
    kernel_parameters_end_unload();
    bool gone = !result && is_gone(context);
    if (gone)
        capture_forget_context(context->handle);

    state_lock();
    if (gone && !context->dead) {
        context_forget(context);
        compacted_end_unlocking(context);
        UNLOCKED(pin_on_context_end(context));
    }
    context->ending--;
    state.table.contexts_ending--;
    context_unlock(context);
    decay_resume();
    if (gone)
        adoption_release(ADOPTION_DONE);
    return result;
}

CUresult contexts_create(const struct call *call, CUcontext *made)
{
    CUresult result = out_of_memory_forward(call);
    if (result)
        return result;
    state_lock();
    struct context *known = context_find(*made);
    bool is_new = !known;
    context_unlock(known);

    struct context *context = discover_context_lock(*made);
    if (context && is_new && state.pooling) {
        /* This may be the last time that the context is idle, or, on an old driver, known to be. */
        context->submitted_at_last_wait = submissions_returned();
        slab_source_prepare_unlocking(context);
    }
    context_unlock(context);
    if (is_new)
        managed_review(true);
    return CUDA_SUCCESS;
}

CUresult contexts_attach(const struct call *call, CUcontext *attached)
{
    CUresult result = driver_forward(call);
    struct context *context = discover_context_lock(result ? NULL : *attached);
    if (context)
        context->attachments++;
    context_unlock(context);
    return result;
}

CUresult contexts_destroy(const struct call *call, CUcontext handle)
{
    state_lock();
    return end_unlock(call, context_find(handle), always);
}

CUresult contexts_detach(const struct call *call, CUcontext handle)
{
    state_lock();
    return end_unlock(call, context_find(handle), was_last_detach);
}

CUresult contexts_release_primary(const struct call *call, CUdevice ordinal)
{
    state_lock();
    return end_unlock(call, context_find_primary(ordinal), was_last_release);
}

CUresult contexts_reset_primary(const struct call *call, CUdevice ordinal)
{
    state_lock();
    return end_unlock(call, context_find_primary(ordinal), always);
}

/* A green context holds a reference to the primary one, perhaps the last. */
CUresult contexts_destroy_green(const struct call *call, CUgreenCtx green)
{
    CUcontext handle;
    if (DRIVER(cuCtxFromGreenCtx)(&handle, green))
        handle = NULL;
    CUresult result = end_unlock(call, discover_context_lock(handle), was_last_release);
    if (!result && handle)
        capture_forget_context(handle);
    return result;
}

CUresult contexts_set_peer(const struct call *call, CUcontext owner, bool has_access)
{
    CUdevice ordinal;
    CUresult result = out_of_memory_forward(call);
    if (result || DRIVER(cuCtxGetDevice)(&ordinal) || !discover_device(ordinal))
        return result;
    if (has_access)
        permission_stop_splitting("peer access");
    struct context *context = discover_context_lock(owner);
    if (context && has_access) {
        context->peer_devices |= 1ULL << ordinal;
        result = compacted_grant_unlocking(context, ordinal);
    } else if (context) {
        context->peer_devices &= ~(1ULL << ordinal);
    }
    context_unlock(context);
    return result;
}
