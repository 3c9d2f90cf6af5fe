#include "trace/cells.h"

#include "base/text.h"

#include <string.h>

static bool is_space(char c, char separator)
{
    return c == ' ' || (c == '\t' && separator != '\t');
}

static bool is_no_break_space(const char *at)
{
    return at[0] == '\xc2' && at[1] == '\xa0';
}

static char *after_space(char *at, char separator)
{
    while (is_space(*at, separator) || is_no_break_space(at))
        at += is_space(*at, separator) ? 1 : 2;
    return at;
}

static char *before_space(const char *start, char *end, char separator)
{
    while (end > start &&
           (is_space(end[-1], separator) || (end - start > 1 && is_no_break_space(end - 2))))
        end -= is_space(end[-1], separator) ? 1 : 2;
    return end;
}

static char *closing_quote(char *inside)
{
    char *quote = strchr(inside, '"');
    while (quote && quote[1] == '"')
        quote = strchr(quote + 2, '"');
    return quote;
}

enum cells_fault cells_split(char *line, char separator, struct cells *cells)
{
    cells->count = cells->filled = 0;
    for (char *at = line; cells->count < CELLS_MOST; at++) {
        char *start = after_space(at, separator), *end;
        if ((cells->ends_in_quote = *start == '"')) {
            if (!(end = closing_quote(start + 1)))
                return CELLS_OPEN_QUOTE;
            at = after_space(end + 1, separator);
            if (*at && *at != separator)
                return CELLS_AFTER_QUOTE;
            start = after_space(start + 1, separator);
        } else {
            at = end = strchrnul(start, separator);
        }
        bool is_last = !*at;
        *before_space(start, end, separator) = '\0';
        cells->at[cells->count++] = start;
        if (*start)
            cells->filled = cells->count;
        if (is_last)
            return CELLS_FINE;
    }
    return CELLS_TOO_MANY;
}

const char *cells_describe(enum cells_fault fault)
{
    if (fault == CELLS_TOO_MANY)
        return text("it has more than %d cells", CELLS_MOST);
    return fault == CELLS_OPEN_QUOTE ? "a quote is not closed on this line"
                                     : "a cell goes on after its closing quote";
}
