/*
 * The back end that gives a context's pools real memory: a slab is one allocation by the very call
 * that the program made, or one from copy/pin.h or compact/mapped_slab.h that passes for such. Call
 * with the state's lock, except where noted.
 */
#pragma once

#include "state/context.h"

/* While it is not zero, this thread's device slab of that size may be spilled. */
extern THREAD_LOCAL uint64_t slab_source_spills;

/* Without the lock: from now on, releasing a device slab may wait for any work. */
void slab_source_stop_releasing_freely(void);

/* Tries out, once, what device slabs rely on. False if that is not done yet. */
bool slab_source_prepare_unlocking(struct context *context);

/* Makes the pool on first use. Null if the request has to pass through for now. */
struct pool *slab_source_pool_unlocking(struct context *context, enum backing_id id);

/* The same for any backing but the device's, which needs nothing tried out. */
struct pool *slab_source_plain_pool(struct context *context, enum backing_id id);

/* Unparks the blocks of every context whose work is done. */
void slab_source_collect_unlocking(void);

/* Returns once no other thread is ending a context, releasing a slab or unparking a block. */
void slab_source_settle_unlocking(void);
