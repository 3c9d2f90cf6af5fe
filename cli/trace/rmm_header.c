#include "trace/rmm_header.h"

#include "trace/rmm_values.h"

#include <inttypes.h>
#include <string.h>

#define SEPARATORS ",;\t|"
#define RMM_HEADER "Thread,Time,Action,Pointer,Size,Stream"

const char *const column_names[COLUMNS] = {"Thread", "Time", "Action", "Pointer", "Size", "Stream"};

/* What the lines so far have shown. */
struct search {
    bool has_text;
    bool has_wide_line; /* which may be a header with other names, and another order */
    unsigned most_names;
    uint64_t nearest_line;
    enum column lacking; /* there */
    char copy[LINES_LONGEST + 1];
};

/* Returns how many of the columns the cells name. */
static unsigned place_columns(const struct cells *cells, int places[COLUMNS])
{
    unsigned named = 0;
    for (enum column column = 0; column < COLUMNS; column++) {
        places[column] = ABSENT;
        for (unsigned i = 0; i < cells->filled; i++)
            if (!strcasecmp(cells->at[i] + strspn(cells->at[i], "# "), column_names[column]))
                places[column] = (int)i;
        named += places[column] != ABSENT;
    }
    return named;
}

static enum column first_lacking(const int places[COLUMNS])
{
    for (enum column column = COLUMN_ACTION; column <= COLUMN_SIZE; column++)
        if (places[column] == ABSENT)
            return column;
    return COLUMNS;
}

static void refuse_twins(const struct cells *cells, const int places[COLUMNS],
                         const struct lines *lines)
{
    struct cells before = *cells;
    int earlier[COLUMNS];
    for (enum column column = 0; column < COLUMNS; column++) {
        before.filled = places[column] == ABSENT ? 0 : (unsigned)places[column];
        if (place_columns(&before, earlier) && earlier[column] != ABSENT)
            lines_refuse(lines, text("the header has two columns named %s", column_names[column]));
    }
}

bool rmm_header_renew(struct rmm_header *header, const struct cells *cells,
                      const struct lines *lines)
{
    struct rmm_header found = {header->separator, cells->count, cells->filled, {0}};
    place_columns(cells, found.places);
    if (first_lacking(found.places) != COLUMNS)
        return false;
    refuse_twins(cells, found.places, lines);
    *header = found;
    return true;
}

static bool is_row_of_rmm(const struct cells *cells)
{
    struct rmm_time time;
    return cells->count == COLUMNS && !rmm_parse_time(cells->at[COLUMN_TIME], &time) &&
           time.form == RMM_TIME_OF_DAY &&
           !rmm_parse_action(cells->at[COLUMN_ACTION], &(enum rmm_action){0});
}

static void note_title(struct search *search, const struct cells *cells, uint64_t line)
{
    int places[COLUMNS];
    unsigned names = place_columns(cells, places);
    search->has_text |= cells->filled > 0;
    search->has_wide_line |= cells->filled >= COLUMNS;
    if (names > search->most_names) {
        search->most_names = names;
        search->nearest_line = line;
        search->lacking = first_lacking(places);
    }
}

static _Noreturn void refuse_without_header(const struct search *search, struct input *input,
                                            bool has_ended)
{
    if (search->most_names > 1)
        input_refuse(input, "line %" PRIu64 ": the header has no column named %s (RMM's is %s)",
                     search->nearest_line, column_names[search->lacking], RMM_HEADER);
    if (!search->has_text && has_ended)
        input_refuse(input, "is empty");
    input_refuse(input, "is neither a trace nor an RMM log: %s is the header %s",
                 has_ended ? "no line" : text("none of its first %d lines", RMM_MOST_TITLE_LINES),
                 RMM_HEADER);
}

char *rmm_header_find(struct rmm_header *header, struct lines *lines)
{
    struct search search = {0};
    struct cells cells;
    char *line;
    while ((line = lines_next(lines)) && lines->number <= RMM_MOST_TITLE_LINES) {
        for (const char *separator = SEPARATORS; *separator; separator++) {
            header->separator = *separator;
            if (cells_split(memcpy(search.copy, line, strlen(line) + 1), *separator, &cells)) {
                search.has_text = true;
            } else if (rmm_header_renew(header, &cells, lines)) {
                return NULL;
            } else if (is_row_of_rmm(&cells) && !search.has_wide_line && search.most_names < 2) {
                *header = (struct rmm_header){*separator, COLUMNS, COLUMNS, {0, 1, 2, 3, 4, 5}};
                return line;
            } else {
                note_title(&search, &cells, lines->number);
            }
        }
    }
    refuse_without_header(&search, lines->input, !line);
}
