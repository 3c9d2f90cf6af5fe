#include "report/document.h"

#include "base/sizes.h"
#include "observe/values.h"
#include "spending/advice.h"
#include "spending/views.h"

#include <ctype.h>
#include <math.h>

enum { SCHEMA = 1 };

struct cause {
    const char *name, *advice;
};

/* Some of a device is always someone else's, so the slabs need not have filled it. */
static bool are_holes_the_cause(const struct device_tally *device, uint64_t size)
{
    uint64_t in_use = device->level.reserved - device->level.cached;
    uint64_t holes = in_use - smaller(in_use, device->level.live + device->padding);
    uint64_t left_to_others = device->capacity - smaller(device->capacity, in_use + size);
    return holes > left_to_others || (holes >= size && holes > device->capacity / 100);
}

/* The likeliest, by what the process itself held. */
static struct cause cause_of(const struct process *process, const struct failure *failure)
{
    struct level level = failure->device.level;
    uint64_t size = failure->request.bytes, capacity = failure->device.capacity;
    if (capacity && size > capacity)
        return (struct cause){"too_large", "The request is larger than the whole device. Check how "
                                           "its size is computed, or do the work in pieces."};
    if (capacity && level.live + failure->device.padding > capacity - size)
        return (struct cause){
            "full", "The live blocks and the request do not fit on the device together, so no "
                    "setting of cupool helps. Shrink the largest holders, or free them sooner."};
    bool may_be_injected = *text_at(json_object_get(process->about, "settings"), "CUPOOL_FAIL_AT");
    if (capacity && are_holes_the_cause(&failure->device, size) &&
        (!may_be_injected || level.reserved - level.cached > capacity - size))
        return (struct cause){
            "fragmented",
            "The room that the request needed was in holes: free parts of slabs that other blocks "
            "kept. cupool takes holes out unless memory is shared or the GPU's work does not end; "
            "CUPOOL_LOG=info says which. With CUPOOL_COMPACT=0 only the C API makes any."};
    if (may_be_injected)
        return (struct cause){"injected", "There was room, and CUPOOL_FAIL_AT was set: this is "
                                          "probably the failure that it asked for."};
    if (!capacity)
        return (struct cause){"unknown", "The file does not say how much of this memory there was. "
                                         "Shrink the largest holders, or free them sooner."};
    return (struct cause){"elsewhere",
                          "The process's own blocks left room. The rest was held by other "
                          "processes, or by CUDA's context, code and pools. See nvidia-smi, and "
                          "lower CUPOOL_MAX_CACHED in processes that share the GPU."};
}

static void set_level(json_t *object, struct level level)
{
    set_number(object, "live_bytes", level.live);
    set_number(object, "reserved_bytes", level.reserved);
    set_number(object, "cached_bytes", level.cached);
}

static void set_totals(json_t *object, const struct totals *totals, struct detail detail)
{
    set_number(object, "allocs", totals->allocs);
    set_number(object, "frees", totals->frees);
    set_number(object, "driver_allocs", totals->driver_allocs);
    set_number(object, "failed_allocs", totals->failures);
    set_number(object, "sleeps", totals->sleeps);
    set_number(object, "wakes", totals->wakes);
    set_number(object, "wake_ns", totals->wake_ns);
    set_number(object, "peak_sleeping_bytes", totals->peak_sleeping);
    set_number(object, "peak_spilled_bytes", totals->peak_spilled);
    set_number(object, "fences", totals->outcomes[OUTCOME_FENCED]);
    set_number(object, "quiet_frees", totals->outcomes[OUTCOME_QUIET]);
    json_t *waits = object_at(object, "waits"), *wait_ns = object_at(object, "wait_ns");
    for (int reason = 0; reason < WAIT_REASONS; reason++) {
        if (detail.for_people && !totals->waits[reason])
            continue;
        set_number(waits, reason_names[reason], totals->waits[reason]);
        set_number(wait_ns, reason_names[reason], totals->wait_ns[reason]);
    }
    struct spending spending = totals_spending(totals);
    json_object_set_new(object, "time", spending_as_json(&spending, detail.for_people));
    json_t *sizes = list_at(object, "sizes");
    for (int i = 0; i < SIZE_BINS; i++) {
        if (!totals->sizes[i].allocs)
            continue;
        json_t *bin = json_object();
        set_number(bin, "up_to_bytes", i < 64 ? 1ULL << i : UINT64_MAX);
        set_number(bin, "allocs", totals->sizes[i].allocs);
        set_number(bin, "bytes", totals->sizes[i].bytes);
        json_array_append_new(sizes, bin);
    }
}

static void set_peaks(json_t *object, const struct peaks *peaks, uint64_t start)
{
    set_number(object, "peak_live_bytes", peaks->live);
    set_number(object, "peak_time_ns", capped_sum(start, peaks->live_time));
    set_number(object, "peak_reserved_bytes", peaks->reserved);
}

static void set_stack_for_people(json_t *object, const struct caller *caller, struct depth depth)
{
    struct stack shown = caller_shown(caller, depth);
    json_t *names = list_at(object, "stack");
    FOR_EACH (frame, shown)
        append_text(names, (*frame)->brief);
    if (caller->wrappers && !depth.has_wrappers) {
        set_number(object, "wrappers", caller->wrappers);
        set_text(object, "wrapper", caller->stack.at[caller->wrappers - 1]->brief);
    }
}

static void set_frames(json_t *object, const struct caller *caller)
{
    struct stack folded = stack_fold(caller->stack);
    json_t *first = frames_as_json(caller_shown(caller, (struct depth){.frames = 1}));
    json_object_set_new(object, "frames", frames_as_json(folded));
    json_object_set(object, "caller",
                    json_array_size(first) ? json_array_get(first, 0) : json_null());
    json_decref(first);
    free(folded.at);
}

static json_t *describe_holder(const struct process *process, const struct holder *holder,
                               struct detail detail)
{
    json_t *object = json_object();
    struct caller caller = callers_find(process->callers, holder->site);
    set_number(object, "bytes", holder->bytes);
    set_number(object, "blocks", holder->blocks);
    set_number(object, "smallest_bytes", holder->smallest);
    set_number(object, "largest_bytes", holder->largest);
    set_text(object, "kind", kind_names[holder->kind]);
    json_object_set_new(object, "device",
                        holder->device < 0 ? json_null() : json_integer(holder->device));
    json_array_extend(list_at(object, "scopes"), holder->scopes);
    json_object_set_new(object, "cuda_library", json_boolean(caller.keeper == KEEPER_LIBRARY));
    set_text(object, "keeper", keeper_names[caller.keeper]);
    if (detail.for_people)
        set_stack_for_people(object, &caller, detail.depth);
    else
        set_frames(object, &caller);
    free(caller.stack.at);
    return object;
}

static json_t *describe_holders(const struct process *process, const struct holders *holders,
                                uint64_t time, struct detail detail)
{
    struct holders merged = {0};
    if (detail.for_people && detail.holders && process->has_sites) {
        merged = callers_merge_holders(process->callers, holders, detail.depth);
        holders = &merged;
    }
    size_t listed = smaller(holders->count, detail.holders);
    json_t *object = json_object();
    set_number(object, "time_ns", process_time(process, time));
    set_number(object, "live_bytes", holders->bytes);
    set_number(object, "live_blocks", holders->blocks);
    json_t *list = list_at(object, "holders");
    for (size_t i = 0; i < listed; i++)
        json_array_append_new(list, describe_holder(process, &holders->at[i], detail));
    set_number(object, "holders_left_out", holders->count - listed);
    holders_clear(&merged);
    return object;
}

static void set_end(json_t *object, const struct process *process, struct detail detail)
{
    json_t *end = describe_holders(process, &process->end.holders, process->end.time, detail);
    json_object_set_new(object, "leaks", process->has_exited ? end : json_null());
    json_object_set_new(object, "live_at_cut", process->has_exited ? json_null() : end);
    json_t *parts = process->has_exited ? json_object() : json_null();
    for (int keeper = 0; process->has_exited && keeper < KEEPERS; keeper++)
        json_object_set_new(
            parts, keeper_names[keeper],
            describe_holders(process, &process->kept[keeper], process->end.time, detail));
    json_object_set_new(object, "never_freed", parts);
}

static void set_growth(json_t *object, const struct process *process, struct detail detail)
{
    json_t *list = list_at(object, "growth");
    for (size_t i = 0; i < process->growths.count && i < detail.rows; i++) {
        const struct growth *growth = &process->growths.at[i];
        json_t *entry = describe_holder(process, &growth->holder, detail);
        json_object_set_new(entry, "is_sum", json_boolean(growth->is_sum));
        set_number(entry, "from_time_ns", process_time(process, growth->from_time));
        set_number(entry, "to_time_ns", process_time(process, growth->to_time));
        set_number(entry, "from_bytes", growth->from_bytes);
        set_number(entry, "bytes_at_end", growth->bytes_at_end);
        json_array_append_new(list, entry);
    }
    set_number(object, "growth_left_out", process->growths.count - json_array_size(list));
}

static void set_sites(json_t *object, const struct process *process, struct detail detail)
{
    struct origins merged = {0};
    const struct origins *origins = &process->origins;
    if (detail.for_people && detail.rows && process->has_sites) {
        merged = callers_merge_origins(process->callers, detail.depth);
        origins = &merged;
    }
    json_t *list = list_at(object, "sites");
    for (size_t i = 0; i < origins->count && i < detail.rows; i++) {
        const struct origin *origin = &origins->at[i];
        json_t *entry = describe_holder(process, &origin->all, detail);
        double life = origin->block_ns / (double)larger(origin->all.blocks, 1);
        set_number(entry, "failed_allocs", origin->failures);
        set_number(entry, "mean_life_ns", (uint64_t)fmin(life, 0x1p63));
        json_array_append_new(list, entry);
    }
    set_number(object, "sites_left_out", origins->count - json_array_size(list));
    free(merged.at);
}

static json_t *describe_scope(const struct process *process, const struct scope_figures *scope)
{
    json_t *object = json_object();
    char *name = text_of_name(scope->name);
    set_text(object, "name", name);
    free(name);
    set_number(object, "count", scope->count);
    set_number(object, "open_ns", scope->open_ns);
    set_number(object, "allocs", scope->allocs);
    set_number(object, "failed_allocs", scope->failures);
    set_number(object, "peak_live_bytes", scope->peak_live_bytes);
    set_number(object, "peak_growth_bytes", scope->peak_growth_bytes);
    set_number(object, "left_bytes", scope->left_bytes);
    set_number(object, "peak_begin_ns", process_time(process, scope->peak_begin));
    set_number(object, "peak_end_ns", process_time(process, scope->peak_end));
    return object;
}

static int by_scope_growth(const void *first, const void *second)
{
    const struct scope_figures *one = first, *other = second;
    int order = ORDER(other->failures > 0, one->failures > 0);
    return order ? order : ORDER(other->peak_growth_bytes, one->peak_growth_bytes);
}

static void set_scopes(json_t *object, const struct process *process, struct detail detail)
{
    LIST(struct scope_figures) ranked = {0};
    EXTEND(ranked, process->scopes);
    SORT(ranked, by_scope_growth);
    json_t *list = list_at(object, "scopes");
    for (size_t i = 0; i < ranked.count && i < detail.rows; i++)
        json_array_append_new(list, describe_scope(process, &ranked.at[i]));
    set_number(object, "scopes_left_out", ranked.count - json_array_size(list));
    free(ranked.at);
}

static json_t *describe_moment(const struct process *process, const struct moment *moment,
                               struct detail detail)
{
    json_t *object = describe_holders(process, &moment->holders, moment->time, detail);
    set_level(object, moment->level);
    set_number(object, "slabs", moment->slabs);
    set_number(object, "empty_slabs", moment->empty_slabs);
    set_number(object, "slab_bytes", moment->slab_bytes);
    set_number(object, "slab_live_bytes", moment->slab_live_bytes);
    return object;
}

static json_t *describe_failure(const struct process *process, const struct failure *failure,
                                struct detail detail)
{
    json_t *object = describe_holder(process, &failure->request, detail);
    json_object_del(object, "blocks");
    set_number(object, "time_ns", process_time(process, failure->time));
    set_level(object, failure->device.level);
    if (failure->device.capacity)
        set_number(object, "device_bytes", failure->device.capacity);
    else
        json_object_set_new(object, "device_bytes", json_null());
    set_text(object, "cause", cause_of(process, failure).name);
    return object;
}

static void set_identity(json_t *object, const struct process *process)
{
    static const char *const copied[] = {"format", "ending",  "events",   "host",    "pid",
                                         "gpu",    "command", "settings", "warnings"};
    set_text(object, "name", process->name);
    set_text(object, "file", process->path);
    for (size_t i = 0; i < sizeof copied / sizeof *copied; i++) {
        json_t *value = json_object_get(process->about, copied[i]);
        json_object_set(object, copied[i], value ? value : json_null());
    }
    json_object_set(object, "pytorch_peak_reserved_bytes", /* nothing is set from a null */
                    json_object_get(process->about, "pytorch_peak_reserved_bytes"));
    uint64_t rank;
    const char *digits = text_at(process->about, "rank");
    bool has_rank = isdigit((unsigned char)*digits) && value_parse_count(digits, &rank);
    json_object_set_new(object, "rank", has_rank ? json_integer((json_int_t)rank) : json_null());
    json_object_set_new(object, "has_sites", json_boolean(process->has_sites));
    set_number(object, "start_ns", process->start);
    set_number(object, "duration_ns", process->duration);
}

json_t *document_of_process(const struct process *process, struct detail detail)
{
    json_t *object = json_object();
    set_identity(object, process);
    set_peaks(object, &process->peaks, process->start);
    set_totals(object, &process->totals, detail);
    for (int kind = 0; kind < KINDS; kind++) {
        json_t *entry = object_at(object_at(object, "kinds"), kind_names[kind]);
        set_number(entry, "allocs", process->kinds[kind].allocs);
        set_number(entry, "peak_live_bytes", process->kinds[kind].peak_live_bytes);
    }

    json_t *failures = list_at(object, "failures");
    size_t kept = process->failures.count;
    for (size_t i = kept - smaller(kept, detail.failures); i < kept; i++)
        json_array_append_new(failures,
                              describe_failure(process, &process->failures.at[i], detail));

    json_object_set_new(object, "peak", describe_moment(process, &process->peak, detail));
    json_object_set_new(object, "last_failure",
                        process->totals.failures
                            ? describe_moment(process, &process->last_failure, detail)
                            : json_null());
    set_end(object, process, detail);
    set_growth(object, process, detail);
    set_sites(object, process, detail);
    set_scopes(object, process, detail);
    return object;
}

json_t *document_of_job(const struct job *job, struct detail detail)
{
    json_t *object = json_pack("{si ss}", "schema", SCHEMA, "version", CUPOOL_VERSION);
    set_number(object, "duration_ns", job->duration);
    set_peaks(object, &job->peaks, 0);
    set_totals(object, &job->totals, detail);
    json_t *advice = object_at(object, "advice");
    json_t *waits = object_at(advice, "waits"), *failures = object_at(advice, "failures");
    for (int reason = 0; reason < WAIT_REASONS; reason++)
        if (job->totals.waits[reason])
            set_text(waits, reason_names[reason], advice_on_waits[reason]);
    FOR_EACH (process, *job)
        FOR_EACH (failure, process->failures)
            set_text(failures, cause_of(process, failure).name, cause_of(process, failure).advice);
    list_at(object, "processes");
    return object;
}

json_t *document_of(const struct job *job, struct detail detail)
{
    json_t *object = document_of_job(job, detail);
    FOR_EACH (process, *job)
        json_array_append_new(list_at(object, "processes"), document_of_process(process, detail));
    return object;
}
