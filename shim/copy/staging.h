/*
 * Large copies between pageable and device memory, made through a ring of pinned memory by several
 * threads. cupool copies from the start for as long as all goes well, and leaves the rest to the
 * program's own call. So every error that the program sees is the driver's.
 */
#pragma once

#include "copy/ends.h"
#include "copy/pace.h"
#include "state/context.h"

/*
 * For a call of at least PACE_LEAST_COPY bytes that begins (to, from, size), and if it is async has
 * its stream next. Returns how many bytes from the start need no more copying. Without the lock.
 */
uint64_t staging_copy(const struct call *call, enum direction direction, bool is_async);

/* For the decay thread: gives the context's ring back, if that holds nobody up. */
void staging_sweep_unlocking(struct context *context);
