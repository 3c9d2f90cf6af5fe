/* What holds a program back under cupool, and what would help. */
#pragma once

#include "spending/spending.h"

struct advice {
    const char *cause; /* a word for scripts */
    const char *text;
};

/* The time must be known. */
struct advice advice_on(const struct spending *spending);

/* What to change, for each reason that a free waits. */
extern const char *const advice_on_waits[WAIT_REASONS];
