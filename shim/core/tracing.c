#include "core/tracing.h"

#include "core/context.h"
#include "core/sites.h"
#include "core/statistics.h"
#include "observe/filename.h"
#include "observe/host.h"
#include "observe/identity.h"

#include <stdio.h>

/* Link-time optimisation would otherwise copy these into every hot hook. */
#define APART __attribute__((noinline))

static _Thread_local struct {
    uint64_t free_began;
    unsigned site;
} own __attribute__((tls_model("initial-exec")));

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
    uint64_t host_memory = host_total_memory();
    books_lock(); /* scopes do not wait for the start */
    recorder_open(books.options.trace);
    recorder_write(TRACE_START, (uint64_t[]){(uint64_t)getpid(), clock_read(CLOCK_REALTIME),
                                             (uint64_t)books.driver_version, host_memory,
                                             !driver_is_reached_unseen});
    note_settings();
    note_identity(self);
    periods_each_open_scope(&statistics_periods, note_open_scope, NULL);
    books_unlock();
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

APART void tracing_alloc(const struct record *record, int variety, const void *stream,
                         unsigned flags)
{
    if (!recorder_is_on)
        return;
    flags |= (record->block ? TRACE_IN_SLAB : 0) | (unsigned)(variety + 1) << TRACE_VARIETY_SHIFT;
    uint64_t site = record->kind == KIND_ADOPTED || flags & TRACE_RETURNS ? 0 : take_site();
    recorder_tick();
    recorder_write(TRACE_ALLOC,
                   (uint64_t[]){record->kind, flags, step(&last_address, record->address),
                                record->size, step(&last_stream, key_of(stream)),
                                number_of(record->span->context),
                                (uint64_t)record->span->device + 1, site});
}

APART void tracing_free(const struct record *record, enum trace_how how, const void *stream)
{
    if (!recorder_is_on)
        return;
    frees_so_far++;
    own.free_began = recorder_tick();
    recorder_write(TRACE_FREE, (uint64_t[]){record->kind, how, step(&last_address, record->address),
                                            step(&last_stream, key_of(stream))});
}

APART void tracing_order(enum trace_outcome outcome)
{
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
