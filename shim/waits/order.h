/* Carries out decision.h for a free that names no stream: the fence, or the wait. */
#pragma once

#include "state/context.h"

/*
 * Makes a block of the context safe to reuse, and leaves the host unable to tell that from a real
 * free. The block's record has left the table. If it waits, `reason` says why, and the caller
 * counts that; if not, it is WAIT_NONE.
 */
CUresult order_before_reuse_unlocking(struct context *context, enum kind kind,
                                      enum wait_reason *reason);

/* The program's own cuCtxSynchronize, which spares later frees their wait. Without the lock. */
CUresult order_synchronize(const struct call *call, CUcontext named);

/* With the lock, once the free has ended. The other outcomes are counted already. */
void order_count_wait(enum wait_reason reason);
