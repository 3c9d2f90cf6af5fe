/*
 * cuMemCreate memory, which lives until its last handle is released and its last mapping is gone,
 * in either order. Each call goes to memory/range_reuse.h first, and else to the driver.
 * MUTEX_MAPPINGS is held meanwhile, so that a handle or an address cannot be reused before the
 * table has followed. Call without the state's lock, except where noted.
 */
#pragma once

#include "driver/driver.h"

CUresult mappings_create(const struct call *call, CUmemGenericAllocationHandle *handle, size_t size,
                         const CUmemAllocationProp *properties, uint64_t flags);
CUresult mappings_retain(const struct call *call, CUmemGenericAllocationHandle *handle,
                         CUdeviceptr address);
CUresult mappings_release(const struct call *call, CUmemGenericAllocationHandle handle);

CUresult mappings_reserve(const struct call *call, CUdeviceptr *address, size_t size,
                          size_t alignment, CUdeviceptr hint, uint64_t flags);

/* A plain call has no offset and no flags. */
CUresult mappings_map(const struct call *call, CUdeviceptr address, size_t size,
                      CUmemGenericAllocationHandle handle, bool is_plain);
CUresult mappings_unmap(const struct call *call, CUdeviceptr address, size_t size);
CUresult mappings_unreserve(const struct call *call, CUdeviceptr address, size_t size);

CUresult mappings_set_access(const struct call *call, CUdeviceptr address, size_t size,
                             const CUmemAccessDesc *access, size_t count);
CUresult mappings_ask(const struct call *call, CUdeviceptr address);

/* With the lock: a number for a mapping whose id in the driver is not its own for good, or 0. */
uint64_t mappings_reuse_number(CUdeviceptr address);
