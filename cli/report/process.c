#include "report/process.h"

#include "replay/settings.h"
#include "replay/timeline.h"
#include "sites/pools.h"
#include "sites/symbols.h"
#include "trace/about.h"
#include "trace/snapshot.h"

#include <math.h>
#include <string.h>

enum { MOST_SLAB_MAPS = 256 };

/* A place in the list of live blocks. It is vacant if the holder has no blocks. */
struct live_block {
    struct holder holder;
    uint64_t address;
    bool in_slab;
};

/* One reading of the trace. The first finds `peak_event`, and the second fills `blocks`. */
struct visit {
    struct process *process;
    struct tally tally;
    LIST(struct live_block) blocks; /* by slot */
    uint64_t events, peak_event, failures;
    struct work work;
    struct growth_watch *growth;
};

struct slabs {
    LIST(struct slab_use *);
};

struct shading {
    struct range range; /* first, so that a range is its shading */
    double filled[CELLS];
};

static void count_alloc(struct process *process, const struct allocation *block)
{
    usage_enter(&process->kinds[block->kind], block->size, !block->returns);
    if (block->returns || block->kind == KIND_ADOPTED)
        return;
    int power = block->size < 2 ? 0 : 64 - __builtin_clzll(block->size - 1);
    struct size_bin *bin = &process->totals.sizes[power];
    bin->allocs++;
    bin->bytes = capped_sum(bin->bytes, block->size);
    process->totals.allocs++;
    if (!block->in_slab)
        process->totals.driver_allocs++;
}

static void count_fact(struct totals *totals, const struct event *event)
{
    if (event->fact == FACT_TAKEN) {
        totals->driver_allocs -= totals->driver_allocs != 0; /* the next one counts itself */
    } else if (event->fact == FACT_SLEPT) {
        totals->sleeps++;
    } else if (event->fact == FACT_WOKE) {
        totals->wakes++;
        totals->wake_ns = capped_sum(totals->wake_ns, event->numbers[1]);
    } else if (event->fact == FACT_AWAY) {
        totals->peak_sleeping = larger(totals->peak_sleeping, capped_sum(0, event->numbers[0]));
        totals->peak_spilled = larger(totals->peak_spilled, capped_sum(0, event->numbers[1]));
    }
}

static void count(struct process *process, const struct event *event)
{
    struct totals *totals = &process->totals;
    if ((event->type == EVENT_ALLOC || event->type == EVENT_FAILURE) && event->block.site)
        process->has_sites = true;
    if (event->type == EVENT_ALLOC) {
        count_alloc(process, &event->block);
    } else if (event->type == EVENT_FREE) {
        usage_leave(&process->kinds[event->block.kind], event->block.size);
    } else if (event->type == EVENT_FAILURE) {
        totals->failures++;
    } else if (event->type == EVENT_SLAB && !kind_has_handles(event->block.kind)) {
        totals->driver_allocs++;
    } else if (event->type == EVENT_FACT) {
        count_fact(totals, event);
    } else if (event->type == EVENT_ORDER) {
        totals->outcomes[event->outcome]++;
    } else if (event->type == EVENT_WAIT) {
        uint64_t *waited = &totals->wait_ns[event->reason];
        *waited = capped_sum(*waited, event->time - event->since);
        totals->waits[event->reason]++;
    }
}

static bool is_of_block(const struct event *event)
{
    return event->type == EVENT_ALLOC || event->type == EVENT_FREE;
}

static void survey_event(const struct event *event, void *argument)
{
    struct visit *survey = argument;
    struct process *process = survey->process;
    survey->events++;
    count(process, event);
    bool moves_level = tally_take(&survey->tally, event);
    scopes_take(&process->scopes, event, survey->tally.level.live);
    if (event->type == EVENT_FAILURE || (moves_level && is_of_block(event)))
        origins_take(&process->origins, event);
    if (event_is_new_block(event)) {
        if (!survey->work.allocs++)
            survey->work.begin = event->time;
        survey->work.end = event->time;
    }
    if (!moves_level)
        return;
    if (survey->tally.level.live > process->peaks.live)
        survey->peak_event = survey->events;
    peaks_take(&process->peaks, event->time, survey->tally.level);
    series_add(&process->series, event->time, survey->tally.level);
}

static void list_slabs(struct range *tree, struct slabs *slabs)
{
    for (; tree; tree = tree->higher) {
        list_slabs(tree->lower, slabs);
        *APPEND(*slabs) = (struct slab_use *)tree;
    }
}

/* Among equals, the emptier slab says more about where the memory went. */
static int by_size(const void *first, const void *second)
{
    const struct slab_use *one = *(const struct slab_use *const *)first;
    const struct slab_use *other = *(const struct slab_use *const *)second;
    int order = ORDER(other->range.size, one->range.size);
    return order ? order : ORDER(one->used, other->used);
}

static void shade(struct shading *shading, const struct live_block *block)
{
    double cell_bytes = (double)shading->range.size / CELLS;
    double from = (double)(block->address - shading->range.base) / cell_bytes;
    double to = from + (double)block->holder.bytes / cell_bytes;
    for (int cell = (int)from; cell < CELLS && cell < to; cell++)
        shading->filled[cell] += fmin(to, cell + 1) - fmax(from, cell);
}

static void draw_maps(const struct visit *visit, struct moment *moment)
{
    struct shading *shadings = allocate(moment->maps.count * sizeof *shadings);
    struct range *mapped = NULL, *found;
    for (size_t i = 0; i < moment->maps.count; i++) {
        shadings[i].range = moment->maps.at[i].slab.range;
        ranges_insert(&mapped, &shadings[i].range);
    }
    FOR_EACH (block, visit->blocks)
        if (block->in_slab && (found = ranges_find(mapped, block->address, 1)))
            shade((struct shading *)found, block);
    /* Rounds up, so that the one small block that keeps a slab shows; but not a rounding error. */
    for (size_t i = 0; i < moment->maps.count; i++)
        for (int cell = 0; cell < CELLS; cell++)
            moment->maps.at[i].cells[cell] =
                (char)('0' + (int)fmin(9, ceil(9 * shadings[i].filled[cell] - 1e-9)));
    free(shadings);
}

/* Adds the live blocks to any holders that the moment already has. */
static void take_holders(const struct visit *visit, struct moment *moment, uint64_t time)
{
    moment->time = time;
    moment->level = visit->tally.level;
    FOR_EACH (block, visit->blocks)
        if (block->holder.blocks)
            holders_add(&moment->holders, block->holder);
    holders_rank(&moment->holders);
}

static void take_moment(const struct visit *visit, struct moment *moment, uint64_t time)
{
    take_holders(visit, moment, time);
    struct slabs slabs = {0};
    list_slabs(visit->tally.slabs, &slabs);
    SORT(slabs, by_size);
    moment->slabs = slabs.count;
    FOR_EACH (slab, slabs) {
        if (!(*slab)->blocks)
            moment->empty_slabs++;
        moment->slab_bytes += slab_use_size(*slab);
        moment->slab_live_bytes += (*slab)->used;
        if (moment->maps.count < MOST_SLAB_MAPS)
            APPEND(moment->maps)->slab = **slab;
    }
    free(slabs.at);
    draw_maps(visit, moment);
}

/* With the size that CUPOOL_LIMIT gave it. A log's device is only a replay's. */
static struct device_tally device_as_seen(struct visit *visit, int ordinal)
{
    const struct trace *trace = visit->process->trace;
    struct device_tally device = *tally_device(&visit->tally, ordinal);
    struct options options;
    settings_of_trace(&options, trace);
    uint64_t limit = trace->is_log ? 0 : amount_of(options.limit, device.capacity);
    if (limit < device.capacity)
        device.capacity = limit;
    return device;
}

/* The first failures may be ones that the program got over. It is the last that ends a job. */
static void remember_failure(struct visit *visit, const struct event *event)
{
    struct process *process = visit->process;
    uint64_t still_to_come = process->totals.failures - ++visit->failures;
    if (visit->failures <= MOST_FAILURES / 2 || still_to_come < MOST_FAILURES / 2)
        *APPEND(process->failures) =
            (struct failure){event->time, holder_of(&event->block, tally_scopes(&visit->tally)),
                             device_as_seen(visit, event->block.device)};
    if (!still_to_come)
        take_moment(visit, &process->last_failure, event->time);
}

static void visit_event(const struct event *event, void *argument)
{
    struct visit *visit = argument;
    const struct allocation *block = &event->block;
    bool moves_level = tally_take(&visit->tally, event);
    if (moves_level && is_of_block(event))
        growth_take(visit->growth, event);
    if (moves_level && event->type == EVENT_ALLOC) {
        *REACH(visit->blocks, block->slot) = (struct live_block){
            holder_of(block, tally_scopes(&visit->tally)), block->address, block->in_slab};
    } else if (moves_level && event->type == EVENT_FREE) {
        struct live_block *gone = &visit->blocks.at[block->slot];
        if (event->how == HOW_LEAKED && visit->process->has_exited)
            holders_add(&visit->process->end.holders, gone->holder);
        json_decref(gone->holder.scopes);
        *gone = (struct live_block){0};
    } else if (event->type == EVENT_FAILURE) {
        remember_failure(visit, event);
    }
    if (++visit->events == visit->peak_event)
        take_moment(visit, &visit->process->peak, event->time);
}

static void sort_out_the_end(struct process *process)
{
    FOR_EACH (holder, process->end.holders)
        holders_append(&process->kept[keeper_of_site(process->about, holder->site)], *holder);
}

static void warn_of_pool(const struct process *process)
{
    const struct holders *holders = &process->peak.holders;
    const char *note = NULL;
    for (size_t i = 0; !note && i < smaller(holders->count, POOL_SITES_TO_TRY); i++)
        if (holders->at[i].kind != KIND_PINNED)
            note = pool_note_for(process->about, holders->at[i].site);
    if (note)
        trace_warn(process->trace, "%s", note);
}

void process_read(struct process *process, size_t buckets)
{
    process->trace = snapshot_or_trace_open(process->path, true);
    series_open(&process->series, buckets);
    process->origins.most_sizes = process->scopes.most = SAMPLES_IN_BUCKET * buckets;
    struct visit survey = {.process = process};
    timeline_each(process->trace, survey_event, &survey);
    series_settle(&process->series);
    process->totals.frees = process->totals.allocs - survey.tally.blocks;
    process->totals.times = spending_read_times(json_object_get(process->trace->about, "time"));
    process->duration = number_at(process->trace->about, "duration_ns");
    /* A log does not say whether the program had finished. */
    process->has_exited =
        !process->trace->is_log && !strcmp(text_at(process->trace->about, "ending"), "exit");
    tally_clear(&survey.tally);
    origins_settle(&process->origins, process->duration);
    scopes_settle(&process->scopes, process->duration);

    survey.work.peak_bytes = process->peaks.live;
    struct visit visit = {.process = process,
                          .peak_event = survey.peak_event,
                          .growth = growth_open(survey.work, &process->origins)};
    trace_rewind(process->trace);
    timeline_each(process->trace, visit_event, &visit);
    take_holders(&visit, &process->end, process->duration);
    FOR_EACH (block, visit.blocks)
        json_decref(block->holder.scopes);
    free(visit.blocks.at);
    tally_clear(&visit.tally);
    process->growths = growth_close(visit.growth, process->duration);
    origins_rank(&process->origins);

    process->about = json_incref(process->trace->about);
    process->callers = callers_open(process->about, &process->origins);
    sort_out_the_end(process);
    if (process->scopes.left_out)
        append_text(list_at(process->about, "warnings"),
                    text("its scopes have more than %zu names, so the later ones have no figures",
                         process->scopes.most));
    if (about_has_merged_sites(process->about))
        trace_warn(process->trace,
                   "some call sites differ only beyond the %d innermost frames, which are all that "
                   "a trace keeps, so they look alike; cupool check sees further",
                   ABOUT_MOST_FRAMES);
    json_array_extend(list_at(process->about, "warnings"), stack_warnings(process->about));
    warn_of_pool(process);
    trace_print_warnings(process->trace);
}

struct spending totals_spending(const struct totals *totals)
{
    struct spending spending = {totals->times, totals->allocs,
                                .driver_allocs = totals->driver_allocs};
    memcpy(spending.waits, totals->waits, sizeof spending.waits);
    return spending;
}
