#include "sync/wait.h"

#include "driver/own_call.h"
#include "sync/fence.h"
#include "sync/submissions.h"

/* The caller holds off captures in this context, so only another's could object. */
static CUresult synchronize(struct context *context)
{
    if (state.several_contexts)
        return OWN_CALL(context->handle, DRIVER(cuCtxSynchronize)());
    bool pushed;
    CUresult result = push_context(context->handle, &pushed);
    if (!result)
        result = DRIVER(cuCtxSynchronize)();
    pop_context(pushed);
    return result;
}

CUresult wait_for_context(struct context *context)
{
    uint64_t fences = fence_count(), submitted = context->probe ? 0 : submissions_returned();
    CUresult result = synchronize(context);
    if (result)
        return result;
    if (!context->probe)
        context->submitted_at_last_wait = submitted;
    fence_on_wait(context, fences);
    return CUDA_SUCCESS;
}

CUresult wait_despite_captures(struct context *context)
{
    return OWN_CALL(NULL, dummy_free(context));
}

CUresult wait_despite_captures_unlocking(struct context *context)
{
    CUresult result;
    bool may_sync = coverage.level >= COVERS_ALL_CALLS && capture_hold_off(context);
    UNLOCKED(result = may_sync ? wait_for_context(context) : wait_despite_captures(context));
    if (may_sync)
        capture_allow(context);
    return result;
}

static CUresult obtain_dummy(struct context *context, CUdeviceptr *dummy)
{
    *dummy = atomic_exchange(&context->dummy, 0);
    return *dummy ? CUDA_SUCCESS : OWN_CALL(context->handle, DRIVER(cuMemAlloc_v2)(dummy, 1));
}

/* This fails only in a context beyond use, which frees the byte when it ends. */
static void release_dummy(CUdeviceptr dummy)
{
    if (dummy)
        OWN_CALL(NULL, DRIVER(cuMemFree_v2)(dummy));
}

/* Releasing it would wait for work that the refused call did not wait for. */
static CUresult keep_if_refused(struct context *context, CUdeviceptr dummy, CUresult result)
{
    CUdeviceptr none = 0;
    if (result && !atomic_compare_exchange_strong(&context->dummy, &none, dummy))
        release_dummy(dummy);
    return result;
}

static CUresult free_pinned_dummy(struct context *context)
{
    void *dummy = NULL;
    CUresult result = OWN_CALL(context->handle, DRIVER(cuMemHostAlloc)(&dummy, 1, 0));
    if (!result && (result = DRIVER(cuMemFreeHost)(dummy)))
        OWN_CALL(NULL, DRIVER(cuMemFreeHost)(dummy));
    return result;
}

SLOW_PATH CUresult dummy_free(struct context *context)
{
    CUdeviceptr dummy;
    CUresult result = obtain_dummy(context, &dummy);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return free_pinned_dummy(context);
    return result ? result : keep_if_refused(context, dummy, DRIVER(cuMemFree_v2)(dummy));
}

SLOW_PATH CUresult dummy_free_async(struct context *context, CUstream stream)
{
    CUdeviceptr dummy;
    CUresult result = obtain_dummy(context, &dummy);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return capture_includes(stream) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    return result ? result : keep_if_refused(context, dummy, DRIVER(cuMemFreeAsync)(dummy, stream));
}

SLOW_PATH CUresult dummy_allocate(struct context *context)
{
    CUdeviceptr dummy;
    CUresult result = DRIVER(cuMemAlloc_v2)(&dummy, 1);
    if (!result) /* if this fails, the context's end frees it */
        OWN_CALL(NULL, free_without_waiting(context, dummy));
    return result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : result;
}

void dummy_release_unlocking(struct context *context)
{
    if (context->dummy)
        UNLOCKED(release_dummy(atomic_exchange(&context->dummy, 0)));
}

CUresult own_stream(struct context *context, enum own_stream purpose, CUstream *stream)
{
    CUstream none = NULL;
    if ((*stream = context->own_streams[purpose]))
        return CUDA_SUCCESS;
    CUresult result =
        OWN_CALL(context->handle, DRIVER(cuStreamCreate)(stream, CU_STREAM_NON_BLOCKING));
    if (!result &&
        !atomic_compare_exchange_strong(&context->own_streams[purpose], &none, *stream)) {
        DRIVER(cuStreamDestroy_v2)(*stream);
        *stream = none;
    }
    return result;
}

/* The memory goes back in the sync. Once the free is accepted, it cannot be taken back. */
CUresult free_without_waiting(struct context *context, CUdeviceptr address)
{
    CUstream stream;
    CUresult result = own_stream(context, OWN_FOR_SLABS, &stream);
    if (!result)
        result = DRIVER(cuMemFreeAsync)(address, stream);
    if (!result && driver_is_fault(DRIVER(cuStreamSynchronize)(stream)))
        state.faults++;
    return result;
}
