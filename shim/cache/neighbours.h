/*
 * Other processes on the same device. The driver tells only how much memory is in use, so theirs is
 * what our records and our contexts' own needs leave unexplained. Call without the state's lock.
 */
#pragma once

#include "state/context.h"

/* Who holds a device's memory. */
struct survey {
    struct device *device; /* null if it could not be asked; the rest is then zero */
    bool is_steady;        /* none of our own memory came or went meanwhile */
    uint64_t free;         /* by the driver's count */
    uint64_t allowed;      /* what CUPOOL_LIMIT leaves */
    uint64_t spare, holes; /* ours: cached or parked, and what compaction could give back */
    uint64_t not_live;     /* all that the process had reserved beyond its blocks at that moment */
    uint64_t foreign;      /* zero unless it is more than our own code could account for */
    bool is_wanted;        /* another process probably has a context there, or could not make one */
};

/* Of the current context's device, if that is `wanted`, or, for null, the only one in use. */
struct survey neighbours_survey(const struct device *wanted);

/* The same for a context that is in use; call it with the lock. */
struct survey neighbours_survey_unlocking(struct context *asked);

/* Makes a call that loads or unloads code, and notes how much memory that took as our own. */
CUresult neighbours_measure(CUresult (*make)(const struct call *call), const struct call *call);
