#include "trace/lines.h"

#include "base/files.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define DOS_END_OF_FILE '\x1a'

enum { LONGEST_SIGNATURE = 8, LONGEST_CHARACTER = 4 };

static void refuse_other_formats(struct input *input, size_t at_hand)
{
    static const struct format {
        const char *signature, *fault;
    } formats[] = {
        {"\x1f\x8b", "is compressed; pipe it through zcat"},
        {"\xfd\x37zXZ", "is compressed; pipe it through xzcat"},
        {"\x28\xb5\x2f\xfd", "is compressed; pipe it through zstdcat"},
        {"BZh", "is compressed; pipe it through bzcat"},
        {"PK\3\4", "is a ZIP archive or a workbook; unpack it, or save it as CSV"},
        {"\xd0\xcf\x11\xe0", "is a workbook; save it as CSV"},
        {0},
    };
    for (const struct format *format = formats; format->signature; format++) {
        size_t length = strlen(format->signature);
        if (at_hand >= length && !memcmp(input->at, format->signature, length))
            input_refuse(input, "%s", format->fault);
    }
}

void lines_begin(struct lines *lines, struct input *input)
{
    lines->input = input;
    lines->at = lines->end = lines->buffer;
    size_t at_hand = input_need(input, LONGEST_SIGNATURE);
    refuse_other_formats(input, at_hand);
    const char *encoding = file_encoding_of((const char *)input->at, at_hand);
    if (encoding && (lines->decoder = iconv_open("UTF-8", encoding)) == (iconv_t)-1)
        input_refuse(input, "is in %s, which this system cannot convert", encoding);
}

void lines_end(struct lines *lines)
{
    if (lines->decoder)
        iconv_close(lines->decoder);
}

void lines_refuse(const struct lines *lines, const char *fault)
{
    input_refuse(lines->input, "line %" PRIu64 ": %s", lines->number, fault);
}

static void decode(struct lines *lines, size_t at_hand, size_t room)
{
    char *from = (char *)lines->input->at, *before = lines->end;
    iconv(lines->decoder, &from, &at_hand, &lines->end, &room);
    lines->input->at = (const uint8_t *)from;
    /* A fault is met again once the text before it has been used, and its line is known. */
    if (lines->end > before)
        return;
    if (errno == EILSEQ)
        lines_refuse(lines, "this is not text in UTF-8 or UTF-16");
    lines->input->at += at_hand;
    *lines->end++ = '?'; /* the file ends inside a character */
}

/* The buffer holds at most one line, so about half of it is free. */
static void fill(struct lines *lines)
{
    size_t kept = (size_t)(lines->end - lines->at), room = sizeof lines->buffer - 1 - kept;
    lines->at = memmove(lines->buffer, lines->at, kept);
    lines->end = lines->at + kept;
    size_t at_hand = input_need(lines->input, LONGEST_CHARACTER);
    if (!at_hand) {
        lines->has_ended = true;
    } else if (lines->decoder) {
        decode(lines, at_hand, room);
    } else {
        size_t taken = at_hand < room ? at_hand : room;
        lines->end = mempcpy(lines->end, lines->input->at, taken);
        lines->input->at += taken;
    }
    *lines->end = '\0';
}

static void skip_rest_of_line_end(struct lines *lines)
{
    if (lines->at == lines->end && !lines->has_ended)
        fill(lines);
    lines->at += lines->after_return && *lines->at == '\n';
}

static size_t measure_line(struct lines *lines)
{
    for (size_t length = 0;; fill(lines)) {
        length += strcspn(lines->at + length, "\r\n");
        if (length > LINES_LONGEST)
            lines_refuse(lines, text("it is longer than %d bytes", LINES_LONGEST));
        bool is_all = lines->at + length == lines->end;
        if (!is_all && !lines->at[length])
            lines_refuse(lines, "it has a null byte, so the file is damaged, or is neither a trace "
                                "nor text in UTF-8 or UTF-16");
        if (!is_all || lines->has_ended)
            return length;
    }
}

char *lines_next(struct lines *lines)
{
    lines->number++;
    skip_rest_of_line_end(lines);
    size_t length = measure_line(lines);
    char *line = lines->at, *end = line + length;
    lines->is_open = end == lines->end;
    lines->after_return = *end == '\r';
    lines->at = end + !lines->is_open;
    if (lines->is_open && length && end[-1] == DOS_END_OF_FILE)
        end--;
    *end = '\0';
    /* Files that have been joined keep their marks. */
    while (*line == *BYTE_ORDER_MARK && !strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        line += strlen(BYTE_ORDER_MARK);
    return lines->is_open && !*line ? NULL : line;
}
