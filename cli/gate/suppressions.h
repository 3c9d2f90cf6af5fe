/* Which blocks that were never freed do not count as leaks. */
#pragma once

#include "base/tree.h"

enum { SUPPRESSIONS_LONGEST_LINE = 4096, SUPPRESSIONS_MOST = 4096 };

struct suppressions {
    json_t *patterns; /* each with the number of blocks that it has excused */
    bool counts_libraries;
    uint64_t library_blocks;
};

/* From lists of patterns and of files, which may be null. Returns what is wrong, or null. */
const char *suppressions_read(struct suppressions *suppressions, const json_t *patterns,
                              const json_t *files);

bool suppressions_excuse(struct suppressions *suppressions, const json_t *stack, uint64_t blocks);

/* Adds what was excused, and the patterns that matched nothing. */
void suppressions_add_notes(const struct suppressions *suppressions, json_t *notes);
