/* The allocations that know no stream: device, pinned, managed and registered memory. */
#include "entry.h"
#include "pool.h"
#include "space.h"

enum { PITCH_ALIGNMENT = 512 };

static CUresult allocate(struct origin origin, size_t size, CUdeviceptr *out)
{
    struct block *block;
    if (!out || !size)
        return CUDA_ERROR_INVALID_VALUE;
    *out = 0;
    if (space_allocate(origin, size, &block) != CUDA_SUCCESS) {
        pool_give_back(origin.device);
        TRY(space_allocate(origin, size, &block));
    }
    *out = block->range.start;
    return CUDA_SUCCESS;
}

static CUresult wait_and_free(CUdeviceptr address, enum kind kind)
{
    struct block *block = space_block_starting(address, kind);
    if (!block)
        return CUDA_ERROR_INVALID_VALUE;
    if (block->freed_on)
        die("%#llx was freed after cuMemFreeAsync had freed it", address);
    TRY(context_drain(block->chunk->origin.context));
    /* Another thread may have freed it during the wait. */
    block = space_block_starting(address, kind);
    if (!block)
        return CUDA_ERROR_INVALID_VALUE;
    space_free(block);
    return CUDA_SUCCESS;
}

ENTRY(cuMemAlloc_v2, 3020, CONTEXT | UNSAFE | HELD, (CUdeviceptr * out, size_t size), (out, size))
{
    return allocate(origin_here(KIND_DEVICE), size, out);
}

ENTRY(cuMemAllocPitch_v2, 3020, CONTEXT | UNSAFE | HELD,
      (CUdeviceptr * out, size_t *pitch, size_t width, size_t height, unsigned element),
      (out, pitch, width, height, element))
{
    size_t padded = round_up(width, PITCH_ALIGNMENT), size;
    if (!pitch || (element != 4 && element != 8 && element != 16) ||
        __builtin_mul_overflow(padded, height, &size))
        return CUDA_ERROR_INVALID_VALUE;
    TRY(do_cuMemAlloc_v2(out, size));
    *pitch = padded;
    return CUDA_SUCCESS;
}

ENTRY(cuMemAllocManaged, 6000, CONTEXT | UNSAFE | HELD,
      (CUdeviceptr * out, size_t size, unsigned flags), (out, size, flags))
{
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)
        return CUDA_ERROR_INVALID_VALUE;
    return allocate(origin_here(KIND_MANAGED), size, out);
}

ENTRY(cuMemFree_v2, 3020, UNSAFE | HELD | YIELDS, (CUdeviceptr address), (address))
{
    if (context_current())
        TRY(context_check(context_current()));
    if (!address)
        return CUDA_SUCCESS;
    struct block *ordered = space_block_starting(address, KIND_ORDERED);
    if (ordered) {
        pool_free_now(ordered);
        return CUDA_SUCCESS;
    }
    bool managed = space_block_starting(address, KIND_MANAGED);
    return wait_and_free(address, managed ? KIND_MANAGED : KIND_DEVICE);
}

/* The first versions take 32-bit pointers, which no context made by a later call can serve. */
ENTRY(cuMemAlloc, 2000, CONTEXT, (unsigned *out, unsigned size), (out, size))
{
    return out && size ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(cuMemFree, 2000, CONTEXT, (unsigned address), (address))
{
    return address ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

ENTRY(cuMemHostAlloc, 2020, CONTEXT | UNSAFE | HELD, (void **out, size_t size, unsigned flags),
      (out, size, flags))
{
    unsigned known =
        CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
    if (!out || (flags & ~known))
        return CUDA_ERROR_INVALID_VALUE;
    struct origin origin = origin_here(KIND_PINNED);
    origin.host_flags = CU_MEMHOSTALLOC_DEVICEMAP | flags;
    CUdeviceptr address = 0;
    CUresult result = size ? allocate(origin, size, &address) : CUDA_SUCCESS;
    *out = (void *)address;
    return result;
}

ENTRY(cuMemAllocHost_v2, 3020, CONTEXT | UNSAFE | HELD, (void **out, size_t size), (out, size))
{
    return do_cuMemHostAlloc(out, size, 0);
}

ENTRY(cuMemFreeHost, 2000, UNSAFE | HELD | YIELDS, (void *pointer), (pointer))
{
    return pointer ? wait_and_free((uintptr_t)pointer, KIND_PINNED) : CUDA_SUCCESS;
}

ENTRY(cuMemHostRegister_v2, 6050, CONTEXT | UNSAFE | HELD,
      (void *pointer, size_t size, unsigned flags), (pointer, size, flags))
{
    CUdeviceptr address = (uintptr_t)pointer;
    if (!pointer || !size || addresses_at(address))
        return CUDA_ERROR_INVALID_VALUE;
    if (ranges_overlap(space_chunks(), address, size))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    struct origin origin = origin_here(KIND_REGISTERED);
    origin.host_flags = flags | CU_MEMHOSTALLOC_DEVICEMAP;
    space_place(space_adopt(origin, address, size, pointer), 0, size);
    return CUDA_SUCCESS;
}

ENTRY(cuMemHostUnregister, 4000, UNSAFE | HELD, (void *pointer), (pointer))
{
    if (space_is_pageable((uintptr_t)pointer))
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    return wait_and_free((uintptr_t)pointer, KIND_REGISTERED);
}
