/*
 * A range that the program has reserved, and filled with one handle's memory. In the driver it
 * stays reserved, mapped and accessible, with one reference to the handle, while the program
 * believes itself to take it apart and to build another. *Undoing* it makes the calls that were
 * held back, after which the driver agrees with the program. Under the state's lock.
 */
#pragma once

#include "state/context.h"

struct kept_range {
    struct range range;
    CUmemGenericAllocationHandle handle; /* zero while the range is only reserved */
    uint64_t access;                     /* a bit for each device that may read and write */

    /* What the program believes. */
    bool is_reserved, is_mapped, has_handle;
    uint64_t believed_access;

    struct slab *slab; /* while it believes the memory gone */
    bool is_being_undone;
};

/* Follows a range that the driver has just reserved, if there is host memory for that. */
void kept_range_add_unlocking(uint64_t address, uint64_t size);

/* Some one that overlaps those addresses, or null. It waits for any that is being undone. */
struct kept_range *kept_range_find_unlocking(uint64_t address, uint64_t size);

/* The one of a slab of mapped memory. */
struct kept_range *kept_range_of(const struct span *slab);

/* Whether the driver has memory at that address which the program believes gone. */
bool kept_range_hides(uint64_t address);

/* Ends the struct too. Its slab, if it has one, is the caller's to end. */
void kept_range_undo_unlocking(struct kept_range *kept);
