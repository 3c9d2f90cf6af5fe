#include "sleep/report.h"

#include "movable/registry.h"

#include <stdio.h>
#include <string.h>

static uint64_t in_fixed_slabs(void)
{
    uint64_t bytes = 0;
    FOR_EACH_CONTEXT (context) {
        struct pool *pool = context->pools.of[BACKING_DEVICE];
        if (pool)
            FOR_EACH_SLAB (slab, pool)
                bytes += slab->is_fixed ? slab->size : 0;
    }
    return bytes;
}

struct sleep_report report_take(void)
{
    struct sleep_report report = {0};
    uint64_t *staying = report.staying, held = 0;
    registry_open();
    FOR_EACH_MOVABLE (memory)
        staying[STAYS_EXPORTED] += memory->is_fixed ? memory->size : 0;
    registry_close();

    state_lock();
    const struct counters *counters = &state.table.counters;
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        held += state.devices[ordinal].known ? device_held(&state.devices[ordinal]) : 0;
        staying[STAYS_STREAM_ORDERED] += state.table.devices[ordinal].async;
    }
    report.moved = counters->sleeping_bytes;
    staying[STAYS_EXPORTED] += in_fixed_slabs();
    staying[STAYS_ARRAY] = counters->kinds[KIND_ARRAY].live_bytes;
    staying[STAYS_OTHER] = held - smaller(held, report_staying(&report));
    staying[STAYS_MANAGED] = counters->kinds[KIND_MANAGED].live_bytes;
    state_unlock();
    return report;
}

uint64_t report_staying(const struct sleep_report *report)
{
    uint64_t bytes = 0;
    for (int reason = 0; reason < STAYINGS; reason++)
        bytes += report->staying[reason];
    return bytes;
}

/* Rounded up, so that a little does not read as nothing. */
static unsigned long long mebibytes(uint64_t bytes)
{
    return round_up(bytes, 1 << 20) >> 20;
}

void report_describe(const struct sleep_report *report, char *text, size_t size)
{
    static const char *const reasons[STAYINGS] = {
        [STAYS_EXPORTED] = "exported or shared",
        [STAYS_STREAM_ORDERED] = "from the driver's stream-ordered pools",
        [STAYS_ARRAY] = "in arrays",
        [STAYS_MANAGED] = "managed, which only the driver moves",
        [STAYS_OTHER] = "that the driver had to allocate itself",
    };
    if (report->obstacle) {
        snprintf(text, size, "stays awake, because of %s", report->obstacle);
        return;
    }
    snprintf(text, size, "asleep, with %llu MiB moved to the host", mebibytes(report->moved));
    const char *lead = "; staying on the GPU:";
    for (int reason = 0; reason < STAYINGS; reason++) {
        if (!report->staying[reason])
            continue;
        size_t used = strlen(text);
        snprintf(text + used, size - used, "%s %llu MiB %s", lead,
                 mebibytes(report->staying[reason]), reasons[reason]);
        lead = ";";
    }
}
