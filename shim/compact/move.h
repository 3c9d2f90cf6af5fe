/*
 * Replaces a slab's memory and keeps its blocks' addresses and bytes. Call during a hold, with the
 * context current, in relaxed capture mode and without the state's lock.
 *
 * The bytes are first put in memory that could be mapped in the slab's place. So once the slab is
 * freed, the only thing that can still be lost is its addresses.
 */
#pragma once

#include "compact/pieces.h"

enum { MOVE_LAST_PAGES = 8 << 20 }; /* which the driver calls free, but may refuse */

struct move {
    struct context *context;
    struct range slab;
    struct piece
        *pieces; /* set their offsets and sizes; with `is_on_host` the device is not tried */
    size_t count;
    bool is_mapped; /* the slab is one of compact/mapped_slab.h */

    CUresult cause;         /* of the outcome, unless that is MOVE_DONE */
    uint64_t bytes_on_host; /* that the device had no room to take back */
};

enum move_outcome {
    MOVE_DONE,
    MOVE_NOT_MADE, /* all is as it was */
    MOVE_LOST      /* the slab's addresses, and so its blocks */
};

/* From one cuMemAlloc allocation to a reservation with the pieces mapped in it, and back. */
enum move_outcome move_to_pieces(struct move *move);
enum move_outcome move_to_allocation(struct move *move);
