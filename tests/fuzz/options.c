/* The input is an environment, with a variable on each line. */
#include "harness.h"

#include "common/text.h"
#include "observe/filename.h"
#include "observe/options.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

static char **lines_of(char *bytes, size_t size)
{
    char **lines = allocate((size + 2) * sizeof *lines);
    for (size_t i = 0; bytes; i++)
        lines[i] = strsep(&bytes, "\n");
    return lines;
}

static bool is_amount(struct amount amount)
{
    return amount.share >= 0 && amount.share <= 1 && !(amount.share > 0 && amount.bytes) &&
           (amount.bytes <= INT64_MAX || amount.bytes == VALUE_UNLIMITED);
}

static bool is_path(const char path[PATH_MAX])
{
    return memchr(path, '\0', PATH_MAX) && (!*path || *path == '/');
}

static void check_ranges(const struct options *options)
{
    REQUIRE(options->disable <= 1 && options->pool <= 1 && options->split <= 1);
    REQUIRE(options->free_mode <= FREE_NO_PAGEABLE && options->fill <= FILL_POISON);
    REQUIRE(is_amount(options->max_cached) && is_amount(options->max_cached_pinned));
    REQUIRE(is_amount(options->limit) && (options->limit.bytes || options->limit.share > 0));
    REQUIRE(!options->guard || (options->guard >= 512 && options->guard <= 1 << 20));
    REQUIRE(options->copy_threads <= OPTION_MOST_THREADS ||
            options->copy_threads == VALUE_UNLIMITED);
    REQUIRE(is_path(options->stats) && is_path(options->trace) && is_path(options->reports));
}

/* Letter case and space around it change nothing, and a bad value leaves the option as it was. */
static void check_value(const struct option_spec *spec, const char *value, char **environment)
{
    static const struct options untouched;
    static struct options plain, loud;
    char *shouted = text(" %s\t", value);
    for (char *at = shouted; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    memset(&plain, 0, sizeof plain);
    memset(&loud, 0, sizeof loud);
    const char *fault = option_parse(spec, value, &plain, environment);
    REQUIRE(fault == option_parse(spec, shouted, &loud, environment));
    REQUIRE(!memcmp((char *)&plain, (char *)&loud, sizeof plain));
    REQUIRE(!fault || !memcmp((char *)&plain, (const char *)&untouched, sizeof plain));
}

/* strtold() is the second opinion. */
static void check_size(const char *value)
{
    struct amount amount;
    if (!value_parse_amount(value, &amount) || !amount.bytes || amount.bytes == VALUE_UNLIMITED)
        return;
    char *unit;
    long double bytes = strtold(value, &unit);
    for (const char *letter = "tgmk"; *letter; letter++)
        if (tolower((unsigned char)unit[strspn(unit, " \t\r")]) == *letter)
            bytes *= (long double)(1ULL << 10 * strlen(letter));
    long double slack = 0.51L + bytes * 0x1p-58L;
    REQUIRE(amount.bytes >= bytes - slack && amount.bytes <= bytes + slack);
}

static void check_file_name(const char *pattern, char **environment)
{
    char path[PATH_MAX], folder[PATH_MAX], again[PATH_MAX];
    REQUIRE(getcwd(folder, sizeof folder));
    const char *literal = *pattern == '/' ? pattern : text("%s/%s", folder, pattern);
    const char *fault = filename_expand(pattern, environment, path);
    if (!strchr(pattern, '%'))
        REQUIRE(strlen(literal) < PATH_MAX ? !fault && !strcmp(path, literal) : fault != NULL);
    if (fault)
        return;

    /* With each % doubled, the name is a pattern for itself. */
    char *escaped = allocate(2 * strlen(path) + 1), *end = escaped;
    for (const char *at = path; *at; at++)
        end = mempcpy(end, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
    REQUIRE(!filename_expand(escaped, environment, again) && !strcmp(path, again));
}

void fuzz(char *bytes, size_t size)
{
    static struct options options;
    char **environment = lines_of(bytes, size);
    options_read(&options, environment);
    check_ranges(&options);
    REQUIRE(options_say(environment, "CUPOOL_DISABLE") == options.disable);
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        const char *value = environment_value(environment, spec->name);
        if (value && spec->type == OPTION_FILE) {
            check_file_name(value, environment);
        } else if (value) {
            check_value(spec, value, environment);
            check_size(value);
        }
    }
}
