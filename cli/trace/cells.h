/* One line of CSV as its cells, without their quotes and the space around them. */
#pragma once

#include <stdbool.h>

enum { CELLS_MOST = 256 };

struct cells {
    unsigned count;
    unsigned filled; /* the count without the empty ones at the end */
    bool ends_in_quote;
    const char *at[CELLS_MOST];
};

enum cells_fault { CELLS_FINE, CELLS_OPEN_QUOTE, CELLS_AFTER_QUOTE, CELLS_TOO_MANY };

/* Cuts up the line in place. A doubled quote inside quotes stays doubled. */
enum cells_fault cells_split(char *line, char separator, struct cells *cells);

const char *cells_describe(enum cells_fault fault);
