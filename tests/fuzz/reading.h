/* Reads a trace or a log to its end, and checks what trace/trace.h promises of its events. */
#pragma once

#include "trace/trace.h"

struct reading {
    const char *path; /* of a file with the bytes, until the next reading */
    bool is_refused;
    struct event *events; /* those before a refusal too */
    size_t count;
    uint64_t live_bytes, peak_live_bytes; /* without adopted memory */
};

struct reading reading_of(const void *bytes, size_t size);

/* Whether the events of `part` are the first of `whole`, in type and size. */
bool reading_starts(const struct reading *part, const struct reading *whole);

/* Whether both have the same events, in time, thread, stream and address too. */
bool reading_equals(const struct reading *first, const struct reading *second);
