/*
 * Reads sizes, times and words as people type them, whatever the locale. Letter case and
 * surrounding space do not matter. A parser that fails leaves its result untouched.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VALUE_UNLIMITED UINT64_MAX

enum { VALUE_MOST_DIGITS = 40 };

/* A number of bytes, or a share of some whole. */
struct amount {
    uint64_t bytes;
    double share;
};

/* "512M", "1.5 GiB", "2gb", "25%", "none". Every unit is a power of 1024. */
bool value_parse_amount(const char *text, struct amount *amount);

/* "2" (seconds), "500ms", "1.5 min", "off". */
bool value_parse_time(const char *text, uint64_t *nanoseconds);

/* "250", or "off" for zero. */
bool value_parse_count(const char *text, uint64_t *count);

/* `choices` reads like "off/no/0 on/yes/1": a space between choices, a slash between synonyms. */
bool value_parse_choice(const char *text, const char *choices, unsigned *index);

uint64_t amount_of(struct amount amount, uint64_t whole);
