/* Checked ways to get each kind of memory, and to ask the driver about it. */
#pragma once

#include "gpu.h"

CUdeviceptr device_block(size_t size);
CUdeviceptr managed_block(size_t size);
/* Allocated on gpu.first, and ready for any stream. */
CUdeviceptr ordered_block(size_t size);
CUdeviceptr block_from_pool(CUmemoryPool pool, size_t size);
uint32_t *pinned_block(size_t size, unsigned flags);
/* First makes a device block of that size, then the pinned one in a hole that is left before it. */
uint32_t *pinned_block_before(CUdeviceptr *neighbour, size_t size);
uint32_t *registered_block(size_t size);
/* A square of `side` by `side` words. */
CUarray new_array(size_t side);
CUmemoryPool new_pool(void);
CUmemoryPool default_pool(void);
uint64_t pool_attribute(CUmemoryPool pool, CUmemPool_attribute attribute);

CUresult create_physical(CUmemGenericAllocationHandle *handle, size_t size);
/* Its handle is already released, so the memory ends when it is unmapped. */
CUdeviceptr mapped_block(size_t size);

/* Allocates and frees a small block: on the bare driver, a wait for all earlier work. */
void free_something(void);
/* Has `count` blocks live at once, then frees them. */
void allocate_and_free(size_t count, size_t size);
/*
 * Under cupool, the next blocks of about this size lie inside one slab, and not at its start. That
 * takes two slabs and leaves two blocks live.
 */
void split_a_slab_for(size_t size);
size_t free_bytes(void);
/* Runs out of memory, whatever other processes free meanwhile. */
void ask_for_too_much(void);

uint64_t attribute_of(CUdeviceptr address, CUpointer_attribute attribute);
/* Both ask in every way there is. */
void check_extent(CUdeviceptr block, size_t size);
void check_unallocated(CUdeviceptr address);

static inline CUdeviceptr address_of(const volatile void *pointer)
{
    return (uintptr_t)pointer;
}
