#include "trace/rmm_values.h"

#include <stdbool.h>
#include <string.h>

#define TOO_LARGE "does not fit in 64 bits"
#define NO_TIME "is not a time such as 15:47:02.841961"

const char *rmm_parse_action(const char *cell, enum rmm_action *action)
{
    if (!strcasecmp(cell, "allocate"))
        *action = RMM_ALLOCATE;
    else if (!strcasecmp(cell, "free") || !strcasecmp(cell, "deallocate"))
        *action = RMM_FREE;
    else if (!strcasecmp(cell, "allocate failure"))
        *action = RMM_FAILURE;
    else
        return "is not allocate, free or allocate failure";
    return NULL;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Appends the digits at `*at` to the number, and returns their count; or -1 if it overflows. */
static int take_digits(const char **at, uint64_t *number)
{
    const char *start = *at, *next = start;
    uint64_t value = *number;
    for (; is_digit(*next); next++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *next - '0', &value))
            return -1;
    *at = next;
    *number = value;
    return (int)(next - start);
}

static bool is_decimal_mark(char c)
{
    return c == '.' || c == ',';
}

/* Three zeros could be a thousand. */
static bool is_empty_fraction(const char *at)
{
    size_t zeros = is_decimal_mark(*at) ? strspn(at + 1, "0") : 0;
    return zeros && zeros != 3 && !at[1 + zeros];
}

static size_t length_of_group_mark(const char *at)
{
    static const char *const marks[] = {",", ".", " ", "'", "\u00a0", "\u202f", "\u2019", NULL};
    for (const char *const *mark = marks; *mark; mark++)
        if (!strncmp(at, *mark, strlen(*mark)))
            return strlen(*mark);
    return 0;
}

static const char *fault_of_number(const char *cell)
{
    return *cell == '-' ? "is negative" : *cell ? "is not a whole number" : "is empty";
}

/* `at` is behind the digits that `number` holds. Every place down to the ones must be written. */
static const char *parse_scientific(const char *cell, const char *at, uint64_t *number)
{
    uint64_t exponent = 0;
    at += is_decimal_mark(*at);
    int places = take_digits(&at, number);
    if (places < 0)
        return TOO_LARGE;
    if (*at != 'e' && *at != 'E')
        return fault_of_number(cell);
    at += 1 + (at[1] == '+');
    if (take_digits(&at, &exponent) <= 0 || *at)
        return fault_of_number(cell);
    if (exponent > (uint64_t)places)
        return "may have been rounded, as a spreadsheet does it; use the log as RMM wrote it";
    for (; exponent < (uint64_t)places; exponent++, *number /= 10)
        if (*number % 10)
            return fault_of_number(cell);
    return NULL;
}

/* `at` is behind the first group, which `number` holds. */
static const char *parse_groups(const char *cell, const char *at, uint64_t *number)
{
    const char *mark = at;
    size_t mark_length = length_of_group_mark(mark), groups = 0;
    if (!mark_length || at - cell > 3 || *cell == '0')
        return fault_of_number(cell);
    for (; !strncmp(at, mark, mark_length); groups++) {
        at += mark_length;
        int digits = take_digits(&at, number);
        if (digits != 3)
            return digits < 0 ? TOO_LARGE : fault_of_number(cell);
    }
    if (*at)
        return is_empty_fraction(at) ? NULL : fault_of_number(cell);
    if (groups == 1 && is_decimal_mark(*mark))
        return "may be thousands or a fraction; write it in digits alone";
    return NULL;
}

const char *rmm_parse_number(const char *cell, uint64_t *number)
{
    const char *at = cell;
    *number = 0;
    int digits = take_digits(&at, number);
    if (digits <= 0)
        return digits ? TOO_LARGE : fault_of_number(cell);
    if (!*at || is_empty_fraction(at))
        return NULL;
    return strpbrk(at, "eE") ? parse_scientific(cell, at, number) : parse_groups(cell, at, number);
}

static const char *parse_hexadecimal(const char *at, uint64_t *number)
{
    *number = 0;
    do {
        unsigned letter = (unsigned)(*at | ('a' - 'A')) - 'a';
        if (!is_digit(*at) && letter >= 6)
            return "is not a hexadecimal number";
        if (*number >> 60)
            return TOO_LARGE;
        *number = *number << 4 | (is_digit(*at) ? (unsigned)(*at - '0') : letter + 10);
    } while (*++at);
    return NULL;
}

const char *rmm_parse_handle(const char *cell, uint64_t *handle)
{
    if (cell[0] == '0' && (cell[1] == 'x' || cell[1] == 'X'))
        return parse_hexadecimal(cell + 2, handle);
    if (!is_digit(*cell) && !strcasecmp(cell, "(nil)")) {
        *handle = 0;
        return NULL;
    }
    if (cell[strspn(cell, "0123456789")] && !parse_hexadecimal(cell, handle))
        return "lacks the 0x of a hexadecimal number";
    return rmm_parse_number(cell, handle);
}

/* Some logs have a colon before it. */
static uint64_t take_fraction(const char **at)
{
    uint64_t nanoseconds = 0, unit = SECOND;
    if ((is_decimal_mark(**at) || **at == ':') && is_digit((*at)[1]))
        for (++*at; is_digit(**at); ++*at)
            nanoseconds += (uint64_t)(**at - '0') * (unit /= 10);
    return nanoseconds;
}

/* Takes ":59" as the next place of a number in base 60. */
static bool take_sixtieths(const char **at, uint64_t *number)
{
    const char *colon = *at;
    if (colon[0] != ':' || colon[1] < '0' || colon[1] > '5' || !is_digit(colon[2]))
        return false;
    *number = *number * 60 + (uint64_t)((colon[1] - '0') * 10 + colon[2] - '0');
    *at += 3;
    return true;
}

/* pandas puts a date before a time that it has parsed, the same in every row. */
static const char *after_date(const char *cell)
{
    const char *at = cell;
    for (const char *shape = "9999-99-99"; *shape; shape++, at++)
        if (*shape == '9' ? !is_digit(*at) : *at != *shape)
            return cell;
    return *at == ' ' || *at == 'T' ? at + 1 : cell;
}

static bool apply_half_of_day(const char *at, uint64_t hour, uint64_t *seconds)
{
    at += *at == ' ';
    bool is_afternoon = !strcasecmp(at, "PM");
    *seconds = *seconds % (12 * 3600ULL) + is_afternoon * 12ULL * 3600;
    return hour >= 1 && hour <= 12 && (is_afternoon || !strcasecmp(at, "AM"));
}

const char *rmm_parse_time(const char *cell, struct rmm_time *time)
{
    const char *at = after_date(cell);
    uint64_t first = 0;
    if (take_digits(&at, &first) <= 0 || first >= INT64_MAX / SECOND)
        return *cell ? NO_TIME : "is empty";
    uint64_t seconds = first;
    if (!take_sixtieths(&at, &seconds))
        time->form = RMM_TIME_IN_SECONDS;
    else
        time->form = take_sixtieths(&at, &seconds) ? RMM_TIME_OF_DAY : RMM_TIME_OF_HOUR;
    if (time->form != RMM_TIME_OF_DAY && *at == ':')
        return NO_TIME;
    if (time->form == RMM_TIME_OF_HOUR && !*at)
        return "may be hours and minutes, or minutes and seconds";
    uint64_t fraction = take_fraction(&at);
    if (*at && (time->form != RMM_TIME_OF_DAY || !apply_half_of_day(at, first, &seconds)))
        return NO_TIME;
    if (time->form != RMM_TIME_IN_SECONDS && first >= (time->form == RMM_TIME_OF_DAY ? 24 : 60))
        return NO_TIME;
    time->nanoseconds = seconds * SECOND + fraction;
    return NULL;
}
