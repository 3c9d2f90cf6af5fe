/* What memory is at the two ends of a copy. The driver is asked, so call without the lock. */
#pragma once

#include "driver/driver.h"

/* Which way a call may copy. */
enum direction { DIRECTION_NONE, DIRECTION_UP, DIRECTION_DOWN, DIRECTION_EITHER };

struct copy {
    char *host;
    CUdeviceptr device;
    uint64_t size;
    bool is_upload;
    int ordinal;     /* of the device */
    CUstream stream; /* never null */
};

/*
 * For a call that begins (to, from, size). True if it is between pageable memory and one device's,
 * and all of its range on the device is good. It then fills in all but the stream.
 */
bool ends_can_be_staged(const struct call *call, enum direction direction, struct copy *copy);
