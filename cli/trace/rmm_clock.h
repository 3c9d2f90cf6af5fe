/* From the wall clock in an RMM log's rows to a time that starts at zero and never goes back. */
#pragma once

#include "trace/rmm_values.h"
#include "trace/trace.h"

/* All zero before the first row. */
struct rmm_clock {
    uint64_t elapsed;
    struct rmm_time latest;
    bool has_started, has_gone_back;
};

/* What keeps the clock from taking this time, or null. */
const char *rmm_clock_objection(const struct rmm_clock *clock, struct rmm_time time);

/* It warns of whatever makes the times doubtful, once for each cause. */
void rmm_clock_advance(struct rmm_clock *clock, struct rmm_time time, struct trace *trace,
                       uint64_t line);
