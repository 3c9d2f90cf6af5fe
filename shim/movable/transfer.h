/*
 * Taking the driver's memory from under a movable handle, and putting other memory there. Only
 * documented calls are needed, since the addresses stay reserved throughout. Call with the registry
 * open and without the state's lock, while no work can use the memory.
 */
#pragma once

#include "driver/own_call.h"
#include "movable/registry.h"

/* Makes a context of one device current, in relaxed capture mode, and has a stream for copies. */
struct lane {
    struct device *device;
    struct context *context; /* null if the program has none there */
    bool has_retained;       /* the primary context, for want of one */
    CUstream stream;
    struct own_call saved;
};

/* Close it whatever the result. That waits for the copies, and gives the first failure. */
CUresult lane_open(struct lane *lane, struct device *device);
CUresult lane_close(struct lane *lane, CUresult result);

/* Mapped memory on the host's node that is nearest to the device. This needs nothing open. */
CUmemAllocationProp transfer_host_properties(const struct device *device);

/* New memory that could stand behind the handle. `real` is zero after a failure. */
CUresult transfer_create(const struct movable *memory, enum whereabouts whereabouts,
                         CUmemGenericAllocationHandle *real);

/* These can be repeated after a failure, and the one undoes whatever the other has done. */
CUresult transfer_attach(struct movable *memory);
CUresult transfer_detach(struct movable *memory);
CUresult transfer_detach_view(struct view *view);

CUmemAccess_flags transfer_access_of(const struct view *view, int ordinal);

/*
 * Calls `copy` with an address at which the device can read and write all of the memory, which is
 * attached. The copies that it queues in the lane may still be running afterwards.
 */
typedef CUresult transfer_copy(const struct lane *lane, const struct movable *memory,
                               CUdeviceptr address);
CUresult transfer_reach(const struct lane *lane, const struct movable *memory, transfer_copy *copy);

/* From the device to the host, or back. A failure changes nothing, or sets `state.is_broken`. */
CUresult transfer_relocate(const struct lane *lane, struct movable *memory, enum whereabouts to);
