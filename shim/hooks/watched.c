/* Calls that go on unchanged, but bear on whether and when a free's wait can be skipped. */
#include "hooks/hooks.h"

#include "cache/handles.h"
#include "cache/managed_headroom.h"
#include "cache/out_of_memory.h"
#include "cache/spill.h"
#include "driver/quirks.h"
#include "movable/registry.h"
#include "sync/fence.h"
#include "sync/working.h"
#include "waits/kernel_parameters.h"
#include "waits/order.h"
#include "waits/visible_memory.h"
#include "waits/visible_work.h"

#include <string.h>

void watched_on_name(const char *name)
{
    if (name[0] == 'c' && !strcmp(name, CUDNN_ERROR_READER) && state.phase != PHASE_BYPASSED)
        fence_forbid(WAIT_HOST_MEMORY, CUDNN_ERROR_READER);
}

CUresult hook_get_export_table(const struct call *call)
{
    /* NVIDIA's libraries all ask for one before they can touch any memory, so a review is due. */
    bool is_harmless = quirk_is_runtimes_table(call_pointer(call, 1));
    coverage_lower(is_harmless ? COVERS_ALL_WORK : COVERS_ALL_CALLS, NULL);
    if (state.phase == PHASE_ACTIVE)
        fence_review_libraries();
    return driver_forward(call);
}

CUresult hook_need_memory(const struct call *call)
{
    return out_of_memory_forward(call);
}

static CUresult reviewed(CUresult result)
{
    if (!result)
        managed_review(true);
    return result;
}

/* These two can take much device memory that gets no record. */
CUresult hook_take_memory(const struct call *call)
{
    return reviewed(neighbours_measure(hook_need_memory, call));
}

CUresult hook_set_limit(const struct call *call)
{
    fence_pay();
    return reviewed(hook_need_memory(call));
}

CUresult hook_reveal(const struct call *call)
{
    fence_pay();
    return hook_need_memory(call);
}

CUresult hook_await_stream(const struct call *call)
{
    fence_pay();
    return visible_work_await_stream(call, call_stream(call, 0));
}

CUresult hook_synchronize(const struct call *call)
{
    return order_synchronize(call,
                             call->id == CALL_cuCtxSynchronize ? NULL : call_pointer(call, 0));
}

CUresult hook_unload(const struct call *call)
{
    fence_pay();
    kernel_parameters_begin_unload();
    CUresult result = neighbours_measure(hook_need_memory, call);
    kernel_parameters_end_unload();
    return result;
}

CUresult hook_texture_create(const struct call *call)
{
    const CUDA_RESOURCE_DESC *resource = call_pointer(call, 1);
    CUresult result = hook_need_memory(call);
    if (!result && resource)
        visible_on_stored(&resource->res.linear.devPtr, sizeof(CUdeviceptr));
    return result;
}

CUresult hook_texture_bind(const struct call *call)
{
    CUresult result = driver_forward(call);
    if (!result)
        visible_on_stored(&call->word[2], sizeof(CUdeviceptr));
    return result;
}

static void expose(const struct call *call, enum wait_reason reason)
{
    fence_forbid(reason, driver_symbols[call->id]);
}

/* The program can only use what such a call has made once the call has succeeded. */
static CUresult expose_if(const struct call *call, bool applies, enum wait_reason reason)
{
    CUresult result = hook_need_memory(call);
    if (!result && applies)
        expose(call, reason);
    return result;
}

CUresult hook_share(const struct call *call)
{
    handles_stop_reuse();
    return expose_if(call, true, WAIT_SHARED);
}

/* Each of these calls has at least four arguments, and no other can look like such a handle. */
CUresult hook_share_handle(const struct call *call)
{
    struct call real = *call;
    for (int i = 0; i < 4; i++)
        if (handle_is_movable(call->word[i]) && !(real.word[i] = spill_fix_handle(call->word[i])))
            return CUDA_ERROR_INVALID_VALUE;
    return hook_share(&real);
}

/* The memory may be named by its addresses, which stand in another place in each version. */
CUresult hook_bind(const struct call *call)
{
    registry_stop(driver_symbols[call->id]);
    return hook_share_handle(call);
}

CUresult hook_context_flags(const struct call *call)
{
    return expose_if(call, call_unsigned(call, 0) & CU_CTX_SYNC_MEMOPS, WAIT_SHARED);
}

CUresult hook_primary_flags(const struct call *call)
{
    return expose_if(call, call_unsigned(call, 1) & CU_CTX_SYNC_MEMOPS, WAIT_SHARED);
}

static void on_managed_variable(const struct call *call)
{
    expose(call, WAIT_MANAGED);
    managed_on_variable();
}

CUresult hook_managed_variable(const struct call *call)
{
    CUresult result = hook_need_memory(call);
    if (!result)
        on_managed_variable(call);
    return result;
}

CUresult hook_global_variable(const struct call *call)
{
    const CUdeviceptr *address = call_pointer(call, 0);
    unsigned managed = 0;
    working_join_current();
    CUresult result = neighbours_measure(hook_need_memory, call);
    if (!result && address &&
        !DRIVER(cuPointerGetAttribute)(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, *address) &&
        managed)
        on_managed_variable(call);
    return result;
}

/* Such a pool's memory can be freed in stream order, and so outlive its record. */
static CUresult open_pool(const struct call *call, const CUmemLocation *location, unsigned type)
{
    bool managed = type != CU_MEM_ALLOCATION_TYPE_PINNED;
    if (managed)
        state.has_managed_pool = true;
    return expose_if(call, managed || !location || quirk_device_of(location) < 0,
                     managed ? WAIT_MANAGED : WAIT_HOST_MEMORY);
}

CUresult hook_pool_create(const struct call *call)
{
    const CUmemPoolProps *properties = call_pointer(call, 1);
    return properties ? open_pool(call, &properties->location, properties->allocType)
                      : driver_forward(call);
}

CUresult hook_pool_lookup(const struct call *call)
{
    return open_pool(call, call_pointer(call, 1), call_unsigned(call, 2));
}
