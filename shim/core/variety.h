/* A context's pools, and how each is set up. A replay needs the same, so this needs no driver. */
#pragma once

#include "observe/options.h"
#include "pool/pool.h"

/* Which call makes a pool's slabs. Values below STORE_ALLOC_HOST are cuMemHostAlloc's flags. */
enum { NOT_POOLED = -1, STORE_ALLOC_HOST = 8, STORE_DEVICE, STORES };

/* Pinning costs 0.5 ms a MiB, so pinned slabs are no larger than they must be. */
#define MIN_DEVICE_SLAB (16ULL << 20)
#define MIN_PINNED_SLAB POOL_SLAB_STEP

static inline struct pool_settings variety_settings(unsigned variety, const struct options *options,
                                                    bool hooked)
{
    bool on_device = variety == STORE_DEVICE;
    return (struct pool_settings){
        .split = options->split,
        .min_large_slab = on_device ? MIN_DEVICE_SLAB : MIN_PINNED_SLAB,
        .decay = options->decay,
        .keeps_slabs = on_device && !hooked,
    };
}
