/*
 * A compacted slab's life: the pools' back end for holes.h, and what a mapped range has to be told
 * that an allocation would know by itself. Call with the state's lock.
 */
#pragma once

#include "state/context.h"

/* For the back end. The first two during a hold. */
bool compacted_begin_unlocking(struct pool *pool, struct slab *slab, uint64_t holes);
bool compacted_restore_unlocking(struct pool *pool, struct slab *slab);
bool compacted_release_block_unlocking(struct pool *pool, const struct block *block);

/* The device has been given access to the context's memory. */
CUresult compacted_grant_unlocking(struct context *context, int device);

/* The context has ended, and mapped memory does not end with it. Nobody else uses its pools. */
void compacted_end_unlocking(struct context *context);
