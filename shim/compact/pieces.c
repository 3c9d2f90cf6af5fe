#include "compact/pieces.h"

#include "movable/calls.h"
#include "movable/transfer.h"
#include "sync/wait.h"

/* Not in CUDA 12.5's header. */
enum { DECOMPRESS_ALGORITHMS = 136, USAGE_DECOMPRESS = 2 };

static int attribute_of(const struct device *device, CUdevice_attribute attribute)
{
    int value;
    return DRIVER(cuDeviceGetAttribute)(&value, attribute, device->ordinal) ? 0 : value;
}

/* cuMemAlloc memory can be used in these two ways without being asked for. */
CUmemAllocationProp piece_properties(const struct device *device)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, device->ordinal},
        .allocFlags.gpuDirectRDMACapable =
            attribute_of(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0,
        .allocFlags.usage =
            attribute_of(device, (CUdevice_attribute)DECOMPRESS_ALGORITHMS) ? USAGE_DECOMPRESS : 0};
}

CUresult piece_create(struct piece *piece, const struct device *device)
{
    CUmemAllocationProp properties =
        piece->is_on_host ? transfer_host_properties(device) : piece_properties(device);
    CUresult result = movable_create(&piece->handle, piece->size, &properties, piece->is_spilled);
    if (result)
        piece->handle = 0;
    return result;
}

CUresult piece_grant(CUdeviceptr address, uint64_t size, int device)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return movable_set_access(address, size, &access, 1);
}

CUresult piece_map(const struct piece *piece, CUdeviceptr base, const struct context *context)
{
    CUdeviceptr address = base + piece->offset;
    CUresult result = movable_map(address, piece->size, piece->handle);
    if (result)
        return result;
    for (int device = 0; device < MAX_DEVICES && !result; device++)
        if (device == context->device->ordinal || context->peer_devices >> device & 1)
            result = piece_grant(address, piece->size, device);
    if (result)
        PERSISTENTLY(movable_unmap(address, piece->size));
    return result;
}

void piece_release(struct piece *piece)
{
    if (piece->handle)
        PERSISTENTLY(movable_release(piece->handle));
    piece->handle = 0;
}

CUresult pieces_copy(const struct piece *pieces, size_t count, CUdeviceptr to, CUdeviceptr from,
                     struct context *context)
{
    CUstream stream;
    CUresult result = own_stream(context, OWN_FOR_SLABS, &stream);
    if (result)
        return result;
    for (const struct piece *piece = pieces; piece < pieces + count && !result; piece++)
        result = DRIVER(cuMemcpyDtoDAsync_v2)(to + piece->offset, from + piece->offset, piece->size,
                                              stream);

    /* Even after a failure, no copy may still be running when its memory goes. */
    CUresult waited = PERSISTENTLY(DRIVER(cuStreamSynchronize)(stream));
    return result ? result : waited;
}
