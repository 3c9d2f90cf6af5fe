/*
 * The mapped memory that stands in for a slab: one *piece* under each of its blocks. Call without
 * the state's lock.
 */
#pragma once

#include "state/context.h"

struct piece {
    uint64_t offset, size;               /* in the slab */
    CUmemGenericAllocationHandle handle; /* or zero */
    bool is_on_host;                     /* for the time of a move */
    bool is_spilled;                     /* on the host too, but as movable device memory */
};

/* Those of a piece on the device. */
CUmemAllocationProp piece_properties(const struct device *device);

/* Makes the piece's memory, where those two say. */
CUresult piece_create(struct piece *piece, const struct device *device);

/* Maps it in a range that starts at `base`, for the context's device and its peers. */
CUresult piece_map(const struct piece *piece, CUdeviceptr base, const struct context *context);

/* Lets one more device use what is mapped there. */
CUresult piece_grant(CUdeviceptr address, uint64_t size, int device);

/* Gives up the handle. The memory ends with its last mapping. */
void piece_release(struct piece *piece);

/* Copies the pieces' parts of one range to another, and waits for that. */
CUresult pieces_copy(const struct piece *pieces, size_t count, CUdeviceptr to, CUdeviceptr from,
                     struct context *context);
