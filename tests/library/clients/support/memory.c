#include "memory.h"

#include <stdlib.h>

static const CUmemLocation device_zero = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0};

CUdeviceptr device_block(size_t size)
{
    CUdeviceptr block;
    OK(cuMemAlloc(&block, size));
    return block;
}

CUdeviceptr managed_block(size_t size)
{
    CUdeviceptr block;
    OK(cuMemAllocManaged(&block, size, CU_MEM_ATTACH_GLOBAL));
    return block;
}

CUdeviceptr ordered_block(size_t size)
{
    CUdeviceptr block;
    OK(cuMemAllocAsync(&block, size, gpu.first));
    OK(cuStreamSynchronize(gpu.first));
    return block;
}

CUdeviceptr block_from_pool(CUmemoryPool pool, size_t size)
{
    CUdeviceptr block;
    OK(cuMemAllocFromPoolAsync(&block, size, pool, gpu.first));
    OK(cuStreamSynchronize(gpu.first));
    return block;
}

uint32_t *pinned_block(size_t size, unsigned flags)
{
    void *block;
    OK(cuMemHostAlloc(&block, size, flags));
    return block;
}

uint32_t *pinned_block_before(CUdeviceptr *neighbour, size_t size)
{
    CUdeviceptr hole;
    OK(cuMemAddressReserve(&hole, size, 0, 0, 0));
    *neighbour = device_block(size);
    OK(cuMemAddressFree(hole, size));
    return pinned_block(size, 0);
}

uint32_t *registered_block(size_t size)
{
    void *block;
    OK(posix_memalign(&block, 64 * KIB, size));
    OK(cuMemHostRegister(block, size, 0));
    return block;
}

CUarray new_array(size_t side)
{
    CUarray array;
    OK(cuArrayCreate(&array, &(CUDA_ARRAY_DESCRIPTOR){side, side, CU_AD_FORMAT_UNSIGNED_INT32, 1}));
    return array;
}

CUmemoryPool new_pool(void)
{
    CUmemoryPool pool;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = device_zero};
    OK(cuMemPoolCreate(&pool, &properties));
    return pool;
}

CUmemoryPool default_pool(void)
{
    CUmemoryPool pool;
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    return pool;
}

uint64_t pool_attribute(CUmemoryPool pool, CUmemPool_attribute attribute)
{
    cuuint64_t value;
    OK(cuMemPoolGetAttribute(pool, attribute, &value));
    return value;
}

CUresult create_physical(CUmemGenericAllocationHandle *handle, size_t size)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = device_zero};
    return cuMemCreate(handle, size, &properties, 0);
}

CUdeviceptr mapped_block(size_t size)
{
    CUmemGenericAllocationHandle handle;
    CUdeviceptr block;
    CUmemAccessDesc access = {device_zero, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(create_physical(&handle, size));
    OK(cuMemAddressReserve(&block, size, 0, 0, 0));
    OK(cuMemMap(block, size, 0, handle, 0));
    OK(cuMemSetAccess(block, size, &access, 1));
    OK(cuMemRelease(handle));
    return block;
}

void free_something(void)
{
    OK(cuMemFree(device_block(256)));
}

void allocate_and_free(size_t count, size_t size)
{
    CUdeviceptr blocks[128];
    CHECK(count <= LENGTH(blocks));
    for (size_t i = 0; i < count; i++)
        blocks[i] = device_block(size);
    for (size_t i = 0; i < count; i++)
        OK(cuMemFree(blocks[i]));
}

/* Only a size that has been freed splits a slab, and only once its own empty slab is taken. */
void split_a_slab_for(size_t size)
{
    CUdeviceptr alone = device_block(size);
    OK(cuMemFree(device_block(100 * MIB)));
    OK(cuMemFree(alone));
    OK(cuCtxSynchronize());
    device_block(size);
    device_block(size);
}

size_t free_bytes(void)
{
    size_t available, total;
    OK(cuMemGetInfo(&available, &total));
    return available;
}

void ask_for_too_much(void)
{
    size_t total;
    OK(cuMemGetInfo(&(size_t){0}, &total));
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, total + GIB), CUDA_ERROR_OUT_OF_MEMORY);
}

uint64_t attribute_of(CUdeviceptr address, CUpointer_attribute attribute)
{
    uint64_t alone = 0, in_a_list = 0;
    OK(cuPointerGetAttribute(&alone, attribute, address));
    OK(cuPointerGetAttributes(1, &attribute, &(void *){&in_a_list}, address));
    EQUAL(in_a_list, alone);
    return alone;
}

void check_extent(CUdeviceptr block, size_t size)
{
    const CUdeviceptr inside[] = {block, block + size / 2, block + size - 1};
    for (size_t i = 0; i < LENGTH(inside); i++) {
        CUdeviceptr range_start;
        size_t range_size;
        OK(cuMemGetAddressRange(&range_start, &range_size, inside[i]));
        EQUAL(range_start, block);
        EQUAL(range_size, size);
        EQUAL(attribute_of(inside[i], CU_POINTER_ATTRIBUTE_RANGE_START_ADDR), block);
        EQUAL(attribute_of(inside[i], CU_POINTER_ATTRIBUTE_RANGE_SIZE), size);
    }
}

void check_unallocated(CUdeviceptr address)
{
    CUdeviceptr start;
    size_t size;
    unsigned memory_type = 1;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    EQUAL(cuMemGetAddressRange(&start, &size, address), CUDA_ERROR_NOT_FOUND);
    EQUAL(cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address),
          CUDA_ERROR_INVALID_VALUE);
    OK(cuPointerGetAttributes(1, &attribute, &(void *){&memory_type}, address));
    EQUAL(memory_type, 0);
}
