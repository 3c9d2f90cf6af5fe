#include "movable/transfer.h"

#include "observe/log.h"
#include "sync/wait.h"

#include <inttypes.h>

static struct context *use_a_context(const struct device *device)
{
    struct context *found = NULL;
    state_lock();
    FOR_EACH_CONTEXT (context)
        if (!found && context->device == device && context_begin_use(context))
            found = context;
    state_unlock();
    return found;
}

/* Mapped memory outlives contexts. */
CUresult lane_open(struct lane *lane, struct device *device)
{
    *lane = (struct lane){device, use_a_context(device), .stream = CU_STREAM_LEGACY};
    CUcontext handle = lane->context ? lane->context->handle : NULL;
    CUresult result = CUDA_SUCCESS;
    if (!handle) {
        result = DRIVER_ITSELF(cuDevicePrimaryCtxRetain)(&handle, device->ordinal);
        lane->has_retained = !result;
    }
    CUresult entered = own_call_begin(&lane->saved, result ? NULL : handle);
    result = result ? result : entered;
    if (!result && lane->context)
        result = own_stream(lane->context, OWN_FOR_SLABS, &lane->stream);
    if (result)
        lane->stream = NULL;
    return result;
}

static CUresult await_copies(const struct lane *lane, CUresult result)
{
    CUresult waited = PERSISTENTLY(DRIVER(cuStreamSynchronize)(lane->stream));
    return result ? result : waited;
}

CUresult lane_close(struct lane *lane, CUresult result)
{
    if (lane->stream)
        result = await_copies(lane, result);
    own_call_end(&lane->saved, result);
    if (lane->has_retained)
        PERSISTENTLY(DRIVER_ITSELF(cuDevicePrimaryCtxRelease_v2)(lane->device->ordinal));
    if (lane->context)
        LOCKED(context_end_use(lane->context));
    return result;
}

CUmemAllocationProp transfer_host_properties(const struct device *device)
{
    int node;
    if (DRIVER(cuDeviceGetAttribute)(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, device->ordinal) ||
        node < 0)
        node = 0;
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, node}};
}

CUresult transfer_create(const struct movable *memory, enum whereabouts whereabouts,
                         CUmemGenericAllocationHandle *real)
{
    CUmemAllocationProp properties =
        whereabouts == SPILLED ? transfer_host_properties(memory->device) : memory->properties;
    CUresult result = DRIVER(cuMemCreate)(real, memory->size, &properties, 0);
    if (result)
        *real = 0;
    return result;
}

CUmemAccess_flags transfer_access_of(const struct view *view, int ordinal)
{
    if (view->writers >> ordinal & 1)
        return CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return view->readers >> ordinal & 1 ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                        : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

static CUresult attach_view(struct view *view)
{
    struct range range = view->range;
    CUresult result = CUDA_SUCCESS;
    if (!view->is_attached)
        result = PERSISTENTLY(
            DRIVER(cuMemMap)(range.base, range.size, view->offset, view->memory->real, 0));
    view->is_attached = !result;
    for (int ordinal = 0; ordinal < MAX_DEVICES && !result; ordinal++) {
        CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, ordinal},
                                  transfer_access_of(view, ordinal)};
        if (access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE)
            result = PERSISTENTLY(DRIVER(cuMemSetAccess)(range.base, range.size, &access, 1));
    }
    return result;
}

static CUresult for_each_view(struct movable *memory, CUresult (*step)(struct view *view))
{
    CUresult result = CUDA_SUCCESS;
    FOR_EACH_VIEW (view, memory)
        result = result ? result : step(view);
    return result;
}

CUresult transfer_attach(struct movable *memory)
{
    return for_each_view(memory, attach_view);
}

CUresult transfer_detach_view(struct view *view)
{
    CUresult result = CUDA_SUCCESS;
    if (view->is_attached)
        result = PERSISTENTLY(DRIVER(cuMemUnmap)(view->range.base, view->range.size));
    view->is_attached = result;
    return result;
}

CUresult transfer_detach(struct movable *memory)
{
    return for_each_view(memory, transfer_detach_view);
}

/* Maps the driver's memory at addresses of its own. */
static CUresult open_aside(const struct movable *memory, CUmemGenericAllocationHandle real,
                           CUdeviceptr *aside)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, memory->device->ordinal},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult result = DRIVER(cuMemAddressReserve)(aside, memory->size, 0, 0, 0);
    if (result)
        return result;
    if (!(result = DRIVER(cuMemMap)(*aside, memory->size, 0, real, 0)) &&
        (result = DRIVER(cuMemSetAccess)(*aside, memory->size, &access, 1)))
        PERSISTENTLY(DRIVER(cuMemUnmap)(*aside, memory->size));
    if (result)
        PERSISTENTLY(DRIVER(cuMemAddressFree)(*aside, memory->size));
    return result;
}

/* Even after a failure, no copy may still be running when its mapping goes. */
static CUresult close_aside(const struct lane *lane, const struct movable *memory,
                            CUdeviceptr aside, CUresult result)
{
    result = await_copies(lane, result);
    PERSISTENTLY(DRIVER(cuMemUnmap)(aside, memory->size));
    PERSISTENTLY(DRIVER(cuMemAddressFree)(aside, memory->size));
    return result;
}

CUresult transfer_reach(const struct lane *lane, const struct movable *memory, transfer_copy *copy)
{
    FOR_EACH_VIEW (view, memory)
        if (view->range.size == memory->size && view->writers >> memory->device->ordinal & 1)
            return copy(lane, memory, view->range.base);
    CUdeviceptr aside;
    CUresult result = open_aside(memory, memory->real, &aside);
    return result ? result : close_aside(lane, memory, aside, copy(lane, memory, aside));
}

static CUresult duplicate(const struct lane *lane, const struct movable *memory,
                          CUmemGenericAllocationHandle fresh)
{
    CUdeviceptr from, to;
    CUresult result = open_aside(memory, memory->real, &from);
    if (result)
        return result;
    if (!(result = open_aside(memory, fresh, &to)))
        result = close_aside(lane, memory, to,
                             DRIVER(cuMemcpyDtoDAsync_v2)(to, from, memory->size, lane->stream));
    return close_aside(lane, memory, from, result);
}

static CUresult put_behind_views(struct movable *memory, CUmemGenericAllocationHandle real)
{
    CUresult result = real == memory->real ? CUDA_SUCCESS : transfer_detach(memory);
    if (result)
        return result;
    memory->real = real;
    return transfer_attach(memory);
}

static void give_up(const struct movable *memory, CUresult cause)
{
    state.is_broken = true;
    if (cause != CUDA_ERROR_DEINITIALIZED)
        log_line(LOG_WARN,
                 "%" PRIu64 " bytes could not be mapped again after a move (CUDA error %d), so "
                 "every CUDA call fails from now on; run without CUPOOL_SPILL, and please report "
                 "this",
                 memory->size, (int)cause);
}

CUresult transfer_relocate(const struct lane *lane, struct movable *memory, enum whereabouts to)
{
    CUmemGenericAllocationHandle old = memory->real, fresh;
    CUresult result = transfer_create(memory, to, &fresh), undone;
    if (result)
        return result;
    if (!(result = duplicate(lane, memory, fresh)) && (result = put_behind_views(memory, fresh)) &&
        (undone = put_behind_views(memory, old)))
        give_up(memory, undone);
    PERSISTENTLY(DRIVER(cuMemRelease)(memory->real == old ? fresh : old));
    if (memory->real == fresh)
        registry_set(memory, to);
    return result;
}
