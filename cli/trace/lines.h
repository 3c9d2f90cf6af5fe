/* The lines of a text in UTF-8 or UTF-16, with any kind of line end. What is no text is refused. */
#pragma once

#include "trace/input.h"

#include <iconv.h>

enum { LINES_LONGEST = 1 << 16 };

struct lines {
    uint64_t number; /* of the last one given, from 1 */
    bool is_open;    /* it had no line end, so it is the file's last and may be cut short */

    struct input *input;
    iconv_t decoder; /* or null */
    bool has_ended, after_return;
    char *at, *end;
    char buffer[2 * LINES_LONGEST + 1];
};

/* `lines` must be all zero. */
void lines_begin(struct lines *lines, struct input *input);
void lines_end(struct lines *lines);

/* Without its end or a byte order mark, and good until the next call. Null after the last. */
char *lines_next(struct lines *lines);

/* Ends the command with "NAME: line NUMBER: " and the fault. */
_Noreturn void lines_refuse(const struct lines *lines, const char *fault);
