#include "diagnostics/timing.h"

#include "base/ticker.h"
#include "diagnostics/tracing.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdio.h>

struct tally {
    alignas(64) _Atomic uint64_t count;
    _Atomic uint64_t ns, bytes;
};

static struct {
    struct tally tallies[SPENT_KINDS];
    uint64_t start;
    pid_t process;
    _Atomic uint64_t next_note;
} timing;

static THREAD_LOCAL struct {
    struct ticker ticker;
    uint64_t set_apart;
} own;

void timing_start(void)
{
    state.is_timed = state.options.times || *state.options.trace;
    timing.start = clock_now();
    timing.process = getpid();
    timing.next_note = *state.options.trace ? timing.start + SECOND : UINT64_MAX;
}

uint64_t timing_now(void)
{
    return ticker_now(&own.ticker);
}

static void add(enum spent kind, uint64_t ns, uint64_t bytes)
{
    struct tally *tally = &timing.tallies[kind];
    tally->count++;
    tally->ns += ns;
    if (bytes)
        tally->bytes += bytes;
}

uint64_t timing_begin(void)
{
    own.set_apart = 0;
    return timing_now();
}

void timing_end(enum spent kind, uint64_t began, uint64_t bytes)
{
    uint64_t now = timing_now(), due = timing.next_note;
    add(kind, now - began - own.set_apart, bytes);
    if (now >= due && atomic_compare_exchange_strong(&timing.next_note, &due, now + SECOND))
        timing_trace();
}

void timing_set_apart(enum spent kind, uint64_t began)
{
    uint64_t ns = timing_now() - began;
    own.set_apart += ns;
    add(kind, ns, 0);
}

bool timing_has_seen(enum spent kind)
{
    return timing.tallies[kind].count;
}

struct times timing_so_far(void)
{
    struct times times = {.elapsed_ns = timing.start ? clock_now() - timing.start : 0};
    for (int kind = 0; kind < SPENT_KINDS; kind++) {
        const struct tally *tally = &timing.tallies[kind];
        times.calls[kind] = (struct time_spent){tally->count, tally->ns, tally->bytes};
    }
    return times;
}

static void note(const char *name, struct time_spent spent)
{
    char text[128];
    snprintf(text, sizeof text, "%s %" PRIu64 " %" PRIu64 " %" PRIu64, name, spent.count, spent.ns,
             spent.bytes);
    recorder_write_text(TRACE_NOTE, NOTE_TIME, text);
}

/* A child may have run no fork handlers, and a signal handler may exit with the lock. */
SLOW_PATH void timing_trace(void)
{
    if (!*state.options.trace || timing.process != getpid() || lock_is_mine(&state.lock))
        return;
    state_lock();
    struct times times = timing_so_far();
    note(NOTE_TIME_ELAPSED, (struct time_spent){.ns = times.elapsed_ns});
    for (int kind = 0; kind < SPENT_KINDS; kind++)
        if (times.calls[kind].count)
            note(spent_names[kind], times.calls[kind]);
    state_unlock();
}
