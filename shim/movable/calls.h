/*
 * The driver's calls on mapped memory, for memory that may be movable. All of cupool's own go
 * through here, and the program's too. For any other memory they are the driver's. Call without the
 * state's lock, and with the registry closed.
 */
#pragma once

#include "movable/registry.h"

/* With `is_spilled`, the memory begins on the host. That fails unless it can be movable. */
CUresult movable_create(CUmemGenericAllocationHandle *handle, uint64_t size,
                        const CUmemAllocationProp *properties, bool is_spilled);
CUresult movable_retain(CUmemGenericAllocationHandle *handle, CUdeviceptr address);
CUresult movable_release(CUmemGenericAllocationHandle handle);
CUresult movable_map(CUdeviceptr address, uint64_t size, CUmemGenericAllocationHandle handle);
CUresult movable_unmap(CUdeviceptr address, uint64_t size);
CUresult movable_set_access(CUdeviceptr address, uint64_t size, const CUmemAccessDesc *access,
                            size_t count);

/* For the program's call, whichever it is. */
CUresult movable_forward(const struct call *call);

/* Whether the program's cuMemCreate with these would make movable memory. */
bool movable_suits(const CUmemAllocationProp *properties, uint64_t flags);

/* The view at an address; its size is zero if there is none. */
struct range movable_view_at(CUdeviceptr address);

/* Whether there is a view in the range; and whether the range is nothing but whole views. */
bool movable_overlaps(CUdeviceptr address, uint64_t size);
bool movable_fills(CUdeviceptr address, uint64_t size);

/* The bytes of the range's views that are on the host for want of room. */
uint64_t movable_spilled_in(CUdeviceptr address, uint64_t size);
