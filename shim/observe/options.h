/* The CUPOOL_* settings. One table drives their parsing, their messages and docs/options.md. */
#pragma once

#include "observe/values.h"

#include <limits.h>
#include <stddef.h>

enum free_mode { FREE_AUTO, FREE_WAIT, FREE_DEFER, FREE_NO_PAGEABLE };
enum fill { FILL_OFF, FILL_ZERO, FILL_POISON };

enum { OPTION_MOST_THREADS = 64 };

struct options {
    unsigned disable, pool, split, compact, sites;
    unsigned free_mode, fill, log_level;
    unsigned publish, nvtx, times, fast_pin;
    uint64_t copy_threads; /* VALUE_UNLIMITED for auto */
    struct amount max_cached, max_cached_pinned, limit, spill;
    uint64_t sleep; /* nanoseconds; zero for off, and VALUE_UNLIMITED for manual */
    uint64_t decay, patience, wake_timeout;  /* nanoseconds, or VALUE_UNLIMITED */
    uint64_t guard, fail_at;                 /* zero for off */
    char stats[PATH_MAX], reports[PATH_MAX]; /* absolute and expanded, or empty */
    char trace[PATH_MAX];
};

static inline bool options_spill(const struct options *options)
{
    return options->spill.bytes || options->spill.share > 0;
}

enum option_type {
    OPTION_CHOICE,
    OPTION_SIZE,
    OPTION_POSITIVE_SIZE,
    OPTION_ALLOWANCE,
    OPTION_TIME,
    OPTION_SLEEP,
    OPTION_GUARD,
    OPTION_COUNT,
    OPTION_THREADS,
    OPTION_FILE
};

struct option_spec {
    const char *name;
    enum option_type type;
    size_t offset;
    const char *choices; /* as value_parse_choice() takes them */
    const char *default_text, *examples, *help;
};

/* Ends with an entry that has no name. */
extern const struct option_spec option_specs[];

/* Reads a list like `environ`. A bad value or a near-miss name is logged; the default applies. */
void options_read(struct options *options, char *const *environment);

/* Sets the option's member of `options`, or returns what is wrong with the text. */
const char *option_parse(const struct option_spec *spec, const char *text, struct options *options,
                         char *const *environment);

/* One switch alone and in silence, for a process that may never use CUDA. */
bool options_say(char *const *environment, const char *name);
