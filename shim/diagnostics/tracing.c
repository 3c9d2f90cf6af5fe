#include "diagnostics/tracing.h"

#include "diagnostics/sites.h"
#include "observe/filename.h"
#include "observe/identity.h"

#include <inttypes.h>
#include <stdio.h>

/* Link-time optimisation would otherwise copy these into every hot hook. */
#define APART __attribute__((noinline, flatten))

/* What a short form leaves out. */
struct manner {
    uint64_t kind, flags, stream, context, device, site;
};

static struct {
    pid_t process;
    uint64_t address, stream, frees, clock;
    struct manner last_alloc, last_free;
} trace = {.last_alloc.kind = KINDS, .last_free.kind = KINDS};

static THREAD_LOCAL struct {
    uint64_t free_began;
    unsigned site;
} own;

static uint64_t step(uint64_t *last, uint64_t next)
{
    uint64_t from = *last;
    return trace_step(from, *last = next);
}

/* One handle stands for each thread's own stream. */
static uint64_t key_of(const void *stream)
{
    return (uintptr_t)stream | (stream == CU_STREAM_PER_THREAD ? recorder_thread() << 4 : 0);
}

static uint64_t number_of(const struct context *context)
{
    return context ? context->number : 0;
}

static uint64_t take_site(void)
{
    uint64_t site = own.site;
    own.site = 0;
    return site;
}

static void note_settings(void)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        char setting[256];
        const char *value = environment_value(environ, spec->name);
        if (value && spec->type != OPTION_FILE) {
            snprintf(setting, sizeof setting, "%s=%s", spec->name, value);
            recorder_write_text(TRACE_NOTE, NOTE_SETTING, setting);
        }
    }
}

static void note_identity(const struct identity *self)
{
    recorder_write_text(TRACE_NOTE, NOTE_VERSION, CUPOOL_VERSION);
    recorder_write_text(TRACE_NOTE, NOTE_HOST, self->host);
    recorder_write_text(TRACE_NOTE, NOTE_RANK, self->rank);
    recorder_write_text(TRACE_NOTE, NOTE_RANKS, self->ranks);
    const char *word = NULL;
    for (int count = 0;
         count < TRACE_MOST_WORDS && (word = command_line_word_after(self->command, word)); count++)
        recorder_write_text(TRACE_NOTE, NOTE_WORD, word);
}

static void note_open_scope(struct scope *scope, void *unused)
{
    (void)unused;
    tracing_scope(scope->name, true);
}

void tracing_start(struct peaks *peaks)
{
    if (!*state.options.trace)
        return;
    const struct identity *self = identity_get();
    trace.process = getpid();
    recorder_open_lock(state.options.trace, &state.lock); /* scopes do not wait for the start */
    recorder_write(TRACE_START,
                   (uint64_t[]){(uint64_t)trace.process, clock_read(CLOCK_REALTIME),
                                (uint64_t)state.driver_version, state.budgets.pinned.total,
                                coverage.level > COVERS_NOTHING});
    note_settings();
    note_identity(self);
    tracing_fact(FACT_CLOCK, 0, 0, 0); /* tells a replay that this trace has facts */
    peaks_each_open_scope(peaks, note_open_scope, NULL);
    state_unlock();
    recorder_make_room();
}

void tracing_finish(void)
{
    /* A child may have run no fork handlers, as after _Fork(). */
    if (trace.process != getpid())
        return;
    const struct counters *counters = &state.table.counters;
    if (!lock_is_mine(&state.lock)) /* as when a signal handler exits */
        LOCKED(recorder_write(TRACE_MISUSE, (uint64_t[]){counters->bad_frees, counters->wrong_sizes,
                                                         counters->stale_records}));
    recorder_close();
}

void tracing_set_site(const struct site *site)
{
    if (!*state.options.trace)
        return;
    state_lock();
    if (tracing_is_on())
        sites_record();
    state_unlock();
    own.site = site->id < TRACE_MOST_SITES ? site->id : 0;
}

SLOW_PATH void tracing_failure(enum kind kind, uint64_t size, const struct device *device)
{
    state_lock();
    recorder_tick();
    recorder_write(TRACE_FAILURE, (uint64_t[]){kind, size, tracing_number_of(device), take_site()});
    recorder_hurry(); /* many programs abort next */
    state_unlock();
}

static bool is_short(struct manner *last, struct manner manner, uint64_t address)
{
    bool same = last->kind == manner.kind && last->flags == manner.flags &&
                last->stream == manner.stream && last->context == manner.context &&
                last->device == manner.device && last->site == manner.site;
    if (!same)
        *last = manner;
    return same && (address | trace.address) % TRACE_SHORT_UNIT == 0;
}

static uint64_t short_step(uint64_t address)
{
    uint64_t from = trace.address;
    return trace_step(from / TRACE_SHORT_UNIT, (trace.address = address) / TRACE_SHORT_UNIT);
}

static unsigned flags_for(enum backing_id backing)
{
    return (unsigned)(backing + 1) << TRACE_BACKING_SHIFT;
}

APART void tracing_alloc(const struct record *record, enum backing_id backing, const void *stream,
                         unsigned flags)
{
    if (!tracing_is_on())
        return;
    struct manner manner = {record->kind,
                            flags | flags_for(backing) | (record->block ? TRACE_IN_SLAB : 0),
                            key_of(stream),
                            number_of(record->span->context),
                            (uint64_t)record->span->device + 1,
                            record->kind == KIND_ADOPTED || flags & TRACE_RETURNS ? 0
                                                                                  : take_site()};
    recorder_tick();
    if (is_short(&trace.last_alloc, manner, record->address))
        recorder_write(TRACE_ALLOC_AGAIN, (uint64_t[]){short_step(record->address), record->size});
    else
        recorder_write(TRACE_ALLOC, (uint64_t[]){manner.kind, manner.flags,
                                                 step(&trace.address, record->address),
                                                 record->size, step(&trace.stream, manner.stream),
                                                 manner.context, manner.device, manner.site});
}

APART void tracing_free(const struct record *record, enum trace_how how, const void *stream)
{
    if (!tracing_is_on())
        return;
    struct manner manner = {record->kind, how, .stream = key_of(stream)};
    trace.frees++;
    own.free_began = trace.clock = recorder_tick();
    if (is_short(&trace.last_free, manner, record->address))
        recorder_write(TRACE_FREE_AGAIN, (uint64_t[]){short_step(record->address)});
    else
        recorder_write(TRACE_FREE,
                       (uint64_t[]){manner.kind, how, step(&trace.address, record->address),
                                    step(&trace.stream, manner.stream)});
}

SLOW_PATH void tracing_miss(const struct pool *pool, uint64_t size, const void *ordered_on)
{
    const struct context *context = pool->owner;
    uint64_t flags = flags_for(backing_id_of(pool->backing)) | (ordered_on ? TRACE_ORDERED : 0);
    uint64_t device = tracing_number_of(pool->backing->on_device ? context->device : NULL);
    if (pool->budget->in_transit)
        tracing_fact(FACT_PASSED_OVER, 0, 0, 0);
    recorder_write(TRACE_MISS,
                   (uint64_t[]){flags, size, key_of(ordered_on), context->number, device});
}

void tracing_shape(enum trace_fact fact, const struct pool *pool, uint64_t size, uint64_t shape)
{
    const struct context *context = pool->owner;
    uint64_t backing = (uint64_t)backing_id_of(pool->backing);
    tracing_fact(fact, trace_pool(context->number, tracing_number_of(context->device), backing),
                 size, shape);
}

APART void tracing_outcome(enum trace_outcome outcome)
{
    if (outcome > OUTCOME_STREAM_CACHE ||
        !recorder_amend(TRACE_FREE_AGAIN, TRACE_FREE_QUIET + outcome))
        recorder_write(TRACE_ORDER, (uint64_t[]){outcome});
}

APART void tracing_wait(enum wait_reason reason)
{
    if (tracing_is_on())
        recorder_write(TRACE_WAIT, (uint64_t[]){reason, recorder_tick() - own.free_began});
}

APART struct milestone tracing_park(uint64_t queue)
{
    recorder_write(TRACE_PARK, &queue);
    return (struct milestone){queue, trace.frees, true};
}

struct milestone tracing_milestone(const void *stream)
{
    return (struct milestone){tracing_is_on() ? key_of(stream) : 0, trace.frees, false};
}

APART void tracing_done(struct milestone milestone)
{
    uint64_t key = milestone.is_queue ? milestone.key : step(&trace.stream, milestone.key);
    recorder_write(milestone.is_queue ? TRACE_UNPARK : TRACE_DONE,
                   (uint64_t[]){key, trace.frees - milestone.frees});
}

SLOW_PATH void tracing_slab(const struct span *slab)
{
    recorder_tick();
    recorder_write(TRACE_SLAB, (uint64_t[]){slab->listed, backings[slab->backing].kind,
                                            slab->range.base, slab->range.size,
                                            number_of(slab->context), (uint64_t)slab->device + 1});
}

void tracing_scope(const char *name, bool begins)
{
    if (!tracing_is_on())
        return;
    recorder_tick();
    recorder_write_text(TRACE_SCOPE, begins, name);
}

void tracing_device(const struct device *device, const char *name)
{
    if (device->budget->integrated)
        tracing_fact(FACT_INTEGRATED, 0, 0, 0);
    recorder_write(TRACE_DEVICE, (uint64_t[]){tracing_number_of(device), device->budget->total});
    recorder_write_text(TRACE_NOTE, NOTE_GPU, name);
}

SLOW_PATH void tracing_fact(enum trace_fact fact, uint64_t first, uint64_t second, uint64_t third)
{
    if (!tracing_is_on())
        return;
    uint64_t time = recorder_tick();
    if (fact == FACT_CLOCK)
        trace.clock = time;
    char text[64];
    snprintf(text, sizeof text, "%" PRIu64 " %" PRIu64 " %" PRIu64, first, second, third);
    recorder_write_text(TRACE_NOTE, fact, text);
}

void tracing_abilities(void)
{
    const struct abilities *abilities = &state.abilities;
    tracing_fact(FACT_ABILITIES, abilities->splits, abilities->splits_large,
                 abilities->releases_freely);
}

uint64_t tracing_clock(void)
{
    return trace.clock - trace.clock % POLICY_CLOCK_STEP;
}

SLOW_PATH void tracing_mark(enum trace_tag tag, uint64_t field)
{
    recorder_tick();
    recorder_write(tag, &field);
}
