/* What the report calls a holder: a path from its kind of memory, through scopes, to its site. */
#pragma once

#include "report/holders.h"

enum { LONGEST_NAME = 300, LONGEST_LINE = 2000 };

enum step_type { STEP_KIND, STEP_SCOPE, STEP_CODE, STEP_CALL, STEP_SIZE };

/* Printable, and no longer than that many bytes; for free(). */
char *name_within(const char *bytes, size_t longest);

static inline char *name_shown(const char *bytes)
{
    return name_within(bytes, LONGEST_NAME);
}

/* "device memory on GPU 0", "pinned memory"; for free(). */
char *name_of_memory(enum kind kind, int device);

/* "load(int) at model.cu:41". It lasts. */
const char *name_of_frame(const json_t *frame);

/* Calls `take` for each step, outermost first. A name is good during the call. */
void name_steps(const json_t *about, const struct holder *holder,
                void (*take)(enum step_type type, const char *name, void *argument),
                void *argument);
