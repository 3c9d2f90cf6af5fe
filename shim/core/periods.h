/*
 * Counters over three kinds of time: the whole life, since the last reset, and inside named scopes.
 * Whoever counts keeps just one set of peaks; whenever one of these times begins or ends, that set
 * is added to all of them and started afresh. The owner does the locking.
 */
#pragma once

#include "observe/counters.h"
#include "pool/list.h"

struct peaks {
    uint64_t live, reserved, kinds[KINDS];
};

struct periods {
    struct counters *recent;
    struct link visits; /* newest first */
    struct peaks for_life, since_reset;
    struct scope *first_scope, *last_scope;
    void *scopes_by_name;
};

#define PERIODS_OF(self, counters)                                                                 \
    {                                                                                              \
        counters, .visits = { &(self).visits, &(self).visits }                                     \
    }

void periods_end(struct periods *periods);

/* The counters, with one of the two sets of peaks. */
struct counters periods_counters(struct periods *periods, const struct peaks *peaks);
void periods_reset_peaks(struct periods *periods);

/* False if host memory has run out. */
bool periods_begin_scope(struct periods *periods, const char *name);

/* False if none of that name is open. */
bool periods_end_scope(struct periods *periods, const char *name);

/* Calls `visit` once for each begin that has had no end, the oldest first. */
void periods_each_open_scope(struct periods *periods,
                             void (*visit)(struct scope *scope, void *argument), void *argument);

/* Null if it has never begun. */
const struct scope *periods_find_scope(struct periods *periods, const char *name);

/* The first to have begun, which leads to the others. */
const struct scope *periods_scopes(struct periods *periods);
