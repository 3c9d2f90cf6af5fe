/* What each call's time counts as. */
#include "hooks/hooks.h"

#include "diagnostics/timing.h"
#include "state/context.h"

/* clang-format off */
#define IS(name, kind) [CALL_##name] = (SPENT_##kind + 1)
#define ASYNC(name, kind) [CALL_##name] = (SPENT_##kind + 1), \
    [CALL_##name##_ptsz] = (SPENT_##kind + 1)

/* Zero for a copy, and for a call that is not timed. */
static const uint8_t kinds[CALLS] = {
    IS(cuMemAlloc_v2, DEVICE_ALLOC),        IS(cuMemAllocPitch_v2, DEVICE_ALLOC),
    IS(cuMemFree_v2, DEVICE_FREE),          ASYNC(cuMemFreeAsync, ASYNC_FREE),
    ASYNC(cuMemAllocAsync, ASYNC_ALLOC),    ASYNC(cuMemAllocFromPoolAsync, ASYNC_ALLOC),
    IS(cuMemHostAlloc, PINNED_ALLOC),       IS(cuMemAllocHost_v2, PINNED_ALLOC),
    IS(cuMemFreeHost, PINNED_FREE),         IS(cuMemHostUnregister, UNREGISTER),
    IS(cuMemHostRegister, REGISTER),        IS(cuMemHostRegister_v2, REGISTER),
    IS(cuMemAllocManaged, MANAGED_ALLOC),   IS(cuMipmappedArrayCreate, ARRAY_ALLOC),
    IS(cuArrayCreate_v2, ARRAY_ALLOC),      IS(cuArray3DCreate_v2, ARRAY_ALLOC),
    IS(cuArrayDestroy, ARRAY_FREE),         IS(cuMipmappedArrayDestroy, ARRAY_FREE),
    IS(cuMemAddressReserve, MAPPED_ALLOC),  IS(cuMemCreate, MAPPED_ALLOC),
    IS(cuMemMap, MAPPED_ALLOC),             IS(cuMemSetAccess, MAPPED_ALLOC),
    IS(cuMemUnmap, MAPPED_FREE),            IS(cuMemRelease, MAPPED_FREE),
    IS(cuMemAddressFree, MAPPED_FREE),
    ASYNC(cuMemcpyBatchAsync, OTHER_COPY),  ASYNC(cuMemcpyBatchAsync_v2, OTHER_COPY),

    IS(cuCtxSynchronize, SYNC),             IS(cuCtxSynchronize_v2, SYNC),
    ASYNC(cuStreamSynchronize, SYNC),       IS(cuEventSynchronize, SYNC),

    IS(cuCtxCreate_v2, SETUP),              IS(cuCtxCreate_v3, SETUP),
    IS(cuCtxCreate_v4, SETUP),              IS(cuDevicePrimaryCtxRetain, SETUP),
    IS(cuCtxDestroy, SETUP),                IS(cuCtxDestroy_v2, SETUP),
    IS(cuDevicePrimaryCtxRelease, SETUP),   IS(cuDevicePrimaryCtxRelease_v2, SETUP),
    IS(cuDevicePrimaryCtxReset, SETUP),     IS(cuDevicePrimaryCtxReset_v2, SETUP),
    IS(cuModuleLoad, SETUP),                IS(cuModuleLoadData, SETUP),
    IS(cuModuleLoadDataEx, SETUP),          IS(cuModuleLoadFatBinary, SETUP),
    IS(cuLibraryLoadData, SETUP),           IS(cuLibraryLoadFromFile, SETUP),
    IS(cuLibraryGetModule, SETUP),          IS(cuModuleGetFunction, SETUP),
    IS(cuLibraryGetKernel, SETUP),          IS(cuKernelGetFunction, SETUP),
};
/* clang-format on */

/* One call frees device and managed memory. */
static bool frees_managed_memory(const struct call *call)
{
    if (!timing_has_seen(SPENT_MANAGED_ALLOC))
        return false;
    state_lock();
    const struct record *record = table_find(&state.table, call->word[0]);
    bool is_managed = record && record->kind == KIND_MANAGED;
    state_unlock();
    return is_managed;
}

static bool is_pageable(uint64_t address)
{
    bool is_known;
    LOCKED(is_known = !address || table_find_span(&state.table, address, 1));
    unsigned type = 0;
    CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    return !is_known && !DRIVER(cuPointerGetAttributes)(1, &asked, &(void *){&type}, address) &&
           !type;
}

static enum spent kind_of_copy(struct copy_ends ends)
{
    if (is_pageable(ends.to))
        return SPENT_PAGEABLE_DOWNLOAD;
    return is_pageable(ends.from) ? SPENT_PAGEABLE_UPLOAD : SPENT_OTHER_COPY;
}

static CUresult time_as(enum spent kind, uint64_t bytes, const struct call *call, hook *handle)
{
    uint64_t began = timing_begin();
    CUresult result = handle(call);
    timing_end(kind, began, result ? 0 : bytes);
    return result;
}

/* A copy into a graph is made later, and in no call. */
FAST_PATH CUresult timed_call(const struct call *call, hook *handle)
{
    if (call->id >= CALLS)
        return handle(call);
    if (call->id == CALL_cuMemFree_v2 && frees_managed_memory(call))
        return time_as(SPENT_MANAGED_FREE, 0, call, handle);
    if (kinds[call->id])
        return time_as((enum spent)(kinds[call->id] - 1), 0, call, handle);
    struct copy_ends ends = copies_ends(call, handle);
    if (!ends.size || capture_is_open())
        return handle(call);
    enum spent kind = kind_of_copy(ends);
    return time_as(kind, kind == SPENT_OTHER_COPY ? 0 : ends.size, call, handle);
}
