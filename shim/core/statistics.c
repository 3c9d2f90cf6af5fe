#include "core/statistics.h"

#include "core/device.h"
#include "core/tracing.h"

struct periods statistics_periods = PERIODS_OF(statistics_periods, &books.table.counters);

static atomic_bool any_scope;

static struct counters with_pools(struct counters counters)
{
    struct pool_budget devices = devices_total();
    counters.cached_bytes = devices.cached + books.pinned.cached;
    counters.parked_bytes = devices.parked + books.pinned.parked;
    return counters;
}

struct counters statistics_for_life(void)
{
    return with_pools(periods_counters(&statistics_periods, &statistics_periods.for_life));
}

struct counters statistics_since_reset(void)
{
    return with_pools(periods_counters(&statistics_periods, &statistics_periods.since_reset));
}

bool statistics_begin_scope(const char *name)
{
    if (!periods_begin_scope(&statistics_periods, name))
        return false;
    any_scope = true;
    tracing_scope(name, true);
    return true;
}

bool statistics_end_scope(const char *name)
{
    if (!periods_end_scope(&statistics_periods, name))
        return false;
    tracing_scope(name, false);
    return true;
}

bool statistics_have_scopes(void)
{
    return any_scope;
}
