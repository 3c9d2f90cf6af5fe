/* The C API's statistics and scopes. They make no driver call, so they work before the start. */
#include "hooks/api.h"

#include "diagnostics/statistics.h"
#include "lifecycle/start.h"
#include "observe/json.h"

static struct counters read_counters(void)
{
    bool was_inside = api_enter_and_lock();
    struct counters counters = statistics_since_reset();
    api_leave_and_unlock(was_inside);
    return counters;
}

static cupool_usage as_usage(const struct usage *usage)
{
    return (cupool_usage){usage->allocs, usage->allocs - usage->live_blocks, usage->live_blocks,
                          usage->live_bytes, usage->peak_live_bytes};
}

API cupool_status cupool_get_statistics(cupool_statistics *statistics, size_t statistics_size)
{
    if (process_is_disabled())
        return CUPOOL_ERROR_DISABLED;
    struct counters counters = read_counters();
    cupool_usage total = as_usage(&counters.total);
    cupool_statistics ours = {
        .allocs = total.allocs,
        .frees = total.frees,
        .live_blocks = total.live_blocks,
        .live_bytes = total.live_bytes,
        .peak_live_bytes = total.peak_live_bytes,
        .reserved_bytes = counters.reserved_bytes,
        .peak_reserved_bytes = counters.peak_reserved_bytes,
        .cached_bytes = counters.cached_bytes,
        .parked_bytes = counters.parked_bytes,
        .driver_allocs = counters.driver_allocs,
        .driver_frees = counters.driver_frees,
        .pool_hits = counters.pool_hits,
        .fences = counters.fences,
        .quiet_frees = counters.quiet_frees,
        .parks = counters.parks,
        .bad_frees = counters.bad_frees,
        .wrong_sizes = counters.wrong_sizes,
        .stale_records = counters.stale_records,
        .compactions = counters.compactions,
        .sleeps = counters.sleeps,
        .wakes = counters.wakes,
        .sleeping_bytes = counters.sleeping_bytes,
        .spilled_bytes = counters.spilled_bytes,
        .peak_spilled_bytes = counters.peak_spilled_bytes,
    };
    for (int reason = 0; reason < WAIT_REASONS; reason++)
        ours.waits += counters.waits[reason];
    return api_fill(statistics, statistics_size, &ours, sizeof ours);
}

API cupool_status cupool_get_usage(cupool_kind kind, cupool_usage *usage, size_t usage_size)
{
    _Static_assert(CUPOOL_KIND_ADOPTED - CUPOOL_KIND_DEVICE == KIND_ADOPTED, "the same order");
    if (process_is_disabled())
        return CUPOOL_ERROR_DISABLED;
    if (kind < CUPOOL_KIND_DEVICE || kind > CUPOOL_KIND_ADOPTED)
        return CUPOOL_ERROR_INVALID_ARGUMENT;
    struct counters counters = read_counters();
    cupool_usage ours = as_usage(&counters.kinds[kind - CUPOOL_KIND_DEVICE]);
    return api_fill(usage, usage_size, &ours, sizeof ours);
}

API cupool_status cupool_reset_peak(void)
{
    if (process_is_disabled())
        return CUPOOL_ERROR_DISABLED;
    bool was_inside = api_enter_and_lock();
    peaks_reset(&statistics_peaks);
    api_leave_and_unlock(was_inside);
    return CUPOOL_SUCCESS;
}

static cupool_status with_name(const char *name, bool (*act)(const char *), cupool_status failure)
{
    if (process_is_disabled())
        return CUPOOL_ERROR_DISABLED;
    if (!name || !*name || !json_is_text(name))
        return CUPOOL_ERROR_INVALID_ARGUMENT;
    bool was_inside = api_enter_and_lock();
    bool done = act(name);
    api_leave_and_unlock(was_inside);
    return done ? CUPOOL_SUCCESS : failure;
}

API cupool_status cupool_scope_begin(const char *name)
{
    return with_name(name, statistics_begin_scope, CUPOOL_ERROR_OUT_OF_MEMORY);
}

API cupool_status cupool_scope_end(const char *name)
{
    return with_name(name, statistics_end_scope, CUPOOL_ERROR_INVALID_ARGUMENT);
}

API cupool_status cupool_get_scope(const char *name, cupool_scope *scope, size_t scope_size)
{
    if (process_is_disabled())
        return CUPOOL_ERROR_DISABLED;
    cupool_scope ours;
    bool was_inside = api_enter_and_lock();
    const struct scope *found = name ? peaks_find_scope(&statistics_peaks, name) : NULL;
    if (found)
        ours = (cupool_scope){found->count, found->allocs, found->peak_live_bytes,
                              found->peak_growth_bytes, found->left_bytes};
    api_leave_and_unlock(was_inside);
    return found ? api_fill(scope, scope_size, &ours, sizeof ours) : CUPOOL_ERROR_INVALID_ARGUMENT;
}
