/*
 * The driver lays allocations end to end. A device block that starts where a pinned one ends has
 * the address of that one's end pointer, so each kernel that is given it would make a free wait. A
 * *spacer* is a reserved page behind pinned memory, which keeps the two apart and takes no memory.
 * Call from inside cupool, without the state's lock.
 */
#pragma once

#include "driver/driver.h"

/* For memory that is new from the driver. It may do nothing, which costs only waits. */
void spacers_add_behind(CUdeviceptr pinned);

bool spacers_include(CUdeviceptr page);
