#include "gate/wildcard.h"

#include <string.h>

/* Each piece between two stars takes its first place: that leaves the most for the rest. */
bool wildcard_matches(const char *pattern, const char *subject)
{
    size_t length = strcspn(pattern, "*");
    if (!pattern[length])
        return !strcmp(pattern, subject);
    if (strncmp(pattern, subject, length) != 0)
        return false;
    for (const char *end = strchr(subject, '\0');;) {
        subject += length;
        pattern += length + 1;
        length = strcspn(pattern, "*");
        size_t left = (size_t)(end - subject);
        if (!pattern[length])
            return length <= left && !memcmp(pattern, end - length, length);
        if (!(subject = memmem(subject, left, pattern, length)))
            return false;
    }
}

bool wildcard_any(const json_t *patterns, const char *subject)
{
    json_t *pattern;
    EACH (pattern, patterns)
        if (wildcard_matches(json_string_value(pattern), subject))
            return true;
    return false;
}
