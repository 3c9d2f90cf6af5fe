/* Where the time of one or more processes went, and the counts that explain it. */
#pragma once

#include "common/tree.h"
#include "observe/counters.h"
#include "observe/times.h"

/* All zero is an empty sum. */
struct spending {
    struct times times;
    uint64_t allocs, driver_allocs, waits[WAIT_REASONS];
};

/* From the library's member "time", which may be null, and from statistics. */
struct times spending_read_times(const json_t *time);
struct spending spending_read(const json_t *time, const json_t *statistics);

void spending_add_times(struct times *sum, const struct times *more);
void spending_add(struct spending *sum, const struct spending *more);

/* From a sum to a mean. */
void spending_divide(struct spending *sum, unsigned runs);

/* Not for a process that was killed, an earlier library, or a log of another allocator. */
static inline bool spending_is_known(const struct spending *spending)
{
    return spending->times.elapsed_ns;
}

/* As a percentage of the elapsed time. Threads' calls overlap, so it can be above 100. */
static inline double spending_share(const struct spending *spending, uint64_t ns)
{
    return 100 * (double)ns / (double)spending->times.elapsed_ns;
}
