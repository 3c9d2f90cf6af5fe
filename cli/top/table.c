#include "top/table.h"

#include "base/sizes.h"

#include <inttypes.h>
#include <string.h>
#include <wchar.h>

enum { LEAST_COMMAND = 16, LEAST_ROWS = 2, TOTALS_LINES = 2 };

/* The rates are in the order of enum rate. */
enum column {
    PID,
    RANK,
    LIVE,
    CACHED,
    RESERVED,
    PEAK,
    ALLOCS,
    FREES,
    WAITS,
    DRIVER,
    FAILED,
    DEVICE,
    LIMIT,
    COLUMNS
};

struct row {
    char cells[COLUMNS][32];
};

static const struct row titles = {{"PID", "RANK", "LIVE", "CACHED", "RESERVED", "PEAK LIVE",
                                   "ALLOC/s", "FREE/s", "WAIT/s", "DRIVER/s", "FAILED", "DEVICE",
                                   "LIMIT"}};

/* A column that is here twice has the first place only if it has something to tell. */
static const struct {
    enum column column;
    bool if_telling;
} by_importance[] = {
    {PID, false},   {LIVE, false},   {RESERVED, false}, {FAILED, true},
    {LIMIT, true},  {DEVICE, true},  {CACHED, false},   {ALLOCS, false},
    {RANK, true},   {DEVICE, false}, {FAILED, false},   {WAITS, false},
    {FREES, false}, {DRIVER, false}, {PEAK, false},     {LIMIT, false},
};

static const char *const advice[] = {
    "None of your processes publishes its counters.",
    "Start one like this, or set CUPOOL_PUBLISH=1:",
    "  cupool run --publish -- ./program",
    "It shows here from its first CUDA call.",
    NULL,
};

/* Ends the line and frees it. What the locale cannot print becomes a '?'. */
static void print_line(char *line, int width, FILE *to)
{
    for (const char *at = line; *at;) {
        wchar_t character;
        size_t length = mbrtowc(&character, at, strlen(at), &(mbstate_t){0});
        bool is_character = length <= MB_CUR_MAX;
        int cells = is_character ? wcwidth(character) : -1;
        if ((width -= cells < 0 ? 1 : cells) < 0)
            break;
        fwrite(cells < 0 ? "?" : at, 1, cells < 0 ? 1 : length, to);
        at += is_character ? length : 1;
    }
    fputc('\n', to);
    free(line);
}

static const char *text_of_rate(double rate)
{
    if (rate >= 999950)
        return text("%.1fM", rate / 1e6);
    return rate >= 9999.5 ? text("%.1fk", rate / 1e3) : text("%.0f", rate);
}

/* Top may run for days, so each of its texts is freed. */
static void fill(char *cell, const char *made)
{
    snprintf(cell, sizeof *titles.cells, "%s", made);
    free((char *)made);
}

static void fill_device(struct row *row, const struct board_device *device)
{
    fill(row->cells[DEVICE], text("%" PRIu64, device->ordinal));
    fill(row->cells[LIMIT],
         device->limit < device->total ? text_of_size(device->limit) : text("none"));
}

/* A process with several devices has such a row for each, below its own. */
static struct row row_of_device(const struct board_device *device)
{
    struct row row = {0};
    fill(row.cells[CACHED], text_of_size(device->cached));
    fill(row.cells[RESERVED], text_of_size(device->reserved));
    fill_device(&row, device);
    return row;
}

static struct row row_of(const struct process *process)
{
    struct row row = {.cells = {[FAILED] = "?", [DEVICE] = "?", [LIMIT] = "?"}};
    fill(row.cells[PID], text("%d", process->pid));
    fill(row.cells[RANK], process->has_rank ? text("%" PRIu64, process->rank) : text("-"));
    fill(row.cells[LIVE], text_of_size(process->counters.total.live_bytes));
    fill(row.cells[CACHED], text_of_size(process->counters.cached_bytes));
    fill(row.cells[RESERVED], text_of_size(process->counters.reserved_bytes));
    fill(row.cells[PEAK], text_of_size(process->counters.total.peak_live_bytes));
    for (int rate = 0; rate < RATES; rate++)
        fill(row.cells[ALLOCS + rate], text_of_rate(process->rates[rate]));
    if (process->is_old)
        return row;
    fill(row.cells[FAILED], text("%" PRIu64, process->counters.failed_allocs));
    fill(row.cells[DEVICE], text(process->devices.count ? "all" : "-"));
    fill(row.cells[LIMIT], text("-"));
    if (process->devices.count == 1)
        fill_device(&row, process->devices.at);
    return row;
}

static bool is_telling(const struct process *process, enum column column)
{
    FOR_EACH (device, process->devices)
        if ((column == DEVICE && device->ordinal) ||
            (column == LIMIT && device->limit < device->total))
            return true;
    return (column == RANK && process->has_rank) ||
           (column == FAILED && process->counters.failed_allocs);
}

static size_t width_of(const struct process *process, enum column column)
{
    struct row row = row_of(process);
    size_t width = strlen(row.cells[column]);
    FOR_EACH (device, process->devices) {
        row = row_of_device(device);
        width = larger(width, strlen(row.cells[column]));
    }
    return width;
}

/* A width of zero leaves the column out. Sizes get room to change in, so that columns stay put. */
static void choose_columns(const struct processes *processes, int room, int widths[COLUMNS])
{
    for (size_t i = 0; i < sizeof by_importance / sizeof *by_importance; i++) {
        enum column column = by_importance[i].column;
        size_t width =
            strlen(column >= LIVE && column <= PEAK ? "999.99 MiB" : titles.cells[column]);
        bool is_wanted = !by_importance[i].if_telling;
        for (size_t at = 0; at < processes->readable; at++) {
            width = larger(width, width_of(&processes->at[at], column));
            is_wanted = is_wanted || is_telling(&processes->at[at], column);
        }
        if (!is_wanted || widths[column])
            continue;
        room -= (int)width + 1;
        if (room > LEAST_COMMAND || column == PID || column == LIVE)
            widths[column] = (int)width;
    }
}

static void print_cells(struct row row, const int widths[COLUMNS], FILE *to)
{
    const char *gap = "";
    for (int column = 0; column < COLUMNS; column++, gap = " ")
        if (widths[column])
            fprintf(to, "%s%*s", gap, widths[column], row.cells[column]);
}

/* With no process it gives the titles. */
static char *line_of(const struct process *process, const int widths[COLUMNS])
{
    struct draft line;
    FILE *to = draft_open(&line);
    print_cells(process ? row_of(process) : titles, widths, to);
    fputc(' ', to);
    if (process && !process->is_running)
        fprintf(to, " [%s]", process->state);
    else if (process && process_is_asleep(process))
        fputs(" [asleep]", to);
    if (process && process->counters.spilled_bytes) {
        const char *size = text_of_size(process->counters.spilled_bytes);
        fprintf(to, " [%s spilled]", size);
        free((char *)size);
    }
    const char *word = process ? process->command : "COMMAND";
    fprintf(to, " %s", basename(word));
    while (process && (word += strlen(word) + 1) < process->command + process->command_size)
        fprintf(to, " %s", word);
    return draft_close(&line);
}

static void print_devices(const struct process *process, const int widths[COLUMNS], int width,
                          FILE *to)
{
    FOR_EACH (device, process->devices) {
        struct draft line;
        print_cells(row_of_device(device), widths, draft_open(&line));
        print_line(draft_close(&line), width, to);
    }
}

static char *totals_of(const struct processes *processes)
{
    struct process sum = {0};
    for (size_t i = 0; i < processes->readable; i++) {
        sum.counters.total.live_bytes += processes->at[i].counters.total.live_bytes;
        sum.counters.cached_bytes += processes->at[i].counters.cached_bytes;
        sum.counters.reserved_bytes += processes->at[i].counters.reserved_bytes;
    }
    struct row row = row_of(&sum);
    fill(row.cells[PID], text_of_count(processes->readable, "process"));
    return text("%s: %s live, %s cached, %s reserved", row.cells[PID], row.cells[LIVE],
                row.cells[CACHED], row.cells[RESERVED]);
}

void table_print(const struct processes *processes, struct room room, FILE *to)
{
    if (!processes->count) {
        for (int i = 0; advice[i] && i < room.height; i++)
            print_line(text("%s", advice[i]), room.width, to);
        return;
    }
    int widths[COLUMNS] = {0};
    choose_columns(processes, room.width, widths);
    if (room.height > LEAST_ROWS + TOTALS_LINES) {
        print_line(totals_of(processes), room.width, to);
        fputc('\n', to);
        room.height -= TOTALS_LINES;
    }
    if (room.height > LEAST_ROWS) {
        print_line(line_of(NULL, widths), room.width, to);
        room.height--;
    }
    for (size_t i = 0; i < processes->count; i++, room.height--) {
        const struct process *process = &processes->at[i];
        if (room.height == 1 && i + 1 < processes->count) {
            print_line(text("and %zu more", processes->count - i), room.width, to);
            break;
        }
        print_line(process->fault ? text("%*d: %s", widths[PID], process->pid, process->fault)
                                  : line_of(process, widths),
                   room.width, to);
        /* Rows for devices never push a process off the screen. */
        int devices = (int)process->devices.count;
        if (devices > 1 && widths[DEVICE] && room.height - devices >= (int)(processes->count - i)) {
            print_devices(process, widths, room.width, to);
            room.height -= devices;
        }
    }
}
