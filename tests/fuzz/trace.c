/* The input is one of our own traces. */
#include "harness.h"
#include "replaying.h"

#include <string.h>

void fuzz(char *bytes, size_t size)
{
    if (size <= TRACE_MAGIC_SIZE || memcmp(bytes, TRACE_MAGIC, TRACE_MAGIC_SIZE - 1) != 0)
        return;
    struct reading whole = reading_of(bytes, size);
    if (whole.is_refused)
        return;
    replaying_check(&whole, size);

    /* Wherever it is cut, it is read up to there. */
    size_t records = size - TRACE_MAGIC_SIZE;
    struct reading part = reading_of(bytes, size - (size * 7 + whole.count) % records);
    REQUIRE(!part.is_refused && reading_starts(&part, &whole));
}
