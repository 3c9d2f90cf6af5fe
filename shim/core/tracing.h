/*
 * What CUPOOL_TRACE is told. Under the books' lock, so that the trace has the table's order, except
 * where noted. A hot path asks tracing_is_on() first; the others need not.
 */
#pragma once

#include "core/table.h"
#include "observe/recorder.h"

struct point;
struct site;
struct store;

static inline bool tracing_is_on(void)
{
    return __builtin_expect(recorder_is_on, false);
}

/* These without the lock. */
void tracing_start(void);
void tracing_failure(enum kind kind, uint64_t size, int device);
void tracing_set_site(const struct site *site); /* of this thread's next allocation */

/* Without the lock. On the device of the stream, or for null of the current context. */
void tracing_failure_here(enum kind kind, uint64_t size, const void *stream);

/* Without the lock. False too in a child that ran no fork handlers, as after _Fork(). */
bool tracing_is_ours(void);
void tracing_finish(void);

/* Once the record is in the table. `variety` is the store that may serve it, or NOT_POOLED. */
void tracing_alloc(const struct record *record, int variety, const void *stream, unsigned flags);
void tracing_free(const struct record *record, enum trace_how how, const void *stream);

/* The store has nothing that fits, and is about to grow. The stream is the C API's, or null. */
void tracing_miss(const struct store *store, uint64_t size, const void *ordered_on);

/* How this thread's free of a pooled block has ended. */
void tracing_order(enum trace_outcome outcome);
void tracing_park(uint64_t lane, struct point *points);
void tracing_wait(enum wait_reason reason);

/* Work that the trace can later be told is done. */
struct milestone {
    uint64_t key, frees; /* a stream or a lane, and how many frees the trace had then */
    bool is_lane;
};

/* The stream's work so far; a null stream stands for all. */
struct milestone tracing_milestone(const void *stream);
void tracing_done(struct milestone milestone);

void tracing_slab(const struct span *slab);
void tracing_scope(const char *name, bool begins);
void tracing_device(int ordinal, uint64_t total, const char *name);

/* For TRACE_CONTEXT_END, TRACE_QUIET and TRACE_TRIM. */
void tracing_mark(enum trace_tag tag, uint64_t field);
