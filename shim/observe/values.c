#include "observe/values.h"

#include <string.h>

#define NO_LIMIT "none/off/never/unlimited/inf"

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_word(const char *text, const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]) != word[i])
            return false;
    return !*skip_space(text + length);
}

bool value_parse_choice(const char *text, const char *choices, unsigned *index)
{
    text = skip_space(text);
    for (unsigned choice = 0;; choice += *choices++ == ' ') {
        size_t length = strcspn(choices, " /");
        if (is_word(text, choices, length)) {
            *index = choice;
            return true;
        }
        choices += length;
        if (!*choices)
            return false;
    }
}

/* Returns what follows the number, or null if there is none or it is too long. */
static const char *parse_number(const char *text, long double *number)
{
    long double digits = 0, divisor = 1;
    unsigned count = 0;
    for (text = skip_space(text); is_digit(*text) && count++ < VALUE_MOST_DIGITS; text++)
        digits = digits * 10 + (*text - '0');
    if (*text == '.') {
        for (text++; is_digit(*text) && count++ < VALUE_MOST_DIGITS; text++) {
            digits = digits * 10 + (*text - '0');
            divisor *= 10;
        }
    }
    *number = digits / divisor;
    return count && count <= VALUE_MOST_DIGITS ? text : NULL;
}

static bool scale(long double number, uint64_t unit, uint64_t *result)
{
    long double product = number * unit + 0.5L;
    if (!(product < 0x1p63L))
        return false;
    *result = (uint64_t)product;
    return true;
}

bool value_parse_amount(const char *text, struct amount *amount)
{
    unsigned unit;
    uint64_t bytes = VALUE_UNLIMITED;
    long double number;
    if (!value_parse_choice(text, NO_LIMIT, &unit)) {
        const char *rest = parse_number(text, &number);
        if (rest && number <= 100 && value_parse_choice(rest, "%", &unit)) {
            *amount = (struct amount){.share = (double)(number / 100)};
            return true;
        }
        if (!rest ||
            !value_parse_choice(
                rest, "/b/byte/bytes k/kb/ki/kib m/mb/mi/mib g/gb/gi/gib t/tb/ti/tib", &unit) ||
            !scale(number, 1ULL << (10 * unit), &bytes))
            return false;
        if (unit == 0 && number != (long double)bytes) /* "0.5" may be meant as a half */
            return false;
    }
    *amount = (struct amount){.bytes = bytes};
    return true;
}

bool value_parse_time(const char *text, uint64_t *nanoseconds)
{
    static const uint64_t units[] = {1000, 1000000, 1000000000, 60000000000, 3600000000000};
    unsigned unit;
    long double number;
    if (value_parse_choice(text, NO_LIMIT, &unit)) {
        *nanoseconds = VALUE_UNLIMITED;
        return true;
    }
    const char *rest = parse_number(text, &number);
    return rest &&
           value_parse_choice(
               rest, "us ms /s/sec/secs/second/seconds m/min/mins/minute/minutes h/hour/hours",
               &unit) &&
           scale(number, units[unit], nanoseconds);
}

bool value_parse_count(const char *text, uint64_t *count)
{
    long double number = 0;
    const char *rest = value_parse_choice(text, "off/none/never", &(unsigned){0})
                           ? ""
                           : parse_number(text, &number);
    return rest && !*skip_space(rest) && !strchr(text, '.') && scale(number, 1, count);
}

uint64_t amount_of(struct amount amount, uint64_t whole)
{
    return amount.share > 0 ? (uint64_t)((long double)whole * amount.share) : amount.bytes;
}
