/* What to change, for each reason that a free waits and each cause of a failed allocation. */
#pragma once

#include "report/process.h"

enum cause {
    CAUSE_TOO_LARGE,
    CAUSE_FULL,
    CAUSE_FRAGMENTED,
    CAUSE_INJECTED,
    CAUSE_ELSEWHERE,
    CAUSE_UNKNOWN,
    CAUSES
};

extern const struct cause_words {
    const char *name, *advice;
} cause_words[CAUSES];

extern const char *const wait_advice[WAIT_REASONS];

/* The likeliest, by what the process itself held. */
enum cause cause_of(const struct process *process, const struct failure *failure);
