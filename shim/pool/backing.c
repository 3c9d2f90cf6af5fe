#include "pool/backing.h"

#define PINNED(call, flags)                                                                        \
    {                                                                                              \
        .upstream = (call), .upstream_flags = (flags), .kind = KIND_PINNED,                        \
        .release_time = 100000, .release_time_a_mib = 110000                                       \
    }

#define MANAGED(flags)                                                                             \
    {                                                                                              \
        .upstream = UPSTREAM_MEM_ALLOC_MANAGED, .upstream_flags = (flags), .kind = KIND_MANAGED,   \
        .on_device = true, .release_time = 100000, .release_time_a_mib = 12000                     \
    }

const struct backing backings[BACKINGS] = {
    [BACKING_HOST_ALLOC + 0] = PINNED(UPSTREAM_MEM_HOST_ALLOC, 0),
    [BACKING_HOST_ALLOC + 1] = PINNED(UPSTREAM_MEM_HOST_ALLOC, 1),
    [BACKING_HOST_ALLOC + 2] = PINNED(UPSTREAM_MEM_HOST_ALLOC, 2),
    [BACKING_HOST_ALLOC + 3] = PINNED(UPSTREAM_MEM_HOST_ALLOC, 3),
    [BACKING_HOST_ALLOC + 4] = PINNED(UPSTREAM_MEM_HOST_ALLOC, 4),
    [BACKING_HOST_ALLOC + 5] = PINNED(UPSTREAM_MEM_HOST_ALLOC, 5),
    [BACKING_HOST_ALLOC + 6] = PINNED(UPSTREAM_MEM_HOST_ALLOC, 6),
    [BACKING_HOST_ALLOC + 7] = PINNED(UPSTREAM_MEM_HOST_ALLOC, 7),
    [BACKING_ALLOC_HOST] = PINNED(UPSTREAM_MEM_ALLOC_HOST, 0),
    [BACKING_DEVICE] = {.upstream = UPSTREAM_MEM_ALLOC,
                        .kind = KIND_DEVICE,
                        .on_device = true,
                        .has_ipc = true,
                        .can_be_compacted = true,
                        .release = RELEASE_ON_STREAM,
                        .release_time = 50000,
                        .release_time_a_mib = 1100},
    [BACKING_MANAGED] = MANAGED(1),
    [BACKING_MANAGED_FOR_HOST] = MANAGED(2),

    /* A process that stays busy cannot release these for a neighbour, so it keeps only a few. */
    [BACKING_ARRAY] = {.upstream = UPSTREAM_ARRAY,
                       .kind = KIND_ARRAY,
                       .on_device = true,
                       .release_time = 50000,
                       .release_time_a_mib = 1100,
                       .most_kept = 256 << 20},
    [BACKING_MAPPED] = {.upstream = UPSTREAM_MAPPED_RANGE,
                        .kind = KIND_MAPPED,
                        .on_device = true,
                        .release = RELEASE_AT_ONCE,
                        .release_time = 80000,
                        .release_time_a_mib = 1100},
};
