/*
 * Releasing a slab waits for all of its context's work and holds up other threads' launches. If a
 * kernel is spinning on something that a later launch will do, that is a deadlock. The gate makes
 * a time in which it cannot happen: the context is idle, and new work is held back.
 *
 * Call these without the books' lock.
 */
#pragma once

#include "core/context.h"

/* Forwards a call that submits work, once the gate is open. */
CUresult gate_pass(const struct call *call);

/* How many such calls have returned. */
uint64_t gate_submitted(void);

/*
 * Polls for up to `patience` nanoseconds for the context to be idle with no capture open. On
 * success the gate is closed, and captures are held off, until gate_open().
 */
bool gate_close_when_idle(struct context *context, uint64_t patience);
void gate_open(void);
