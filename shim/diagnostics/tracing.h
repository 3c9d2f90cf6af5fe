/*
 * What CUPOOL_TRACE is told. Under the state's lock, so that the trace has the table's order,
 * except where noted. A hot path asks tracing_is_on() first; the others need not.
 */
#pragma once

#include "observe/peaks.h"
#include "observe/recorder.h"
#include "state/context.h"

struct site;

static inline bool tracing_is_on(void)
{
    return __builtin_expect(recorder_flags.is_on, false);
}

/* These four without the lock. */
void tracing_start(struct peaks *peaks);
void tracing_finish(void);
void tracing_failure(enum kind kind, uint64_t size, const struct device *device);
void tracing_set_site(const struct site *site); /* of this thread's next allocation */

/* Once the record is in the table. `backing` is the pool that was asked for it, or NOT_POOLED. */
void tracing_alloc(const struct record *record, enum backing_id backing, const void *stream,
                   unsigned flags);
void tracing_free(const struct record *record, enum trace_how how, const void *stream);

/* The pool has nothing that fits, and is about to grow. The stream is the C API's, or null. */
void tracing_miss(const struct pool *pool, uint64_t size, const void *ordered_on);

/* For FACT_KEPT and the three after it. */
void tracing_shape(enum trace_fact fact, const struct pool *pool, uint64_t size, uint64_t shape);

/* Work that the trace can later be told is done. */
struct milestone {
    uint64_t key, frees; /* a stream or a parked queue, and how many frees the trace had then */
    bool is_queue;
};

/* The stream's work so far; a null stream stands for all. */
struct milestone tracing_milestone(const void *stream);
void tracing_done(struct milestone milestone);

/* How this thread's free of a pooled block has ended. */
void tracing_outcome(enum trace_outcome outcome);
void tracing_wait(enum wait_reason reason);
struct milestone tracing_park(uint64_t queue);

void tracing_slab(const struct span *slab);
void tracing_scope(const char *name, bool begins);
void tracing_device(const struct device *device, const char *name);
void tracing_fact(enum trace_fact fact, uint64_t first, uint64_t second, uint64_t third);

/* For TRACE_CONTEXT_END, TRACE_IDLE and TRACE_TRIM. */
void tracing_mark(enum trace_tag tag, uint64_t field);

/* The state's have changed. */
void tracing_abilities(void);

/* The pools' clock while the trace is on. It moves only with records, so a replay has it too. */
uint64_t tracing_clock(void);

/* How the trace names a device. */
static inline uint64_t tracing_number_of(const struct device *device)
{
    return device ? (uint64_t)device->ordinal + 1 : 0;
}
