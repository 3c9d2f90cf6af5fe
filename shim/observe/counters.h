/* What cupool counts, and its JSON form. Whoever owns a `struct counters` does the locking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum kind {
    KIND_DEVICE,
    KIND_ASYNC,
    KIND_PINNED,
    KIND_MANAGED,
    KIND_REGISTERED,
    KIND_MAPPED,
    KIND_ARRAY,
    KIND_ADOPTED, /* it may lie inside another record, so the totals leave it out */
    KINDS
};

extern const char *const kind_names[KINDS];

static inline bool kind_has_handles(enum kind kind)
{
    return kind == KIND_MAPPED || kind == KIND_ARRAY;
}

/* Handles, addresses and adopted addresses are different name spaces; KINDS is the second. */
static inline enum kind kind_space(enum kind kind)
{
    return kind_has_handles(kind) || kind == KIND_ADOPTED ? kind : KINDS;
}

/* Whether the call that frees the second kind takes the first too. */
static inline bool kind_is_freed_as(enum kind kind, enum kind meant)
{
    return kind == meant || (kind == KIND_MANAGED && meant == KIND_DEVICE);
}

/* Whether the host can watch such memory change, with no call. */
static inline bool kind_is_visible(enum kind kind)
{
    return kind == KIND_PINNED || kind == KIND_REGISTERED;
}

static inline bool kind_is_on_contexts_device(enum kind kind)
{
    return kind == KIND_DEVICE || kind == KIND_ASYNC || kind == KIND_ARRAY;
}

/* Why a free waited. docs/how-it-works.md explains each. */
enum wait_reason {
    WAIT_MODE,
    WAIT_OLD_DRIVER,
    WAIT_HOST_MEMORY,
    WAIT_MANAGED,
    WAIT_SHARED,
    WAIT_CALLBACK,
    WAIT_GRAPH,
    WAIT_LAST_BLOCK,
    WAIT_CAPTURE,
    WAIT_TRIM,
    WAIT_FILL,
    WAIT_FAULT,
    WAIT_EXITING,
    WAIT_THREADS,
    WAIT_STREAMS,
    WAIT_UNWATCHED,
    WAIT_REASONS,
    WAIT_NONE = WAIT_REASONS
};

extern const char *const reason_names[WAIT_REASONS];

struct usage {
    uint64_t allocs, live_blocks, live_bytes, peak_live_bytes;
};

struct counters {
    struct usage total, kinds[KINDS];
    uint64_t driver_allocs, driver_frees, pool_hits, compactions;
    uint64_t reserved_bytes, peak_reserved_bytes, cached_bytes, parked_bytes;
    uint64_t fences, quiet_frees, parks, waits[WAIT_REASONS];
    uint64_t stale_records, bad_frees, wrong_sizes;
    uint64_t failed_allocs; /* that returned out of memory to the program */
    uint64_t sleeps, wakes;
    uint64_t sleeping_bytes, spilled_bytes, peak_spilled_bytes; /* of those that are reserved */
};

/* Copies that went through cupool's ring. No trace has them, so they are not among the counters. */
struct staged {
    uint64_t copies, bytes;
};

static inline void usage_enter(struct usage *usage, uint64_t size, bool is_new)
{
    usage->allocs += is_new;
    usage->live_blocks++;
    usage->live_bytes += size;
    if (usage->live_bytes > usage->peak_live_bytes)
        usage->peak_live_bytes = usage->live_bytes;
}

static inline void usage_leave(struct usage *usage, uint64_t size)
{
    usage->live_blocks--;
    usage->live_bytes -= size;
}

/* A block that is not new is coming back after a refused free. */
static inline void counters_enter(struct counters *counters, enum kind kind, uint64_t size,
                                  bool is_new)
{
    if (kind != KIND_ADOPTED)
        usage_enter(&counters->total, size, is_new);
    usage_enter(&counters->kinds[kind], size, is_new);
}

static inline void counters_leave(struct counters *counters, enum kind kind, uint64_t size)
{
    if (kind != KIND_ADOPTED)
        usage_leave(&counters->total, size);
    usage_leave(&counters->kinds[kind], size);
}

/* `bytes` wraps around to subtract. */
static inline void counters_reserve(struct counters *counters, uint64_t bytes)
{
    counters->reserved_bytes += bytes;
    if (counters->reserved_bytes > counters->peak_reserved_bytes)
        counters->peak_reserved_bytes = counters->reserved_bytes;
}

static inline void counters_set_away(struct counters *counters, uint64_t sleeping, uint64_t spilled)
{
    counters->sleeping_bytes = sleeping;
    counters->spilled_bytes = spilled;
    if (spilled > counters->peak_spilled_bytes)
        counters->peak_spilled_bytes = spilled;
}

struct account;
struct json;
struct times;

#define SCOPE_COUNTS uint64_t count, allocs, peak_live_bytes, peak_growth_bytes, left_bytes

struct scope_counts {
    SCOPE_COUNTS;
};

struct scope {
    struct scope *next;
    struct account *account; /* for the totals by call site */
    unsigned open;           /* begins that have had no end */
    union {
        struct scope_counts figures;
        struct {
            SCOPE_COUNTS;
        };
    };
    char name[]; /* UTF-8 */
};

/* These add members to the open object: all but "scopes", and one member of that. */
void counters_emit(struct json *json, const struct counters *counters);
void counters_emit_scope(struct json *json, const char *name, const struct scope_counts *scope);

/* A text for free(), or null if host memory has run out. */
char *counters_format(const struct counters *counters, const struct scope *scopes);
char *counters_format_run(const struct counters *counters, const struct scope *scopes,
                          struct staged staged, const struct times *times); /* which may be null */

/* Replaces the file's contents, or logs why it could not. The text may be that null. */
void counters_write(const char *text, const char *path);
