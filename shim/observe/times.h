/* The time that a process has spent in each kind of call, and its JSON form. */
#pragma once

#include <stdint.h>

/* Files hold the names, and not these numbers. */
enum spent {
    SPENT_DEVICE_ALLOC,
    SPENT_DEVICE_FREE,
    SPENT_ASYNC_ALLOC,
    SPENT_ASYNC_FREE,
    SPENT_PINNED_ALLOC,
    SPENT_PINNED_FREE,
    SPENT_REGISTER,
    SPENT_UNREGISTER,
    SPENT_MANAGED_ALLOC,
    SPENT_MANAGED_FREE,
    SPENT_ARRAY_ALLOC,
    SPENT_ARRAY_FREE,
    SPENT_MAPPED_ALLOC,
    SPENT_MAPPED_FREE,
    SPENT_FREE_WAIT, /* not counted in the free's own time, and nor is the next */
    SPENT_HMM_WAIT,  /* a wait that CUPOOL_FREE=no-pageable would have skipped */
    SPENT_PAGEABLE_UPLOAD,
    SPENT_PAGEABLE_DOWNLOAD,
    SPENT_OTHER_COPY,
    SPENT_SYNC, /* the first that is no memory call */
    SPENT_SETUP,
    SPENT_KINDS
};

extern const char *const spent_names[SPENT_KINDS];

struct time_spent {
    uint64_t count, ns; /* of all threads together */
    uint64_t bytes;     /* for copies from and to pageable memory */
};

struct times {
    uint64_t elapsed_ns; /* since the first CUDA call */
    struct time_spent calls[SPENT_KINDS];
};

struct json;

/* Adds the member "time" to the open object. */
void times_emit(struct json *json, const struct times *times);
