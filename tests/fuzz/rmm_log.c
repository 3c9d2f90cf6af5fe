/* The input is one of RMM's CSV logs. */
#include "harness.h"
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

void fuzz(char *bytes, size_t size)
{
    struct reading whole = reading_of(bytes, size);
    if (whole.is_refused || !size)
        return;
    replaying_check(&whole, size);
    if (is_plain_text(bytes, size)) {
        check_saved_on_windows(&whole, bytes, size);
        if (bytes[size - 1] == '\n')
            check_cut(&whole, bytes, size - 1 - (size * 7 + whole.count) % smaller(size, 64));
    }
}
