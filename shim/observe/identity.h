/* Which process this is, for reports, traces and published counters. */
#pragma once

#include <limits.h>
#include <stddef.h>

struct identity {
    char *command; /* words, each with its null; null if host memory ran out */
    size_t command_size;
    char host[HOST_NAME_MAX + 1], rank[16], ranks[16]; /* the last is empty if unknown */
};

/* Taken at the first call, as a program may overwrite its arguments. Make that one at the start. */
const struct identity *identity_get(void);

/* The first word of the command for null, else the next; null after the last. */
const char *identity_word_after(const char *word);
