#include "core/lifetime.h"

#include "core/adoption.h"
#include "core/capture.h"
#include "core/decay.h"
#include "core/fence.h"
#include "core/gate.h"
#include "core/ipc.h"
#include "core/kernels.h"
#include "core/managed.h"
#include "core/pressure.h"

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
    return context_has_ended(context);
}

static bool was_last_detach(struct context *context)
{
    if (context->primary)
        return was_last_release(context);
    books_lock();
    bool last = !context->attachments;
    context->attachments -= !last;
    books_unlock();
    return last;
}

/* Takes over the lock and the reference. */
static CUresult end(const struct call *call, struct context *context, verdict *is_gone)
{
    books_unlock();
    if (!context)
        return driver_forward(call);
    fence_pay(); /* while other threads can still have the context's empty slabs */

    books_lock();
    context->ending++;
    books.table.contexts_ending++;
    while (context->chores)
        books_yield();
    books_unlock();

    decay_pause();
    fence_pay();
    kernels_begin_unload();
    CUresult result = driver_forward(call);
    kernels_end_unload();
    bool gone = !result && is_gone(context);
    if (gone)
        capture_forget_context(context->handle);

    books_lock();
    if (gone)
        context_forget(context);
    context->ending--;
    books.table.contexts_ending--;
    context_unlock(context);
    decay_resume();
    if (gone)
        adoption_release(ADOPTION_DONE);
    return result;
}

CUresult lifetime_create(const struct call *call, CUcontext *made)
{
    CUresult result = pressure_retry(call, driver_forward);
    if (result)
        return result;
    books_lock();
    struct context *known = context_find(*made);
    bool is_new = !known;
    context_unlock(known);

    struct context *context = context_lock(*made);
    if (context && is_new && !context->probe && books.pooling) {
        /* On an old driver, this may be the last time that we know the context to be idle. */
        context->submitted_at_last_wait = gate_submitted();
        books_unlock();
        ipc_check_layout(context);
        books_lock();
    }
    context_unlock(context);
    if (is_new)
        managed_review(true);
    return CUDA_SUCCESS;
}

CUresult lifetime_attach(const struct call *call, CUcontext *attached)
{
    CUresult result = driver_forward(call);
    struct context *context = context_lock(result ? NULL : *attached);
    if (context)
        context->attachments++;
    context_unlock(context);
    return result;
}

CUresult lifetime_destroy(const struct call *call, CUcontext handle)
{
    books_lock();
    return end(call, context_find(handle), always);
}

CUresult lifetime_detach(const struct call *call, CUcontext handle)
{
    books_lock();
    return end(call, context_find(handle), was_last_detach);
}

CUresult lifetime_release_primary(const struct call *call, CUdevice ordinal)
{
    books_lock();
    return end(call, context_find_primary(ordinal), was_last_release);
}

CUresult lifetime_reset_primary(const struct call *call, CUdevice ordinal)
{
    books_lock();
    return end(call, context_find_primary(ordinal), always);
}

/* A green context holds a reference to the primary one, perhaps the last. */
CUresult lifetime_destroy_green(const struct call *call, CUgreenCtx green)
{
    CUcontext handle;
    if (DRIVER(cuCtxFromGreenCtx)(&handle, green))
        handle = NULL;
    CUresult result = end(call, context_lock(handle), was_last_release);
    if (!result && handle)
        capture_forget_context(handle);
    return result;
}

CUresult lifetime_set_peer(const struct call *call, CUcontext owner, bool has_access)
{
    CUdevice ordinal;
    CUresult result = pressure_retry(call, driver_forward);
    if (result || DRIVER(cuCtxGetDevice)(&ordinal) || !device_get(ordinal))
        return result;
    struct context *context = context_lock(owner);
    if (context && has_access)
        context->peer_devices |= 1ULL << ordinal;
    else if (context)
        context->peer_devices &= ~(1ULL << ordinal);
    context_unlock(context);
    return result;
}
