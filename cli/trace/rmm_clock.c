#include "trace/rmm_clock.h"

#include <inttypes.h>

/* A thread reads the clock before it gets the log's lock. */
#define MOST_LATE (10 * SECOND)
#define DAY (24ULL * 3600 * SECOND)
#define MOST_YEARS 100

/* Negative for a step back. */
static int64_t step_to(const struct rmm_clock *clock, struct rmm_time time)
{
    int64_t step = (int64_t)time.nanoseconds - (int64_t)clock->latest.nanoseconds;
    if (time.form == RMM_TIME_IN_SECONDS)
        return step;
    int64_t period = time.form == RMM_TIME_OF_DAY ? DAY : DAY / 24;
    if (step < -period / 2)
        return step + period;
    return step > period - (int64_t)MOST_LATE ? step - period : step;
}

const char *rmm_clock_objection(const struct rmm_clock *clock, struct rmm_time time)
{
    if (!clock->has_started)
        return NULL;
    if (time.form != clock->latest.form)
        return "is not written like the times before it";
    if (step_to(clock, time) > (int64_t)(DAY * 365 * MOST_YEARS - clock->elapsed))
        return text("is more than %d years after the first", MOST_YEARS);
    return NULL;
}

static void start(struct rmm_clock *clock, struct rmm_time time, struct trace *trace, uint64_t line)
{
    *clock = (struct rmm_clock){.latest = time, .has_started = true};
    if (time.form == RMM_TIME_OF_HOUR)
        trace_warn(trace,
                   "line %" PRIu64 ": the times have lost their hours, as in a spreadsheet; they "
                   "are taken as minutes and seconds",
                   line);
    if (time.form == RMM_TIME_IN_SECONDS)
        trace_warn(trace, "line %" PRIu64 ": the times are bare numbers; they are taken as seconds",
                   line);
}

void rmm_clock_advance(struct rmm_clock *clock, struct rmm_time time, struct trace *trace,
                       uint64_t line)
{
    if (!clock->has_started)
        start(clock, time, trace, line);
    int64_t step = step_to(clock, time);
    if (step >= 0) {
        clock->elapsed += (uint64_t)step;
        clock->latest = time;
    } else if (step < -(int64_t)MOST_LATE) {
        if (!clock->has_gone_back)
            trace_warn(trace,
                       "line %" PRIu64 ": the time goes back by %.0f s, so the clock was set or "
                       "the rows were sorted or joined; they are taken in the file's order",
                       line, (double)-step / SECOND);
        clock->has_gone_back = true;
        clock->latest = time;
    }
}
