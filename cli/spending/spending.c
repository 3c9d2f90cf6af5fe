#include "spending/spending.h"

struct times spending_read_times(const json_t *time)
{
    struct times times = {.elapsed_ns = number_at(time, "elapsed_ns")};
    for (int kind = 0; kind < SPENT_KINDS; kind++) {
        const json_t *calls = json_object_get(json_object_get(time, "calls"), spent_names[kind]);
        times.calls[kind] = (struct time_spent){number_at(calls, "count"), number_at(calls, "ns"),
                                                number_at(calls, "bytes")};
    }
    return times;
}

struct spending spending_read(const json_t *time, const json_t *statistics)
{
    struct spending spending = {spending_read_times(time), number_at(statistics, "allocs"),
                                .driver_allocs = number_at(statistics, "driver_allocs")};
    for (int reason = 0; reason < WAIT_REASONS; reason++)
        spending.waits[reason] =
            number_at(json_object_get(statistics, "waits"), reason_names[reason]);
    return spending;
}

void spending_add_times(struct times *sum, const struct times *more)
{
    sum->elapsed_ns = capped_sum(sum->elapsed_ns, more->elapsed_ns);
    for (int kind = 0; kind < SPENT_KINDS; kind++) {
        struct time_spent *to = &sum->calls[kind];
        to->count = capped_sum(to->count, more->calls[kind].count);
        to->ns = capped_sum(to->ns, more->calls[kind].ns);
        to->bytes = capped_sum(to->bytes, more->calls[kind].bytes);
    }
}

void spending_add(struct spending *sum, const struct spending *more)
{
    spending_add_times(&sum->times, &more->times);
    sum->allocs += more->allocs;
    sum->driver_allocs += more->driver_allocs;
    for (int reason = 0; reason < WAIT_REASONS; reason++)
        sum->waits[reason] += more->waits[reason];
}

/* Upwards, so that what happened in only one run still shows. */
static void divide(uint64_t *number, unsigned runs)
{
    *number = *number / runs + (*number % runs > 0);
}

void spending_divide(struct spending *sum, unsigned runs)
{
    divide(&sum->times.elapsed_ns, runs);
    for (int kind = 0; kind < SPENT_KINDS; kind++) {
        divide(&sum->times.calls[kind].count, runs);
        divide(&sum->times.calls[kind].ns, runs);
        divide(&sum->times.calls[kind].bytes, runs);
    }
    divide(&sum->allocs, runs);
    divide(&sum->driver_allocs, runs);
    for (int reason = 0; reason < WAIT_REASONS; reason++)
        divide(&sum->waits[reason], runs);
}
