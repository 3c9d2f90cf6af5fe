#include "core/tracing.h"

#include "core/context.h"
#include "core/sites.h"
#include "core/statistics.h"
#include "observe/filename.h"
#include "observe/host.h"
#include "observe/identity.h"

#include <stdio.h>

/* Link-time optimisation would otherwise copy these into every hot hook. */
#define APART __attribute__((noinline, flatten))

static _Thread_local struct {
    uint64_t free_began;
    unsigned site;
} own __attribute__((tls_model("initial-exec")));

static pid_t traced_process;
static uint64_t last_address, last_stream, frees_so_far;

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
    for (int count = 0; count < TRACE_MOST_WORDS && (word = identity_word_after(word)); count++)
        recorder_write_text(TRACE_NOTE, NOTE_WORD, word);
}

static void note_open_scope(struct scope *scope, void *unused)
{
    (void)unused;
    tracing_scope(scope->name, true);
}

void tracing_start(void)
{
    if (!*books.options.trace)
        return;
    const struct identity *self = identity_get();
    traced_process = getpid();
    uint64_t host_memory = host_total_memory();
    books_lock(); /* scopes do not wait for the start */
    recorder_open(books.options.trace);
    recorder_write(TRACE_START, (uint64_t[]){(uint64_t)traced_process, clock_read(CLOCK_REALTIME),
                                             (uint64_t)books.driver_version, host_memory,
                                             !driver_is_reached_unseen});
    note_settings();
    note_identity(self);
    periods_each_open_scope(&statistics_periods, note_open_scope, NULL);
    books_unlock();
}

bool tracing_is_ours(void)
{
    return traced_process == getpid();
}

void tracing_finish(void)
{
    const struct counters *counters = &books.table.counters;
    recorder_write(TRACE_MISUSE, (uint64_t[]){counters->bad_frees, counters->wrong_sizes,
                                              counters->stale_records});
    recorder_close();
}

void tracing_set_site(const struct site *site)
{
    if (!*books.options.trace)
        return;
    books_lock();
    if (recorder_is_on)
        sites_record();
    books_unlock();
    own.site = site->id < TRACE_MOST_SITES ? site->id : 0;
}

SLOW_PATH void tracing_failure(enum kind kind, uint64_t size, int device)
{
    books_lock();
    recorder_tick();
    recorder_write(TRACE_FAILURE, (uint64_t[]){kind, size, (uint64_t)device + 1, take_site()});
    books_unlock();
}

SLOW_PATH void tracing_failure_here(enum kind kind, uint64_t size, const void *stream)
{
    if (!*books.options.trace)
        return;
    int device = NO_DEVICE;
    if (kind_is_on_contexts_device(kind)) {
        struct context *context =
            stream ? context_lock_for((CUstream)stream) : context_lock_current();
        device = context ? context->device->ordinal : NO_DEVICE;
        context_unlock(context);
    }
    tracing_failure(kind, size, device);
}

/* What a short form leaves out. */
struct manner {
    uint64_t kind, flags, stream, context, device, site;
};

static bool is_short(struct manner *last, struct manner manner, uint64_t address)
{
    bool same = last->kind == manner.kind && last->flags == manner.flags &&
                last->stream == manner.stream && last->context == manner.context &&
                last->device == manner.device && last->site == manner.site;
    if (!same)
        *last = manner;
    return same && (address | last_address) % TRACE_SHORT_UNIT == 0;
}

static uint64_t short_step(uint64_t address)
{
    uint64_t from = last_address;
    return trace_step(from / TRACE_SHORT_UNIT, (last_address = address) / TRACE_SHORT_UNIT);
}

static unsigned flags_for(int variety)
{
    return (unsigned)(variety + 1) << TRACE_VARIETY_SHIFT;
}

APART void tracing_alloc(const struct record *record, int variety, const void *stream,
                         unsigned flags)
{
    static struct manner last = {.kind = KINDS};
    if (!recorder_is_on)
        return;
    struct manner manner = {record->kind,
                            flags | flags_for(variety) | (record->block ? TRACE_IN_SLAB : 0),
                            key_of(stream),
                            number_of(record->span->context),
                            (uint64_t)record->span->device + 1,
                            record->kind == KIND_ADOPTED || flags & TRACE_RETURNS ? 0
                                                                                  : take_site()};
    recorder_tick();
    if (is_short(&last, manner, record->address))
        recorder_write(TRACE_ALLOC_AGAIN, (uint64_t[]){short_step(record->address), record->size});
    else
        recorder_write(TRACE_ALLOC,
                       (uint64_t[]){manner.kind, manner.flags, step(&last_address, record->address),
                                    record->size, step(&last_stream, manner.stream), manner.context,
                                    manner.device, manner.site});
}

APART void tracing_free(const struct record *record, enum trace_how how, const void *stream)
{
    static struct manner last = {.kind = KINDS};
    if (!recorder_is_on)
        return;
    struct manner manner = {record->kind, how, .stream = key_of(stream)};
    frees_so_far++;
    own.free_began = recorder_tick();
    if (is_short(&last, manner, record->address))
        recorder_write(TRACE_FREE_AGAIN, (uint64_t[]){short_step(record->address)});
    else
        recorder_write(TRACE_FREE,
                       (uint64_t[]){manner.kind, how, step(&last_address, record->address),
                                    step(&last_stream, manner.stream)});
}

SLOW_PATH void tracing_miss(const struct store *store, uint64_t size, const void *ordered_on)
{
    bool on_device = store->variety == STORE_DEVICE;
    recorder_write(TRACE_MISS,
                   (uint64_t[]){flags_for((int)store->variety) | (ordered_on ? TRACE_ORDERED : 0),
                                size, key_of(ordered_on), store->context->number,
                                on_device ? (uint64_t)store->context->device->ordinal + 1 : 0});
}

APART void tracing_order(enum trace_outcome outcome)
{
    if (outcome > OUTCOME_STASHED || !recorder_amend(TRACE_FREE_AGAIN, TRACE_FREE_QUIET + outcome))
        recorder_write(TRACE_ORDER, (uint64_t[]){outcome});
}

APART void tracing_wait(enum wait_reason reason)
{
    if (recorder_is_on)
        recorder_write(TRACE_WAIT, (uint64_t[]){reason, recorder_tick() - own.free_began});
}

APART void tracing_park(uint64_t lane, struct point *points)
{
    points->milestone = (struct milestone){lane, frees_so_far, true};
    recorder_write(TRACE_PARK, &lane);
}

struct milestone tracing_milestone(const void *stream)
{
    return (struct milestone){recorder_is_on ? key_of(stream) : 0, frees_so_far, false};
}

APART void tracing_done(struct milestone milestone)
{
    uint64_t key = milestone.is_lane ? milestone.key : step(&last_stream, milestone.key);
    recorder_write(milestone.is_lane ? TRACE_UNPARK : TRACE_DONE,
                   (uint64_t[]){key, frees_so_far - milestone.frees});
}

SLOW_PATH void tracing_slab(const struct span *slab)
{
    recorder_tick();
    recorder_write(TRACE_SLAB,
                   (uint64_t[]){slab->listed,
                                slab->variety == STORE_DEVICE ? KIND_DEVICE : KIND_PINNED,
                                slab->range.base, slab->range.size, number_of(slab->context),
                                (uint64_t)slab->device + 1});
}

void tracing_scope(const char *name, bool begins)
{
    if (!recorder_is_on)
        return;
    recorder_tick();
    recorder_write_text(TRACE_SCOPE, begins, name);
}

void tracing_device(int ordinal, uint64_t total, const char *name)
{
    recorder_write(TRACE_DEVICE, (uint64_t[]){(uint64_t)ordinal + 1, total});
    recorder_write_text(TRACE_NOTE, NOTE_GPU, name);
}

SLOW_PATH void tracing_mark(enum trace_tag tag, uint64_t field)
{
    recorder_tick();
    recorder_write(tag, &field);
}
