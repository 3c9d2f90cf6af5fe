/* The events in one of RMM's CSV logs. docs/rmm-logs.md says what is accepted. */
#include "trace/rmm_clock.h"
#include "trace/rmm_header.h"
#include "trace/trace.h"

#include <inttypes.h>
#include <string.h>

enum { PER_THREAD_STREAM = 2, MOST_QUOTED = 60 };

struct log {
    struct trace *trace;
    struct rmm_header header;
    struct rmm_clock clock;
    struct cells cells;
    char *first_row;          /* of a log that has no header, until it is read */
    struct live empty_blocks; /* of no bytes; a size is how many share the address */
    uint64_t rows, unknown_frees, first_unknown_free;
    uint64_t lowest_stream; /* of those that the program made */
    struct lines lines;
};

struct row {
    enum rmm_action action;
    uint64_t thread, pointer, size, stream;
    struct rmm_time time;
};

static void *begin(struct trace *trace)
{
    struct log *log = allocate(sizeof *log);
    log->trace = trace;
    lines_begin(&log->lines, &trace->input);
    if ((log->first_row = rmm_header_find(&log->header, &log->lines)))
        trace_warn(trace,
                   "line %" PRIu64 ": the rows begin without a header; the columns are "
                   "taken to be in RMM's order",
                   log->lines.number);
    if (log->header.places[COLUMN_TIME] == ABSENT)
        trace_warn(trace, "there is no Time column, so no time passes and nothing decays");
    return log;
}

static void end(void *state)
{
    struct log *log = state;
    live_clear(&log->empty_blocks);
    lines_end(&log->lines);
}

/* Refuses the log, unless a cut explains the fault: then the line is left out. Returns false. */
static bool reject(struct log *log, const char *fault, bool cut_explains)
{
    if (!log->lines.is_open || !cut_explains)
        lines_refuse(&log->lines, fault);
    trace_warn(log->trace, "line %" PRIu64 " has no end and seems cut short, so it is left out: %s",
               log->lines.number, fault);
    set_text(log->trace->about, "ending", "cut");
    return false;
}

static const char *cell_of(const struct log *log, enum column column)
{
    return log->header.places[column] == ABSENT ? NULL : log->cells.at[log->header.places[column]];
}

static bool may_be_cut(const struct log *log, enum column column)
{
    return log->lines.is_open && !log->cells.ends_in_quote &&
           log->header.places[column] == (int)log->cells.count - 1;
}

static bool reject_cell(struct log *log, enum column column, const char *fault)
{
    const char *cell = cell_of(log, column);
    return reject(log,
                  text("the %s \"%.*s%s\" %s", column_names[column], MOST_QUOTED, cell,
                       strlen(cell) > MOST_QUOTED ? "..." : "", fault),
                  may_be_cut(log, column));
}

static bool has_right_count(const struct log *log)
{
    return log->cells.count >= log->header.filled && log->cells.filled <= log->header.count;
}

static bool reject_count(struct log *log)
{
    const struct cells *cells = &log->cells;
    return reject(log,
                  text("it begins \"%.*s\" and has %s, where the header has %u", MOST_QUOTED,
                       cells->at[0], text_of_count(cells->count, "cell"), log->header.filled),
                  cells->count < log->header.filled);
}

/* The action has been read. */
static const char *parse_cell(const struct log *log, enum column column, const char *cell,
                              struct row *row)
{
    const char *fault;
    switch (column) {
    case COLUMN_THREAD:
        return rmm_parse_handle(cell, &row->thread);
    case COLUMN_TIME:
        fault = rmm_parse_time(cell, &row->time);
        return fault ? fault : rmm_clock_objection(&log->clock, row->time);
    case COLUMN_POINTER:
        return row->action == RMM_FAILURE ? NULL : rmm_parse_handle(cell, &row->pointer);
    case COLUMN_SIZE:
        return !*cell && row->action == RMM_FREE ? NULL : rmm_parse_number(cell, &row->size);
    case COLUMN_STREAM:
        return rmm_parse_handle(cell, &row->stream);
    default:
        return NULL;
    }
}

/* A spreadsheet's #VALUE! is none. The fence is from a log that was pasted into Markdown. */
static bool is_comment(const char *line)
{
    return line[0] == '#' ? !line[1] || line[1] == ' ' : line[0] == '`' && !strcmp(line, "```");
}

/* False for a line that is no row. */
static bool parse_row(struct log *log, char *line, struct row *row)
{
    if (is_comment(line))
        return false;
    enum cells_fault split = cells_split(line, log->header.separator, &log->cells);
    if (split)
        return reject(log, cells_describe(split), split == CELLS_OPEN_QUOTE);
    if (!log->cells.filled)
        return false;
    *row = (struct row){0};
    if (!has_right_count(log))
        return !rmm_header_renew(&log->header, &log->cells, &log->lines) && reject_count(log);
    const char *fault = rmm_parse_action(cell_of(log, COLUMN_ACTION), &row->action);
    if (fault)
        return !rmm_header_renew(&log->header, &log->cells, &log->lines) &&
               reject_cell(log, COLUMN_ACTION, fault);
    for (enum column column = 0; column < COLUMNS; column++) {
        const char *cell = cell_of(log, column);
        if (cell && (fault = parse_cell(log, column, cell, row)))
            return reject_cell(log, column, fault);
    }
    return true;
}

/* The start of a number is a number too. A free's size is checked against its block's. */
static bool is_whole(struct log *log, const struct row *row)
{
    if (may_be_cut(log, COLUMN_SIZE) && row->action != RMM_FREE)
        return reject_cell(log, COLUMN_SIZE, "may lack digits; end the line if it is whole");
    if (may_be_cut(log, COLUMN_STREAM) && row->stream > PER_THREAD_STREAM &&
        row->stream < log->lowest_stream / 8)
        return reject_cell(log, COLUMN_STREAM, "is shorter than the others");
    if (may_be_cut(log, COLUMN_ACTION) && row->action == RMM_ALLOCATE && !row->pointer)
        return reject_cell(log, COLUMN_ACTION, "may be the start of allocate failure");
    return true;
}

static struct allocation block_of(const struct log *log, const struct row *row)
{
    return (struct allocation){.address = row->pointer,
                               .size = row->size,
                               .stream = row->stream,
                               .born = log->lines.number,
                               .context = 1,
                               .variety = STORE_DEVICE,
                               .kind = KIND_DEVICE};
}

/* It takes no memory, and is remembered only so that its free is known. */
static void add_empty_block(struct log *log, struct allocation block)
{
    struct allocation others = {0};
    live_remove(&log->empty_blocks, KIND_DEVICE, block.address, &others);
    block.size = others.size + 1;
    live_add(&log->empty_blocks, &block);
}

/* If a real block has the address too, the free is of the newer one. */
static bool remove_empty_block(struct log *log, uint64_t address, const struct allocation *real)
{
    const struct allocation *empty = live_find(&log->empty_blocks, KIND_DEVICE, address);
    if (!empty || (real && real->born > empty->born))
        return false;
    struct allocation block;
    live_remove(&log->empty_blocks, KIND_DEVICE, address, &block);
    if (--block.size)
        live_add(&log->empty_blocks, &block);
    return true;
}

static bool take_allocation(struct log *log, const struct row *row, struct event *event)
{
    event->type = EVENT_ALLOC;
    event->block = block_of(log, row);
    if (!row->size) {
        if (row->pointer)
            add_empty_block(log, event->block);
        return false;
    }
    if (!row->pointer)
        return reject_cell(log, COLUMN_POINTER, "is null, though the allocation did not fail");
    if (row->size > TRACE_MOST_LIVE_BYTES - log->trace->live_bytes)
        return reject_cell(
            log, COLUMN_SIZE,
            text("brings the live bytes above %s", text_of_size(TRACE_MOST_LIVE_BYTES)));
    if (row->pointer + row->size < row->pointer)
        return reject_cell(log, COLUMN_SIZE, "reaches past the last address");
    const struct allocation *old = live_find(&log->trace->live, KIND_DEVICE, row->pointer);
    if (old)
        return reject_cell(log, COLUMN_POINTER,
                           text("is still live from line %" PRIu64 ": rows are missing, repeated "
                                "or sorted, or several logs were joined",
                                old->born));
    live_add(&log->trace->live, &event->block);
    return true;
}

static bool take_free(struct log *log, const struct row *row, struct event *event)
{
    const struct allocation *block = live_find(&log->trace->live, KIND_DEVICE, row->pointer);
    if (!row->pointer || (!row->size && remove_empty_block(log, row->pointer, block)))
        return false;
    if (!block) {
        if (!log->unknown_frees++)
            log->first_unknown_free = log->lines.number;
        return false;
    }
    if (row->size && row->size != block->size)
        return reject_cell(log, COLUMN_SIZE,
                           text("is not the %" PRIu64 " that line %" PRIu64
                                " allocated at this pointer",
                                block->size, block->born));
    event->type = EVENT_FREE;
    event->how = HOW_PLAIN;
    return live_remove(&log->trace->live, KIND_DEVICE, row->pointer, &event->block);
}

static bool take_failure(const struct log *log, const struct row *row, struct event *event)
{
    event->type = EVENT_FAILURE;
    event->block = block_of(log, row);
    event->block.size = smaller(row->size, INT64_MAX);
    return true;
}

/* False for a row that makes no event. */
static bool take_row(struct log *log, const struct row *row, struct event *event)
{
    log->rows++;
    if (row->stream > PER_THREAD_STREAM && row->stream - 1 < log->lowest_stream - 1)
        log->lowest_stream = row->stream;
    if (log->header.places[COLUMN_TIME] != ABSENT)
        rmm_clock_advance(&log->clock, row->time, log->trace, log->lines.number);
    *event = (struct event){.time = log->clock.elapsed, .thread = row->thread};
    event->stream = row->stream;
    if (row->action == RMM_FAILURE)
        return take_failure(log, row, event);
    return row->action == RMM_FREE ? take_free(log, row, event) : take_allocation(log, row, event);
}

static void sum_up(const struct log *log)
{
    if (!log->rows)
        trace_warn(log->trace, "the log has no rows");
    if (log->unknown_frees)
        trace_warn(log->trace,
                   "left out %s of blocks that the log does not allocate, the first on line "
                   "%" PRIu64 "; it may have begun mid-run",
                   text_of_count(log->unknown_frees, "free"), log->first_unknown_free);
}

static bool next(struct trace *trace, struct event *event)
{
    struct log *log = trace->state;
    struct row row;
    for (char *line; (line = log->first_row ? log->first_row : lines_next(&log->lines));) {
        log->first_row = NULL;
        if (parse_row(log, line, &row) && is_whole(log, &row) && take_row(log, &row, event))
            return true;
    }
    sum_up(log);
    return false;
}

const struct trace_reader rmm_log_reader = {begin, next, end};
