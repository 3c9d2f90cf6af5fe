/*
 * CUPOOL_SPILL: when movable memory goes to the host for want of room, and when it comes back. Call
 * without the state's lock, and with no block half allocated or half freed.
 */
#pragma once

#include "state/context.h"

/* How much could be spilled now, by the option and by what the host has free. */
uint64_t spill_room(const struct device *device);

/* How much of a new slab is to be on the device; all of it, if the rest may not be spilled. */
uint64_t spill_part_to_keep(const struct context *context, uint64_t size);

/* Whether anything is spilled now. The first time, it warns. */
bool spill_tell(void);

/* For memory that cannot be spilled itself: spills other memory. False if it has moved none. */
bool spill_make_room(struct device *device, uint64_t goal);
bool spill_make_room_during_hold(struct device *device, uint64_t goal, struct range spared);

/* For the decay thread: brings back what there is room for, while the GPU is idle. */
void spill_bring_back(struct context *context);

/*
 * Something outside is about to know the driver's memory in that range, or behind that handle, so
 * it stays on the device from now on. The second gives the driver's handle, or zero.
 */
void spill_fix_range(CUdeviceptr address, uint64_t size);
CUmemGenericAllocationHandle spill_fix_handle(CUmemGenericAllocationHandle handle);
