/*
 * Large copies between pageable and device memory, made through a ring of pinned memory by several
 * threads. If anything goes wrong, the program's own call makes the whole copy after all. So every
 * error that the program sees is the driver's.
 */
#pragma once

#include "copy/ends.h"
#include "copy/pace.h"
#include "state/context.h"

/*
 * For a call of at least PACE_LEAST_COPY bytes that begins (to, from, size), and if it is async has
 * its stream next. Returns how many bytes from the start it has copied. Without the lock.
 */
uint64_t staging_copy(const struct call *call, enum direction direction, bool is_async);

/* For the decay thread: gives the context's ring back, if that holds nobody up. */
void staging_sweep_unlocking(struct context *context);
