/* The input is a function's name on its first line, and then a file of suppressions. */
#include "harness.h"

#include "gate/suppressions.h"
#include "gate/wildcard.h"

#include <fnmatch.h>
#include <string.h>

enum { LEAKED = 3, LONGEST_COMPARED = 200 };

/* fnmatch() is the second opinion, with all but the stars escaped. */
static bool glob_matches(const char *pattern, const char *subject)
{
    char escaped[2 * (LONGEST_COMPARED + 2) + 1], *end = escaped;
    for (; *pattern; *end++ = *pattern++)
        if (*pattern != '*')
            *end++ = '\\';
    *end = '\0';
    return !fnmatch(escaped, subject, 0);
}

static void check_wildcards(char *patterns, const char *subject)
{
    for (const char *pattern; (pattern = strsep(&patterns, "\n"));)
        if (strlen(pattern) <= LONGEST_COMPARED)
            REQUIRE(wildcard_matches(pattern, subject) == glob_matches(pattern, subject));
}

static void check_excuses(struct suppressions *suppressions, const char *function)
{
    json_t *frame = json_pack("{sssssi}", "module", "/lib/libm.so", "file", "a/b.cu", "line", 12);
    set_text(frame, "function", function);
    bool is_excused = suppressions_excuse(suppressions, json_pack("[o]", frame), LEAKED);

    const char *pattern;
    json_t *count, *notes = json_array();
    json_int_t counted = 0;
    json_object_foreach (suppressions->patterns, pattern, count) {
        REQUIRE(*pattern && *pattern != ' ' && strlen(pattern) <= SUPPRESSIONS_LONGEST_LINE);
        REQUIRE(!strcmp(pattern, text_printable(pattern)));
        if (!strpbrk(pattern, "^$:") && strstr(text_at(frame, "function"), pattern))
            REQUIRE(is_excused);
        counted += json_integer_value(count);
    }
    REQUIRE(counted == (is_excused ? LEAKED : 0));
    suppressions_add_notes(suppressions, notes);
    REQUIRE(json_array_size(notes) == json_object_size(suppressions->patterns));
}

void fuzz(char *bytes, size_t size)
{
    char *file = memchr(bytes, '\n', size);
    if (!file)
        return;
    *file++ = '\0';
    const char *path = file_with(file, size - (size_t)(file - bytes));
    struct suppressions suppressions = {.counts_libraries = true};
    const char *fault = suppressions_read(&suppressions, NULL, json_pack("[s]", path));
    if (fault)
        REQUIRE(!strncmp(fault, "line ", strlen("line ")) || strstr(fault, "is not text"));
    else
        check_excuses(&suppressions, bytes);
    check_wildcards(file, bytes);
}
