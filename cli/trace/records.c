/* The reader of our own traces: from records to events, each checked against those before it. */
#include "trace/about.h"
#include "trace/reader.h"

#include <inttypes.h>

/* A parked queue is given as a stream, whose key no handle has. */
#define QUEUE (1ULL << 63)

struct records {
    struct decoder record;
    struct trace *trace;
    struct live slabs;
    uint64_t address, stream, frees, slab_bytes;
    struct allocation last_alloc;
    struct {
        enum kind kind;
        enum trace_how how;
        uint64_t stream;
    } last_free;
    bool owes_order; /* the last record stands for two events */
    size_t sites, open_scopes, scopes_left_out;
    json_t *frames, *scopes; /* how often each name is open */
};

static uint64_t field_below(struct records *self, unsigned index, uint64_t limit, const char *what)
{
    uint64_t value = self->record.fields[index];
    if (value >= limit)
        decoder_refuse(&self->record, "%" PRIu64 " is no %s", value, what);
    return value;
}

static enum kind kind_at(struct records *self, unsigned index)
{
    return (enum kind)field_below(self, index, KINDS, "kind of memory");
}

static int16_t device_at(struct records *self, unsigned index)
{
    return (int16_t)(field_below(self, index, TRACE_MOST_DEVICES + 1, "device") - 1);
}

static uint32_t context_at(struct records *self, unsigned index)
{
    return (uint32_t)field_below(self, index, UINT32_MAX, "context");
}

static uint32_t site_at(struct records *self, unsigned index)
{
    return (uint32_t)field_below(self, index, self->sites, "call site that has been named");
}

static uint64_t size_at(struct records *self, unsigned index)
{
    if (!self->record.fields[index])
        decoder_refuse(&self->record, "a size is zero");
    return field_below(self, index, TRACE_MOST_LIVE_BYTES, "likely size");
}

static uint64_t step_at(const struct records *self, unsigned index, uint64_t *last)
{
    return *last = trace_take_step(*last, self->record.fields[index]);
}

static void add(struct records *self, struct live *live, struct allocation *block)
{
    if (!kind_has_handles(block->kind) && block->address + block->size < block->address)
        decoder_refuse(&self->record, "%#" PRIx64 " reaches past the last address", block->address);
    if (live_find(live, block->kind, block->address))
        decoder_refuse(&self->record, "%#" PRIx64 " is allocated while it is live", block->address);
    live_add(live, block);
}

static void take_out(struct records *self, struct live *live, enum kind kind, uint64_t address,
                     struct allocation *block)
{
    if (!live_remove(live, kind, address, block))
        decoder_refuse(&self->record, "%#" PRIx64 " is freed while it is not live", address);
}

static uint64_t short_step_at(struct records *self, unsigned index)
{
    uint64_t units = trace_take_step(self->address / TRACE_SHORT_UNIT, self->record.fields[index]);
    return self->address = units * TRACE_SHORT_UNIT;
}

static struct allocation flags_at(struct records *self, unsigned index)
{
    uint64_t flags =
        field_below(self, index, (BACKINGS + 1) << TRACE_BACKING_SHIFT, "set of flags");
    return (struct allocation){.in_slab = flags & TRACE_IN_SLAB,
                               .ordered = flags & TRACE_ORDERED,
                               .returns = flags & TRACE_RETURNS,
                               .backing = (int8_t)((flags >> TRACE_BACKING_SHIFT) - 1)};
}

static void take_alloc(struct records *self, struct event *event)
{
    struct allocation *block = &self->last_alloc;
    if (self->record.tag == TRACE_ALLOC) {
        *block = flags_at(self, 1);
        block->kind = kind_at(self, 0);
        block->address = step_at(self, 2, &self->address);
        block->size = size_at(self, 3);
        block->stream = step_at(self, 4, &self->stream);
        block->context = context_at(self, 5);
        block->device = device_at(self, 6);
        block->site = site_at(self, 7);
    } else if (block->size) {
        block->address = short_step_at(self, 0);
        block->size = size_at(self, 1);
    } else {
        decoder_refuse(&self->record, "the first allocation is in the short form");
    }
    if (block->returns && !self->frees)
        decoder_refuse(&self->record, "a block comes back before any was freed");
    event->type = EVENT_ALLOC;
    event->block = *block;
    event->block.born = event->time;
    add(self, &self->trace->live, &event->block);
}

static void take_free(struct records *self, struct event *event)
{
    if (self->record.tag == TRACE_FREE) {
        self->last_free.kind = kind_at(self, 0);
        self->last_free.how = (enum trace_how)field_below(self, 1, HOWS, "way to free");
        step_at(self, 2, &self->address);
        self->last_free.stream = step_at(self, 3, &self->stream);
    } else {
        short_step_at(self, 0);
    }
    event->type = EVENT_FREE;
    event->how = self->last_free.how;
    event->stream = self->last_free.stream;
    take_out(self, &self->trace->live, self->last_free.kind, self->address, &event->block);
    self->frees++;
    self->owes_order = self->record.tag >= TRACE_FREE_QUIET;
}

static void take_miss(struct records *self, struct event *event)
{
    event->type = EVENT_MISS;
    event->block = flags_at(self, 0);
    event->block.size = smaller(self->record.fields[1], TRACE_MOST_LIVE_BYTES); /* it may fail */
    event->block.stream = self->record.fields[2];
    event->block.context = context_at(self, 3);
    event->block.device = device_at(self, 4);
    if (!event->block.size)
        decoder_refuse(&self->record, "a size is zero");
}

static void take_failure(struct records *self, struct event *event)
{
    event->type = EVENT_FAILURE;
    event->block = (struct allocation){.kind = kind_at(self, 0),
                                       .size = smaller(self->record.fields[1], INT64_MAX),
                                       .device = device_at(self, 2),
                                       .site = site_at(self, 3)};
}

static void take_slab(struct records *self, struct event *event)
{
    const uint64_t *fields = self->record.fields;
    if (!fields[0]) {
        event->type = EVENT_SLAB_GONE;
        take_out(self, &self->slabs, kind_at(self, 1), fields[2], &event->block);
        self->slab_bytes -= event->block.size;
        return;
    }
    event->type = EVENT_SLAB;
    event->block = (struct allocation){.kind = kind_at(self, 1),
                                       .address = fields[2],
                                       .size = size_at(self, 3),
                                       .context = context_at(self, 4),
                                       .device = device_at(self, 5),
                                       .born = event->time};
    if (!backing_exists_for(event->block.kind))
        decoder_refuse(&self->record, "a slab is of %s memory", kind_names[event->block.kind]);
    if ((self->slab_bytes += event->block.size) > TRACE_MOST_LIVE_BYTES)
        decoder_refuse(&self->record, "the slabs add up to more than any machine has");
    add(self, &self->slabs, &event->block);
}

static void take_wait(struct records *self, struct event *event)
{
    event->type = EVENT_WAIT;
    event->reason = (enum wait_reason)field_below(self, 0, WAIT_REASONS, "reason to wait");
    event->since = event->time - smaller(self->record.fields[1], event->time);
}

/* A program that forgets to end a scope in a loop still has a trace worth reading. */
static bool take_scope(struct records *self, struct event *event)
{
    bool begins = self->record.fields[0];
    const char *name = event->name = self->record.text;
    if (begins && self->open_scopes == TRACE_MOST_OPEN_SCOPES) {
        if (!self->scopes_left_out++)
            trace_warn(self->trace,
                       "more than %d scopes are open at once, so \"%.100s\" and later ones are "
                       "left out; does each begin have its end?",
                       TRACE_MOST_OPEN_SCOPES, name);
        return false;
    }
    json_int_t open = json_integer_value(json_object_get(self->scopes, name)) + (begins ? 1 : -1);
    if (open < 0 && self->scopes_left_out)
        return false;
    if (open < 0)
        decoder_refuse(&self->record, "the scope \"%.100s\" ends, and has not begun", name);
    self->open_scopes += begins ? 1 : SIZE_MAX;
    if (open)
        json_object_set_new_nocheck(self->scopes, name, json_integer(open));
    else
        json_object_del(self->scopes, name);
    event->type = begins ? EVENT_SCOPE_BEGIN : EVENT_SCOPE_END;
    return true;
}

static void take_hint(struct records *self, struct event *event)
{
    const uint64_t *fields = self->record.fields;
    switch (self->record.tag) {
    case TRACE_DEVICE:
        event->type = EVENT_DEVICE;
        event->block = (struct allocation){.device = device_at(self, 0), .size = size_at(self, 1)};
        return;
    case TRACE_CONTEXT_END:
        event->type = EVENT_CONTEXT_END;
        event->block = (struct allocation){.context = context_at(self, 0)};
        return;
    case TRACE_DONE:
    case TRACE_UNPARK:
        event->type = EVENT_DONE;
        event->stream =
            self->record.tag == TRACE_DONE ? step_at(self, 0, &self->stream) : QUEUE | fields[0];
        event->frees = self->frees - field_below(self, 1, self->frees + 1, "count of frees so far");
        return;
    case TRACE_IDLE:
        event->type = EVENT_IDLE;
        return;
    case TRACE_TRIM:
        event->type = EVENT_TRIM;
        event->graphs = fields[0];
        return;
    default:
        event->type = EVENT_MISUSE;
        event->bad_frees = field_below(self, 0, INT64_MAX, "count");
        event->wrong_sizes = field_below(self, 1, INT64_MAX, "count");
        event->stale_records = field_below(self, 2, INT64_MAX, "count");
    }
}

static void take_fact(struct records *self, struct event *event)
{
    event->type = EVENT_FACT;
    event->fact = (enum trace_fact)self->record.fields[0];
    char *rest = self->record.text;
    for (size_t i = 0; i < sizeof event->numbers / sizeof *event->numbers; i++)
        event->numbers[i] = strtoull(rest, &rest, 10);
    if (*rest)
        decoder_refuse(&self->record, "a note for replays is not three numbers");
}

/* False if the record is no event. */
static bool take(struct records *self, struct event *event)
{
    event->time = self->record.time;
    event->thread = self->record.thread;
    switch (self->record.tag) {
    case TRACE_ALLOC:
    case TRACE_ALLOC_AGAIN:
        take_alloc(self, event);
        return true;
    case TRACE_MISS:
        take_miss(self, event);
        return true;
    case TRACE_FREE:
    case TRACE_FREE_AGAIN:
    case TRACE_FREE_QUIET:
    case TRACE_FREE_FENCED:
    case TRACE_FREE_STREAM_CACHE:
        take_free(self, event);
        return true;
    case TRACE_ORDER:
        event->type = EVENT_ORDER;
        event->outcome = (enum trace_outcome)field_below(self, 0, OUTCOMES, "outcome of a free");
        if (event->outcome == OUTCOME_PARKED)
            decoder_refuse(&self->record, "a parked block has no queue");
        return true;
    case TRACE_PARK:
        event->type = EVENT_ORDER;
        event->outcome = OUTCOME_PARKED;
        event->stream = QUEUE | self->record.fields[0];
        return true;
    case TRACE_WAIT:
        take_wait(self, event);
        return true;
    case TRACE_FAILURE:
        take_failure(self, event);
        return true;
    case TRACE_SLAB:
        take_slab(self, event);
        return true;
    case TRACE_SCOPE:
        return take_scope(self, event);
    case TRACE_NOTE:
        if (self->record.fields[0] >= NOTES && self->record.fields[0] < FACTS_END) {
            take_fact(self, event);
            return true;
        }
        __attribute__((fallthrough));
    case TRACE_START:
    case TRACE_FRAME:
    case TRACE_SITE:
        about_take(self->trace->about, &self->record, self->frames);
        self->sites = json_array_size(json_object_get(self->trace->about, "sites"));
        return false;
    default:
        take_hint(self, event);
        return true;
    }
}

static void note_end(struct records *self)
{
    struct trace *trace = self->trace;
    bool stopped = self->record.fields[0];
    set_text(trace->about, "ending", stopped ? "stopped" : "exit");
    if (stopped)
        trace_warn(trace, "it stops before the program's exit, because the file could not grow");
    if (input_need(&trace->input, 1) && *trace->input.at != TRACE_UNWRITTEN)
        input_refuse(&trace->input,
                     "more follows its end, at byte %" PRIu64 "; traces cannot be joined",
                     input_offset(&trace->input));
}

static void note_cut(struct records *self)
{
    set_text(self->trace->about, "ending", "cut");
    trace_warn(self->trace, "it is cut off at byte %" PRIu64 " (%s); reading up to there",
               self->record.offset,
               decoder_has_gap(&self->record)
                   ? "a gap: it is damaged, or still being written"
                   : "it was truncated, or the program was killed or is still running");
}

static bool next(struct trace *trace, struct event *event)
{
    struct records *self = trace->state;
    if (self->owes_order) {
        self->owes_order = false;
        *event =
            (struct event){EVENT_ORDER, self->record.time, self->record.thread,
                           .outcome = (enum trace_outcome)(self->record.tag - TRACE_FREE_QUIET)};
        return true;
    }
    while (decoder_next(&self->record)) {
        if (!self->sites && self->record.tag != TRACE_START)
            decoder_refuse(&self->record, "the first record is not the start");
        if (self->record.tag == TRACE_END) {
            trace->time = self->record.time;
            note_end(self);
            return false;
        }
        if (take(self, event))
            return true;
    }
    note_cut(self);
    return false;
}

static void *begin(struct trace *trace)
{
    struct records *self = trace->state = allocate(sizeof *self);
    self->trace = trace;
    self->frames = json_array();
    self->scopes = json_object();
    decoder_begin(&self->record, &trace->input);
    return self;
}

static void end(void *state)
{
    struct records *self = state;
    live_clear(&self->slabs);
    json_decref(self->frames);
    json_decref(self->scopes);
}

const struct trace_reader records_reader = {begin, next, end};
