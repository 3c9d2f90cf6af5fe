/*
 * Keeping a range of addresses while its memory is replaced. None of this is documented; see
 * docs/driver-facts.md. Call during a hold, with the context current and without the state's lock.
 */
#pragma once

#include "state/context.h"

/*
 * The driver unmaps a region of addresses that empties, and any thread's mmap() may then take it.
 * An *anchor* is a reserved page beside a range. With one on each side that has no neighbour, the
 * region stays, and the hole that the range leaves is exactly its size.
 */
enum { ANCHORS = 3 };
struct anchors {
    CUdeviceptr at[ANCHORS];
};

/*
 * Fails if the region could still be unmapped. Start with all zero, and lift them whatever the
 * result. `known` is a range that the caller has reserved.
 */
CUresult addresses_anchor(struct anchors *anchors, struct range range, struct range known);
void addresses_lift(const struct anchors *anchors);

/* These two take a range that has just been freed: as a reservation, and as cuMemAlloc memory. */
CUresult addresses_reserve(struct range range);
CUresult addresses_allocate(struct range range);
