/*
 * The cache of memory that is known by a handle: arrays and mapped ranges. While one is live it is
 * the program's own, made by its own call. When it is given up it may become an empty slab, which
 * a request of the same size and *shape* takes over. Under the state's lock, except where noted.
 */
#pragma once

#include "state/context.h"

/* Without the lock: something outside may know of one from now on, so none is reused. */
void handles_stop_reuse(void);

/* With a null context, whether that is so for any. */
bool handles_may_be_reused(const struct context *context);

bool handles_have_room(struct context *context, enum backing_id backing, uint64_t size);

/* Releases the overdue ones, in a free of that size which would wait on the bare driver. */
void handles_shed_unlocking(struct context *context, enum backing_id backing, uint64_t size);

/* Makes a slab for a record that has left the table. Null if the driver is to free it after all. */
struct slab *handles_keep(struct context *context, enum backing_id backing, struct record *record);

/* Both end the slab. Its handle is for a new record, or left for the driver to free. */
uint64_t handles_take(struct pool *pool, struct slab *slab);
void handles_discard(struct pool *pool, struct slab *slab);

/* Whether that handle is cached. It looks at each, so it is for calls that are about to fail. */
bool handles_include(enum backing_id backing, uint64_t handle);
