/*
 * Texts, messages and exit statuses. The command is short-lived, so a text or a JSON value lasts
 * until the exit unless it is large, and running out of memory ends it.
 */
#pragma once

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* The last three are timeout's. */
enum status {
    STATUS_PASSED = 0,
    STATUS_WORSE = 1,
    STATUS_COMMAND_FAILED = 2,
    STATUS_ERROR = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127
};

PRINTF(1) void complain(const char *pattern, ...);
PRINTF(1) _Noreturn void die(const char *pattern, ...);

__attribute__((returns_nonnull)) void *allocate(size_t size);
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t count, size_t size);
__attribute__((returns_nonnull)) PRINTF(1) char *text(const char *pattern, ...);
__attribute__((returns_nonnull)) char *text_from(const char *pattern, va_list arguments);

/* In a function that takes what printf() takes: the text that its caller means. */
#define TEXT_OF_ARGUMENTS(pattern)                                                                 \
    ({                                                                                             \
        va_list arguments;                                                                         \
        va_start(arguments, pattern);                                                              \
        char *made = text_from(pattern, arguments);                                                \
        va_end(arguments);                                                                         \
        made;                                                                                      \
    })

/* A text that is written piece by piece. */
struct draft {
    FILE *file;
    char *bytes;
    size_t size;
};

FILE *draft_open(struct draft *draft);
__attribute__((returns_nonnull)) char *draft_close(struct draft *draft);

/* Frees a draft's text and returns a copy. Kept in numbers, the drafts would take 8 KiB each. */
char *text_to_keep(char *drafted);

/* "512 B", "1.50 MiB". */
const char *text_of_size(uint64_t bytes);

/* "12.5 us", "3.0 ms", "1.25 s". */
const char *text_of_time(uint64_t ns);

/* "1 block", "2 blocks". */
const char *text_of_count(uint64_t count, const char *noun);

/* "580.95.05 (CUDA 13.0)", from libcuda's real path and cuDriverGetVersion(). */
const char *text_of_driver(const char *libcuda, uint64_t version);

/* With a '?' for each control character, and for each byte beyond ASCII if it is not UTF-8. */
char *text_printable(const char *bytes);

enum { TEXT_LONGEST_NAME = 300 };

/* Printable, and no longer than that many bytes. */
char *text_within(const char *bytes, size_t longest);
#define text_of_name(bytes) text_within(bytes, TEXT_LONGEST_NAME)

/* Each of the special characters is printed by `escape`, a pattern such as "&#%d;". */
char *text_escaped(const char *plain, const char *specials, const char *escape);

/* Goes on from that column, starts no word left of `indent`, and ends the last line. */
void text_print_wrapped(FILE *to, int column, int indent, const char *words);

enum colour { COLOUR_RED = 31, COLOUR_GREEN = 32, COLOUR_YELLOW = 33 };

/* In colour only for a terminal, and not with NO_COLOR. */
const char *text_in(enum colour colour, const char *plain, FILE *to);
