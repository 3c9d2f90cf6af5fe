/*
 * Every call that gives the GPU work passes here. They are counted, so that a free can tell that
 * nothing has been submitted since the last one. Nothing here takes a lock, but a call may wait at
 * sync/turnstile.h.
 */
#pragma once

#include "driver/driver.h"

/* Forwards such a call. Call without the state's lock. */
CUresult submissions_pass(const struct call *call);

/* The same in two halves, for a caller that has more to do in between. */
struct stripe *submissions_enter(void);
void submissions_leave(struct stripe *stripe);

/* How many such calls have returned, and how many have begun. */
uint64_t submissions_returned(void);
uint64_t submissions_begun(void);
