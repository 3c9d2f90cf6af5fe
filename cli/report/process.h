/* All that the report says of one trace. Times here count from the process's own start. */
#pragma once

#include "report/callers.h"
#include "report/growth.h"
#include "report/scopes.h"
#include "report/series.h"
#include "spending/spending.h"

enum { SIZE_BINS = 65, MOST_FAILURES = 20, CELLS = 200 };

/* What adds up over processes. */
struct totals {
    uint64_t allocs, frees, driver_allocs, failures;
    uint64_t sleeps, wakes, wake_ns;
    uint64_t peak_sleeping, peak_spilled; /* of a job: the sums of its processes' peaks */
    uint64_t outcomes[OUTCOMES];
    uint64_t waits[WAIT_REASONS], wait_ns[WAIT_REASONS];
    struct times times;
    struct size_bin {
        uint64_t allocs, bytes;
    } sizes[SIZE_BINS]; /* bin n is above 2^(n-1) bytes, and up to 2^n */
};

struct peaks {
    uint64_t live, live_time, reserved;
};

struct slab_map {
    struct slab_use slab;
    char cells[CELLS + 1]; /* equal parts: from '0', free, to '9', all live */
};

/* What a process held at one point of its run. */
struct moment {
    uint64_t time;
    struct level level;
    struct holders holders;
    uint64_t slabs, empty_slabs, slab_bytes, slab_live_bytes;
    LIST(struct slab_map) maps; /* of the largest slabs, largest first */
};

struct failure {
    uint64_t time;
    struct holder request;
    struct device_tally device; /* the one that was asked, as it was then */
};

struct process {
    const char *path, *name;
    struct trace *trace;
    json_t *about;            /* the trace's, complete */
    uint64_t start, duration; /* the first counts from the job's start */
    bool has_sites, has_exited;

    struct totals totals;
    struct usage kinds[KINDS];
    struct peaks peaks;
    struct series series;
    struct origins origins; /* ranked */
    struct callers *callers;
    struct scopes scopes;
    struct growths growths;

    struct moment peak, last_failure;
    struct moment end;             /* its holders: what was never freed, or was live at the cut */
    struct holders kept[KEEPERS];  /* the same, by whose they are */
    LIST(struct failure) failures; /* the first and the last ones, MOST_FAILURES in all */
};

/* Reads its `path` twice: to find the moments that matter, then to see what was held at them. */
void process_read(struct process *process, size_t buckets);

struct spending totals_spending(const struct totals *totals);

/* A process's time as the job's. */
static inline uint64_t process_time(const struct process *process, uint64_t time)
{
    return capped_sum(process->start, time);
}

static inline void peaks_take(struct peaks *peaks, uint64_t time, struct level level)
{
    if (level.live > peaks->live) {
        peaks->live = level.live;
        peaks->live_time = time;
    }
    if (level.reserved > peaks->reserved)
        peaks->reserved = level.reserved;
}
