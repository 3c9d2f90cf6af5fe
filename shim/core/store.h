/*
 * A context's pools, and the back end that gives them real memory: a slab is one allocation by the
 * very call that the program made. Call with the books' lock; it may be dropped inside.
 */
#pragma once

#include "core/context.h"

/* Makes the store on first use. Null if the request has to pass through for now. */
struct store *store_get(struct context *context, unsigned variety);

/* The store that a pooled record's block came from. */
static inline struct store *store_of(const struct record *record)
{
    return record->span->context->stores[record->span->variety];
}

/* Takes a freed record's block back: behind the points, or at once if there are none. */
void store_park(const struct record *record, uint64_t lane, struct point *points);

/* Unparks the context's blocks whose work is done; with `wait`, all of them. */
void stores_collect(struct context *context, bool wait);

/* The same, without waiting, for every context. */
void stores_collect_all(void);

bool stores_are_overdue(const struct context *context);

enum trim { TRIM_OVERDUE, TRIM_DEVICE, TRIM_EVERYTHING };

/* Releases empty slabs, which waits for the context's work. Returns their bytes. */
uint64_t stores_trim(struct context *context, enum trim which);

/* The same, but only if the context is idle within `patience` nanoseconds; it never waits for it.
 */
bool stores_trim_if_idle(struct context *context, enum trim which, uint64_t patience);

/* Returns once no other thread is in the middle of releasing or unparking. */
void stores_settle(void);
