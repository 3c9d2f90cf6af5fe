/* Finds the header of an RMM log, and with it the separator and the place of each column. */
#pragma once

#include "trace/cells.h"
#include "trace/lines.h"

/* In RMM's order. */
enum column {
    COLUMN_THREAD,
    COLUMN_TIME,
    COLUMN_ACTION,
    COLUMN_POINTER,
    COLUMN_SIZE,
    COLUMN_STREAM,
    COLUMNS
};

extern const char *const column_names[COLUMNS];

enum { RMM_MOST_TITLE_LINES = 1000, ABSENT = -1 };

struct rmm_header {
    char separator;
    unsigned count, filled; /* as in `struct cells` */
    int places[COLUMNS];    /* ABSENT for some, but not for action, pointer or size */
};

/*
 * Reads up to the header and returns null, or refuses the file. The end of a log has no header:
 * RMM's own then applies, and the first row is returned.
 */
char *rmm_header_find(struct rmm_header *header, struct lines *lines);

/* If these cells are a header too, it takes the place of the last. */
bool rmm_header_renew(struct rmm_header *header, const struct cells *cells,
                      const struct lines *lines);
