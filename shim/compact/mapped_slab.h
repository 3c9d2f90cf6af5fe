/*
 * Where memory is to be movable, a device slab is a mapped range from the start. To the program it
 * is like a compacted one with no holes, and it takes the same way back to be exported. Call
 * without the state's lock.
 */
#pragma once

#include "state/context.h"

/* Of a span that is not listed yet, whose size is set. What is beyond `on_device` is spilled. */
CUresult mapped_slab_make(struct span *span, uint64_t on_device, CUdeviceptr *base);

/* For one that has not been compacted. No work may still use it. */
CUresult mapped_slab_end(const struct span *span);
