/* Whether a free that knows no stream fences, waits, or finds that nothing is left to order. */
#pragma once

#include "core/context.h"

/*
 * Makes a block of the context safe to reuse, and leaves the host unable to tell that from a real
 * free. `reason` says why it waited, or is WAIT_NONE if it did not. The block's record has left
 * the table. Call with the books' lock; it may be dropped inside.
 */
CUresult order_before_reuse(struct context *context, enum kind kind, enum wait_reason *reason);

/* The program's own cuCtxSynchronize, which spares later frees their wait. Without the lock. */
CUresult order_synchronize(const struct call *call, CUcontext named);

/* For a free that has waited elsewhere. With the lock. */
void order_count_wait(enum wait_reason reason);
