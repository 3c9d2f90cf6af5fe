/* The input is one of RMM's CSV logs. */
#include "harness.h"
#include "replay/timeline.h"
#include "replaying.h"

#include <string.h>

static bool is_plain_text(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if ((bytes[i] < ' ' && bytes[i] != '\n' && bytes[i] != '\t') || bytes[i] > '~')
            return false;
    return true;
}

/* As PowerShell saves it: in UTF-16, with CRLF. */
static void check_saved_on_windows(const struct reading *whole, const char *bytes, size_t size)
{
    uint16_t *wide = allocate((2 * size + 1) * sizeof *wide), *end = wide;
    *end++ = 0xfeff;
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '\n')
            *end++ = '\r';
        *end++ = (uint8_t)bytes[i];
    }
    struct reading saved = reading_of(wide, (size_t)(end - wide) * sizeof *wide);
    REQUIRE(reading_equals(whole, &saved));
}

/* A cut may cost the header, but never turns a row into another. */
static void check_cut(const struct reading *whole, const char *bytes, size_t size)
{
    struct reading part = reading_of(bytes, size);
    REQUIRE(reading_starts(&part, whole) && (!part.is_refused || !part.count));
}

struct layout {
    const char *path;
    struct allocation *slabs;
    size_t count;
};

static void check_place(const struct event *event, void *argument)
{
    struct layout *layout = argument;
    const struct allocation *block = &event->block;
    if (event->type == EVENT_SLAB)
        layout->slabs[layout->count++] = *block;
    if (event->type != EVENT_SLAB_GONE && !block->in_slab)
        return;
    struct allocation *slab = layout->slabs, *end = slab + layout->count;
    while (slab < end && block->address - slab->address >= slab->size)
        slab++;
    REQUIRE(slab < end && block->size <= slab->address + slab->size - block->address);
    if (event->type == EVENT_SLAB_GONE)
        *slab = layout->slabs[--layout->count];
}

/* A report sees each block inside a slab that has come and has not gone. */
static void lay_out(void *layout)
{
    struct trace *trace = trace_open(((struct layout *)layout)->path, false);
    timeline_each(trace, check_place, layout);
    trace_close(trace);
}

void fuzz(char *bytes, size_t size)
{
    if (size < 2 || *bytes == *TRACE_MAGIC)
        return;
    struct reading whole = reading_of(bytes, size);
    if (whole.is_refused)
        return;
    replaying_check(&whole, size);
    struct layout layout = {whole.path, allocate(whole.count * sizeof *layout.slabs), 0};
    REQUIRE(status_of(lay_out, &layout) < 0);
    if (is_plain_text(bytes, size)) {
        check_saved_on_windows(&whole, bytes, size);
        if (bytes[size - 1] == '\n') {
            check_cut(&whole, bytes, size - 2); /* in the last cell */
            check_cut(&whole, bytes, size - 1 - (size * 7 + whole.count) % smaller(size, 64));
        }
    }
}
