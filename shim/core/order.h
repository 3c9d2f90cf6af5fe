/* Whether a free that knows no stream fences or waits. */
#pragma once

#include "core/context.h"

/*
 * Makes a block of the context safe to reuse, and leaves the host unable to tell that from a real
 * free. `reason` says why it waited, or is WAIT_NONE after a fence. The block's record has left
 * the table. Call with the books' lock; it is dropped inside.
 */
CUresult order_before_reuse(struct context *context, enum kind kind, enum wait_reason *reason);
