/* The bytes of one of our traces, as records. What they mean is for records.c. */
#pragma once

#include "observe/trace_format.h"
#include "trace/input.h"

struct decoder {
    struct input *input;
    uint64_t offset; /* of the last record */

    enum trace_tag tag;
    uint64_t time, thread, fields[TRACE_MOST_FIELDS];
    char text[TRACE_LONGEST_TEXT + 1];
};

/* Reads the magic and the version. */
void decoder_begin(struct decoder *decoder, struct input *input);

/* False if no whole record is left; the input then stays where it was. */
bool decoder_next(struct decoder *decoder);

/* After that: whether anything but a half-written record and zeros follows. */
bool decoder_has_gap(struct decoder *decoder);

PRINTF(2) _Noreturn void decoder_refuse(struct decoder *decoder, const char *pattern, ...);
