#include "observe/options.h"

#include "observe/filename.h"
#include "observe/log.h"

#include <string.h>
#include <sys/auxv.h>

#define SWITCH "0/off/no/false/n 1/on/yes/true/y"
#define FIELD(member) offsetof(struct options, member)

enum { LONGEST_NAME = 40, NEAR_MISS_EDITS = 2, LEAST_GUARD = 512, MOST_GUARD = 1 << 20 };
enum { LEAST_SPILL = 2 << 20 };

const struct option_spec option_specs[] = {
    {"CUPOOL_LOG", OPTION_CHOICE, FIELD(log_level), "off/none/0 warn/warning/error info/debug/on/1",
     "warn", "off, warn or info",
     "What goes to standard error. info adds whether cupool pools, why frees have begun to wait, "
     "and what is live, cached and parked when memory runs out."},
    {"CUPOOL_DISABLE", OPTION_CHOICE, FIELD(disable), SWITCH, "0", "1 or 0",
     "Behave as if cupool were absent: no pool, no records, no statistics."},
    {"CUPOOL_POOL", OPTION_CHOICE, FIELD(pool), SWITCH, "on", "on or off",
     "With off, every call goes to the driver and is only recorded."},
    {"CUPOOL_FREE", OPTION_CHOICE, FIELD(free_mode), "auto wait defer no-pageable/no_pageable",
     "auto", "auto, wait, defer or no-pageable",
     "What becomes of the wait inside a free. auto skips it where the host cannot tell. "
     "no-pageable does so on a host with HMM too, if you know that no kernel touches ordinary "
     "host memory. wait keeps it. defer drops it and only delays the block's reuse."},
    {"CUPOOL_SPLIT", OPTION_CHOICE, FIELD(split), SWITCH, "1", "1 or 0",
     "With 0, each block is a driver allocation of its own, reused only for the same size."},
    {"CUPOOL_COMPACT", OPTION_CHOICE, FIELD(compact), SWITCH, "1", "1 or 0",
     "With 0, no live block is ever moved. Each one from 2 MiB, unless from the C API, then has a "
     "slab of its own, reused only for the same number of 2 MiB pages."},
    {"CUPOOL_PATIENCE", OPTION_TIME, FIELD(patience), NULL, "60s", "5s, 600s or off",
     "How long a call that needs a compaction waits for the GPU's work to end, before it fails. "
     "With off there is no limit."},
    {"CUPOOL_MAX_CACHED", OPTION_SIZE, FIELD(max_cached), NULL, "50%", "8G, 25%, 0 or unlimited",
     "The most that a process keeps in empty slabs on each device. A share is of the device."},
    {"CUPOOL_MAX_CACHED_PINNED", OPTION_SIZE, FIELD(max_cached_pinned), NULL, "1G",
     "256M, 5%, 0 or unlimited",
     "The same for pinned host memory. A share is of the host's memory."},
    {"CUPOOL_LIMIT", OPTION_POSITIVE_SIZE, FIELD(limit), NULL, "none", "8G or 50%",
     "Make each device look this small: it reports this total, and allocations beyond it fail."},
    {"CUPOOL_DECAY", OPTION_TIME, FIELD(decay), NULL, "2s", "500ms, 10s or off",
     "How long a slab stays empty before it goes back to the driver."},
    {"CUPOOL_SLEEP", OPTION_SLEEP, FIELD(sleep), NULL, "off", "30s, manual or off",
     "After this long with no work on the GPU, move device memory to the host until a call needs "
     "it. With manual, only cupool sleep and the API do so."},
    {"CUPOOL_WAKE_TIMEOUT", OPTION_TIME, FIELD(wake_timeout), NULL, "120s", "10s, 10min or off",
     "How long a call waits for room to wake in, before it fails with out of memory. With off "
     "there is no limit."},
    {"CUPOOL_SPILL", OPTION_ALLOWANCE, FIELD(spill), NULL, "off", "16G, 25% or off",
     "Up to this much host memory stands in for device memory that does not fit. A share is of "
     "the host's memory."},
    {"CUPOOL_COPY_THREADS", OPTION_THREADS, FIELD(copy_threads), NULL, "auto", "auto, 4 or 0",
     "How many threads share a large copy from or to pageable memory, the calling one among them. "
     "auto takes up to 8 idle CPUs, once that pays. With 0, the driver makes every copy."},
    {"CUPOOL_FAST_PIN", OPTION_CHOICE, FIELD(fast_pin), SWITCH, "on", "on or off",
     "Make pinned slabs of 8 MiB and more from huge pages. With off, the driver allocates them."},
    {"CUPOOL_FILL", OPTION_CHOICE, FIELD(fill), "off/none/no zero/zeros/zeroes poison", "off",
     "off, zero or poison",
     "Fill each new block with zeros, or with the byte 0xA5. Frees then wait, unless deferred."},
    {"CUPOOL_GUARD", OPTION_GUARD, FIELD(guard), NULL, "off", "on, 4K or off",
     "Put this many guard bytes, at least 512, behind each block, and check them at its free. "
     "Every free then waits."},
    {"CUPOOL_FAIL_AT", OPTION_COUNT, FIELD(fail_at), NULL, "off", "1, 250 or off",
     "Make each process's allocation of this number fail as out of memory. The first is 1."},
    {"CUPOOL_PUBLISH", OPTION_CHOICE, FIELD(publish), SWITCH, "0", "1 or 0",
     "Show this process's counters in cupool top, to the same user only."},
    {"CUPOOL_STATS", OPTION_FILE, FIELD(stats), NULL, "", "stats-%p.json",
     "Write statistics to this file at exit."},
    {"CUPOOL_TIMES", OPTION_CHOICE, FIELD(times), SWITCH, "0", "1 or 0",
     "Add the time spent in each kind of memory call to the statistics. A trace always has it."},
    {"CUPOOL_TRACE", OPTION_FILE, FIELD(trace), NULL, "", "run-%r.trace",
     "Record every allocation, free, wait and slab in this file, for cupool report and replay."},
    {"CUPOOL_REPORTS", OPTION_FILE, FIELD(reports), NULL, "", "reports",
     "Each process that uses CUDA leaves a report in this folder, for cupool check to judge."},
    {"CUPOOL_SITES", OPTION_CHOICE, FIELD(sites), SWITCH, "0", "1 or 0",
     "Collect the call stack of each allocation and free, for those reports and the trace."},
    {"CUPOOL_NVTX", OPTION_CHOICE, FIELD(nvtx), SWITCH, "0", "1 or 0",
     "Make a scope of each NVTX range, so that an unmodified program has phases."},
    {0},
};

static bool parse_positive_size(const char *text, struct amount *result)
{
    struct amount amount;
    if (!value_parse_amount(text, &amount) || (!amount.bytes && amount.share <= 0))
        return false;
    *result = amount;
    return true;
}

/* Unlike a cap, it is nothing when it is off. */
static bool parse_allowance(const char *text, struct amount *amount)
{
    struct amount given = {0};
    if (!value_parse_choice(text, "off/none/never/no/false", &(unsigned){0}) &&
        (!value_parse_amount(text, &given) || (given.bytes && given.bytes < LEAST_SPILL)))
        return false;
    *amount = given;
    return true;
}

static bool parse_sleep(const char *text, uint64_t *time)
{
    unsigned is_manual;
    if (!value_parse_choice(text, "off/none/never/no/false manual", &is_manual))
        return value_parse_time(text, time);
    *time = is_manual ? VALUE_UNLIMITED : 0;
    return true;
}

static bool parse_guard(const char *text, uint64_t *bytes)
{
    unsigned on;
    struct amount amount;
    if (value_parse_choice(text, "none/" SWITCH, &on))
        amount = (struct amount){.bytes = on};
    else if (!value_parse_amount(text, &amount) || amount.share > 0 || amount.bytes > MOST_GUARD)
        return false;
    *bytes = amount.bytes && amount.bytes < LEAST_GUARD ? LEAST_GUARD : amount.bytes;
    return true;
}

static bool parse_threads(const char *text, uint64_t *threads)
{
    uint64_t count = VALUE_UNLIMITED;
    if (!value_parse_choice(text, "auto", &(unsigned){0}) &&
        (!value_parse_count(text, &count) || count > OPTION_MOST_THREADS))
        return false;
    *threads = count;
    return true;
}

const char *option_parse(const struct option_spec *spec, const char *text, struct options *options,
                         char *const *environment)
{
    void *field = (char *)options + spec->offset;
    switch (spec->type) {
    case OPTION_CHOICE:
        return value_parse_choice(text, spec->choices, field) ? NULL : "is not a known value";
    case OPTION_SIZE:
        if (value_parse_choice(text, "none/off/never", &(unsigned){0}))
            return "could mean no cache or no cap";
        return value_parse_amount(text, field) ? NULL : "is not a size or a share up to 100%";
    case OPTION_POSITIVE_SIZE:
        return parse_positive_size(text, field) ? NULL
                                                : "is not a size above zero or a share up to 100%";
    case OPTION_TIME:
        return value_parse_time(text, field) ? NULL : "is not a time";
    case OPTION_ALLOWANCE:
        return parse_allowance(text, field) ? NULL
                                            : "is not off, a size from 2M or a share up to 100%";
    case OPTION_SLEEP:
        return parse_sleep(text, field) ? NULL : "is not a time, manual or off";
    case OPTION_GUARD:
        return parse_guard(text, field) ? NULL : "is not on, off or a size up to 1M";
    case OPTION_COUNT:
        return value_parse_count(text, field) ? NULL : "is not a whole number";
    case OPTION_THREADS:
        return parse_threads(text, field) ? NULL : "is not auto or a whole number up to 64";
    case OPTION_FILE:
        return filename_expand(text, environment, field);
    }
    return NULL;
}

/*
 * The caller of a setuid program is not trusted. Options would let it write files, fail
 * allocations, reorder work, and read addresses and counters. These two only take cupool away.
 */
static const char *text_of(const struct option_spec *spec, char *const *environment)
{
    const char *text = environment_value(environment, spec->name);
    if (!text || !getauxval(AT_SECURE) || spec->offset == FIELD(disable) ||
        spec->offset == FIELD(pool))
        return text;
    log_line(LOG_WARN, "%s is ignored, because this program is setuid, setgid or has capabilities",
             spec->name);
    return NULL;
}

static void read_option(const struct option_spec *spec, struct options *options,
                        char *const *environment)
{
    const char *text = text_of(spec, environment);
    const char *fault = text ? option_parse(spec, text, options, environment) : NULL;
    if (text && !fault)
        return;
    option_parse(spec, spec->default_text, options, environment);
    if (fault)
        log_line(LOG_WARN, "%s=\"%.200s\" %s (try %s); using %s", spec->name, text, fault,
                 spec->examples, *spec->default_text ? spec->default_text : "no file");
}

static size_t edit_distance(const char *typed, size_t length, const char *name)
{
    size_t row[LONGEST_NAME + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *name; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            bool same = typed[i - 1] == *name || typed[i - 1] == *name - 'A' + 'a';
            size_t best = diagonal + !same;
            diagonal = row[i];
            if (row[i] + 1 < best)
                best = row[i] + 1;
            row[i] = row[i - 1] + 1 < best ? row[i - 1] + 1 : best;
        }
    }
    return row[length];
}

/*
 * Holding each variable against each option would take over a millisecond. An edit can both change
 * the first letters and shift them, and so counts twice.
 */
static bool begins_like_an_option(const char *typed, size_t length)
{
    static const char start[] = "CUPOOL";
    return length >= strlen(start) &&
           edit_distance(typed, strlen(start), start) <= (size_t)2 * NEAR_MISS_EDITS;
}

static void check_name(const char *entry)
{
    size_t length = strcspn(entry, "="), least = NEAR_MISS_EDITS + 1;
    const char *meant = NULL;
    if (length > LONGEST_NAME || !begins_like_an_option(entry, length))
        return;
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        if (strlen(spec->name) == length && !strncmp(entry, spec->name, length))
            return;
        size_t distance = edit_distance(entry, length, spec->name);
        if (distance < least) {
            least = distance;
            meant = spec->name;
        }
    }
    /* CUPOOL_LIB is two edits from CUPOOL_LOG, and is somebody's own variable. */
    if (meant && (least < NEAR_MISS_EDITS || strlen(meant) > strlen("CUPOOL_LOG")))
        log_line(LOG_WARN, "%.*s is not an option (did you mean %s?); ignoring it", (int)length,
                 entry, meant);
}

void options_read(struct options *options, char *const *environment)
{
    *options = (struct options){.log_level = LOG_WARN};
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        log_set_level(options->log_level);
        read_option(spec, options, environment);
    }
    for (; environment && *environment; environment++)
        check_name(*environment);
}

bool options_say(char *const *environment, const char *name)
{
    unsigned is_on;
    const char *text = environment_value(environment, name);
    return text && value_parse_choice(text, SWITCH, &is_on) && is_on;
}
