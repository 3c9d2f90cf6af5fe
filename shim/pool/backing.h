/*
 * The kinds of memory that are pooled, one row each. A context has a pool for every row that the
 * program uses, and its slabs are of the very kind that the program asked for.
 */
#pragma once

#include "observe/counters.h"

/* Traces store these numbers: add at the end. */
enum backing_id {
    NOT_POOLED = -1,
    BACKING_HOST_ALLOC = 0, /* and the next seven: add cuMemHostAlloc's flags */
    BACKING_ALLOC_HOST = 8,
    BACKING_DEVICE = 9,
    BACKING_MANAGED = 10,
    BACKING_MANAGED_FOR_HOST = 11, /* with CU_MEM_ATTACH_HOST */
    BACKING_ARRAY = 12,
    BACKING_MAPPED = 13,
    BACKINGS
};

/*
 * The driver's calls that get and release a slab. cache/slab_source.c makes them. Arrays and mapped
 * ranges it only releases: such a slab is an object that the program has made and given up.
 */
enum upstream {
    UPSTREAM_MEM_ALLOC,
    UPSTREAM_MEM_HOST_ALLOC,
    UPSTREAM_MEM_ALLOC_HOST,
    UPSTREAM_MEM_ALLOC_MANAGED,
    UPSTREAM_ARRAY,
    UPSTREAM_MAPPED_RANGE,
};

enum release {
    RELEASE_WAITS,     /* for all the context's work, and holds up other threads meanwhile */
    RELEASE_ON_STREAM, /* waits for nothing, where the abilities say so */
    RELEASE_AT_ONCE,
};

struct backing {
    enum upstream upstream;
    unsigned upstream_flags;
    enum kind kind;        /* of its blocks; that also says whether the host can see them */
    bool on_device;        /* under the device's cap; if not, under the cap on pinned memory */
    bool has_ipc;          /* a block can be exported, so splitting needs a familiar IPC handle */
    bool can_be_compacted; /* if not, a block over 1 MiB has a slab to itself */
    enum release release;
    uint64_t release_time, release_time_a_mib; /* nanoseconds, as measured on an H200 */
    uint64_t most_kept;                        /* a lower cap of its own, unless it is zero */
};

extern const struct backing backings[BACKINGS];

static inline enum backing_id backing_id_of(const struct backing *backing)
{
    return (enum backing_id)(backing - backings);
}

/* Whether it counts against CUPOOL_LIMIT. Managed memory can leave the device. */
static inline bool backing_is_limited(const struct backing *backing)
{
    return backing->on_device && backing->kind != KIND_MANAGED;
}

/* Whether its slabs are known by a handle, and reused only whole and for the same shape. */
static inline bool backing_has_shapes(const struct backing *backing)
{
    return kind_has_handles(backing->kind);
}

static inline bool backing_exists_for(enum kind kind)
{
    for (int id = 0; id < BACKINGS; id++)
        if (backings[id].kind == kind)
            return true;
    return false;
}

static inline enum backing_id backing_for_host_alloc(unsigned flags)
{
    return flags < BACKING_ALLOC_HOST ? (enum backing_id)(BACKING_HOST_ALLOC + flags) : NOT_POOLED;
}
