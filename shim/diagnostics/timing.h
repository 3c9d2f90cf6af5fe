/*
 * Adds up where the time goes, under CUPOOL_TIMES or CUPOOL_TRACE. Otherwise no call comes here:
 * see VISITOR_IS_TIMED in sync/hold.h. Call without the state's lock.
 */
#pragma once

#include "observe/times.h"
#include "state/state.h"

static inline bool timing_is_on(void)
{
    return __builtin_expect(state.is_timed, false);
}

/* Call once the options are read. */
void timing_start(void);

uint64_t timing_now(void);

/* Around one of the program's calls. The first returns `began`. */
uint64_t timing_begin(void);
void timing_end(enum spent kind, uint64_t began, uint64_t bytes);

/* The part of this thread's call since timing_now() gave `began` counts as another kind. */
void timing_set_apart(enum spent kind, uint64_t began);

bool timing_has_seen(enum spent kind);

/* This one may be called with the lock too. */
struct times timing_so_far(void);

/* Tells the trace of the totals. That also happens once a second, for a run that is cut short. */
void timing_trace(void);
