#include "top/reading.h"

#include "base/clock.h"
#include "common/list.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TRIES = 10, STALE_SECONDS = 5 };

/* Earlier versions had fewer counters, and the first two no devices; the rest is as it is today. */
enum { OLD_KINDS = 8, OLD_WAIT_REASONS = 16, FIRST_SAMPLE_WORDS = 66, FIRST_WITH_DEVICES = 3 };

static size_t sample_size(uint32_t version)
{
    if (version == BOARD_VERSION)
        return sizeof(struct board_sample);
    return (FIRST_SAMPLE_WORDS + version - 1) * sizeof(uint64_t) +
           (version >= FIRST_WITH_DEVICES ? sizeof(struct board_devices) : 0);
}

static size_t board_size(uint32_t version)
{
    return offsetof(struct board, samples) + BOARD_SAMPLES * sample_size(version) +
           sizeof(struct board_identity);
}

/* Returns the bytes that follow. */
static const char *unpack(const char *from, void *to, size_t size)
{
    memcpy(to, from, size);
    return from + size;
}

static const char *unpack_old_sample(const char *from, uint32_t version, struct board_sample *to)
{
#define NEXT(member) (from = unpack(from, &to->member, sizeof to->member))
    *to = (struct board_sample){0};
    NEXT(time);
    NEXT(counters.total);
    for (int kind = 0; kind < OLD_KINDS; kind++)
        NEXT(counters.kinds[kind]);
    NEXT(counters.driver_allocs);
    NEXT(counters.driver_frees);
    NEXT(counters.pool_hits);
    if (version >= 2)
        NEXT(counters.compactions);
    NEXT(counters.reserved_bytes);
    NEXT(counters.peak_reserved_bytes);
    NEXT(counters.cached_bytes);
    NEXT(counters.parked_bytes);
    NEXT(counters.fences);
    NEXT(counters.quiet_frees);
    NEXT(counters.parks);
    for (int reason = 0; reason < OLD_WAIT_REASONS; reason++)
        NEXT(counters.waits[reason]);
    NEXT(counters.stale_records);
    NEXT(counters.bad_frees);
    NEXT(counters.wrong_sizes);
    if (version >= FIRST_WITH_DEVICES) {
        NEXT(counters.failed_allocs);
        NEXT(devices);
    }
    return from;
#undef NEXT
}

/* The board holds the bytes of an older, and smaller, one. */
static void bring_up_to_date(struct board *board, uint32_t version)
{
    char old[sizeof *board];
    memcpy(old, board, board_size(version));
    const char *from = old + offsetof(struct board, samples);
    for (int i = 0; i < BOARD_SAMPLES; i++)
        from = unpack_old_sample(from, version, &board->samples[i]);
    unpack(from, &board->identity, sizeof board->identity);
}

static bool read_at(int file, void *to, size_t size, size_t offset)
{
    bool is_whole = pread(file, to, size, (off_t)offset) == (ssize_t)size;
    atomic_thread_fence(memory_order_acquire);
    return is_whole;
}

/* Gives the count, or zero. Only the sample after the newest can have been read half written. */
static uint64_t read_samples(int file, struct board *board, size_t size)
{
    for (int try = 0; try < TRIES; try++) {
        uint64_t before, after;
        if (read_at(file, &before, sizeof before, offsetof(struct board, count)) &&
            read_at(file, board, size, 0) &&
            read_at(file, &after, sizeof after, offsetof(struct board, count)) && before == after)
            return before;
    }
    return 0;
}

static uint64_t calls_of(const struct counters *counters, enum rate rate)
{
    uint64_t waits = 0;
    for (int reason = 0; reason < WAIT_REASONS; reason++)
        waits += counters->waits[reason];
    const uint64_t calls[RATES] = {
        [RATE_ALLOCS] = counters->total.allocs,
        [RATE_FREES] = counters->total.allocs - counters->total.live_blocks,
        [RATE_WAITS] = waits,
        [RATE_DRIVER_ALLOCS] = counters->driver_allocs,
    };
    return calls[rate];
}

static double seconds_between(uint64_t earlier, uint64_t later)
{
    return later > earlier ? (double)(later - earlier) / SECOND : 0;
}

static void take_samples(struct process *process, const struct board *board, uint64_t count,
                         char state)
{
    uint64_t first = count > BOARD_SAMPLES_A_SECOND ? count - 1 - BOARD_SAMPLES_A_SECOND : 0;
    const struct board_sample *old = &board->samples[first % BOARD_SAMPLES];
    const struct board_sample *new = &board->samples[(count - 1) % BOARD_SAMPLES];
    bool is_stopped = state == 'T' || state == 't';
    process->counters = new->counters;
    process->devices = new->devices;
    process->age = seconds_between(new->time, clock_now());
    process->is_running = !is_stopped && process->age < STALE_SECONDS;
    process->state = process->is_running ? "running" : "stale";
    if (is_stopped)
        process->state = "stopped";

    double seconds = seconds_between(old->time, new->time);
    for (enum rate rate = 0; rate < RATES && process->is_running && seconds > 0; rate++) {
        uint64_t before = calls_of(&old->counters, rate), after = calls_of(&new->counters, rate);
        process->rates[rate] = after > before ? (double)(after - before) / seconds : 0;
    }
}

/* No true figure is this large, and JSON readers take none that is. */
static bool is_plausible(const struct board_sample *sample)
{
    const struct counters *counters = &sample->counters;
    uint64_t numbers[sizeof *counters / sizeof(uint64_t)], bits = 0;
    memcpy(numbers, counters, sizeof numbers);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        bits |= numbers[i];
    for (int kind = 0; kind < KINDS; kind++)
        bits |= counters->kinds[kind].allocs - counters->kinds[kind].live_blocks;
    if (sample->devices.count > BOARD_DEVICES)
        return false;
    uint64_t next = 0;
    FOR_EACH (device, sample->devices) {
        if (device->ordinal < next || device->ordinal >= BOARD_DEVICES)
            return false;
        next = device->ordinal + 1;
        bits |= device->total | device->limit | device->reserved | device->cached | device->parked;
    }
    return (bits | calls_of(counters, RATE_FREES)) <= INT64_MAX;
}

/* False if it is damaged. */
static bool read_body(int file, uint32_t version, struct process *process, char state)
{
    struct board board;
    const struct board_identity *who = &board.identity;
    uint64_t count = read_samples(file, &board, board_size(version));
    if (!count)
        return false;
    if (version < BOARD_VERSION)
        bring_up_to_date(&board, version);
    if (who->command_size > sizeof who->command || !memchr(who->rank, 0, sizeof who->rank) ||
        !is_plausible(&board.samples[(count - 1) % BOARD_SAMPLES]))
        return false;
    take_samples(process, &board, count, state);
    process->is_old = version < FIRST_WITH_DEVICES;
    process->rank = strtoul(who->rank, NULL, 10);
    process->has_rank = process->rank || *who->ranks;
    process->command_size = who->command_size;
    memcpy(process->command, who->command, who->command_size);
    return true;
}

bool reading_take(int file, struct task task, struct process *process)
{
    _Static_assert((int)BOARD_VERSION == FIRST_WITH_DEVICES + 1,
                   "keep the layout that this replaces");
    struct board_head head;
    struct stat status;
    if (!read_at(file, &head, sizeof head, 0) ||
        memcmp(head.magic, BOARD_MAGIC, sizeof head.magic) != 0 || head.pid != task.inner_pid ||
        fstat(file, &status))
        return false;
    process->fault = NULL;
    if (!head.version || head.version > BOARD_VERSION)
        process->fault = "its library is of another version; use the command that came with it";
    else if ((size_t)status.st_size != board_size(head.version) ||
             !read_body(file, head.version, process, task.state))
        process->fault = "its counters are damaged";
    return true;
}
