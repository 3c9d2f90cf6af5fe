/*
 * What happens when the driver says that memory has run out: the pools give back what they can,
 * slabs are compacted, and then memory is spilled, or the call waits a little for other processes,
 * which may hold the memory only as cache. Call without the state's lock.
 */
#pragma once

#include "cache/neighbour_wait.h"

/* One call's progress through the remedies. Start with the first four members, if known. */
struct remedies {
    struct shortage shortage; /* set its size */
    struct device *device;    /* set only if no other memory could help */
    bool on_host;
    enum { SPILLS_NOT, SPILLS_IN_PART, SPILLS_WHOLE } spilling; /* by itself, once these fail */

    uint64_t activity, activity_before_the_call;
    bool is_stuck; /* the GPU's work did not end in time for a compaction */
    unsigned spills;
    struct neighbour_wait wait;
};

/* Applies the next remedy. False when trying the call again is pointless. */
bool out_of_memory_relieve(struct remedies *remedies);

/* Once the remedies have failed: whether the call may still go near device memory. */
static inline bool out_of_memory_allows_a_last_try(void)
{
    return !state.is_broken && !state.is_asleep;
}

/*
 * With the lock: whether a large request to the current context would fail, though the remedies
 * could make room. A failing call takes 9 ms, which a nearly full device would pay again and again.
 */
bool out_of_memory_is_foreseen_unlocking(const struct context *context, uint64_t size);

/* Repeats a call for as long as it runs out of memory and a remedy is left. */
#define WITH_REMEDIES(remedies, call)                                                              \
    ({                                                                                             \
        CUresult attempt_;                                                                         \
        do                                                                                         \
            attempt_ = (call);                                                                     \
        while (attempt_ == CUDA_ERROR_OUT_OF_MEMORY && out_of_memory_relieve(remedies));           \
        attempt_;                                                                                  \
    })

/* The same for one of the program's calls, whose need is not known. */
CUresult out_of_memory_forward(const struct call *call);
