#include "core/pressure.h"

#include "core/neighbours.h"
#include "core/store.h"
#include "core/survey.h"
#include "core/tracing.h"
#include "core/warm.h"
#include "observe/host.h"
#include "observe/log.h"

#include <inttypes.h>

enum {
    MOST_ROUNDS = 32, /* other threads can refill the cache for ever */
    INFO_TRIES = 4,
};

struct reclaim {
    const struct pressure *pressure;
    uint64_t released;
};

/* Parked blocks are waited for only after the empty slabs have proved too few. */
static void reclaim_from(struct context *context, void *argument)
{
    struct reclaim *reclaim = argument;
    const struct device *device = reclaim->pressure->device;
    if (device && device != context->device)
        return;
    stores_collect(context, reclaim->pressure->round > 1);
    reclaim->released +=
        stores_trim(context, device && !device->integrated ? TRIM_DEVICE : TRIM_EVERYTHING);
}

static uint64_t activity(void)
{
    const struct usage *total = &books.table.counters.total;
    return 2 * total->allocs - total->live_blocks + books_traffic();
}

/* False once the call has failed with nothing cached or parked, and no other thread in between. */
static bool reclaim(struct pressure *pressure)
{
    struct reclaim reclaim = {pressure, 0};
    books_lock();
    contexts_await_ends();
    stores_settle();
    if (!pressure->size) /* a replay finds out for itself when an allocation does not fit */
        tracing_mark(TRACE_TRIM, false);
    contexts_each(reclaim_from, &reclaim);
    stores_settle();
    uint64_t before = pressure->activity;
    pressure->activity = activity();
    books_unlock();
    return pressure->round <= 2 || reclaim.released || pressure->activity != before;
}

static void explain(const struct pressure *pressure)
{
    books_lock();
    struct counters counters = books.table.counters;
    struct pool_budget devices = devices_total(), pinned = books.pinned;
    books_unlock();
    log_line(LOG_INFO,
             "out of memory (%" PRIu64 " bytes asked for, if known): %" PRIu64
             " bytes live in %" PRIu64 " blocks, %" PRIu64 " cached, %" PRIu64 " parked, %" PRIu64
             " reserved; if reserved is far above live, try CUPOOL_SPLIT=0",
             pressure->size, counters.total.live_bytes, counters.total.live_blocks,
             devices.cached + pinned.cached, devices.parked + pinned.parked,
             counters.reserved_bytes);
}

static bool is_only_recording(void)
{
    books_lock();
    bool no_slabs = books.table.counters.reserved_bytes == books.table.counters.total.live_bytes;
    books_unlock();
    return !books.pooling && no_slabs;
}

/* Releasing slabs waits for the GPU, which a call that fails anyway has no reason to do. */
static bool could_fit(const struct pressure *pressure)
{
    warm_trim_all();
    if (pressure->on_host)
        return pressure->size <= host_total_memory();
    struct survey survey = survey_take(pressure->device);
    if (!survey.known || !survey.steady)
        return pressure->size <= survey.largest;
    return pressure->size <= smaller(survey.free + survey.foreign, survey.room) + survey.spare;
}

SLOW_PATH bool pressure_relieve(struct pressure *pressure)
{
    if (pressure->deadline || (!is_only_recording() && could_fit(pressure))) {
        if (!pressure->deadline && ++pressure->round <= MOST_ROUNDS && reclaim(pressure))
            return true;
        if (neighbours_await(pressure))
            return true;
    }
    if (log_wants(LOG_INFO))
        explain(pressure);
    return false;
}

CUresult pressure_retry(const struct call *call, CUresult (*attempt)(const struct call *call))
{
    CUresult result = attempt(call);
    for (struct pressure pressure = {0};
         result == CUDA_ERROR_OUT_OF_MEMORY && pressure_relieve(&pressure);)
        result = attempt(call);
    return result;
}

static void collect_on(struct context *context, void *device)
{
    if (context->device == device)
        stores_collect(context, false);
}

/* A slab released between the driver's answer and ours would be counted twice, or not at all. */
static CUresult ask_steadily(struct device *device, size_t *free_bytes, size_t *total_bytes)
{
    for (int tries = 1;; tries++) {
        uint64_t traffic = books_traffic();
        books_unlock();
        CUresult result = DRIVER(cuMemGetInfo_v2)(free_bytes, total_bytes);
        books_lock();
        if (result || (traffic == books_traffic() && !device->budget.in_transit) ||
            tries == INFO_TRIES)
            return result;
        stores_settle();
    }
}

CUresult pressure_memory_info(const struct call *call, size_t *free_bytes, size_t *total_bytes)
{
    struct context *context = context_lock_current();
    struct device *device = context ? context->device : NULL;
    context_unlock(context);
    if (!device || (!free_bytes && !total_bytes))
        return driver_forward(call);

    /* How much of the driver's pool could go back shows only once it has. */
    warm_trim(device);

    size_t available, total;
    books_lock();
    contexts_each(collect_on, device);
    CUresult result = ask_steadily(device, &available, &total);
    uint64_t cached = device->budget.cached, room = device_room(device);
    books_unlock();
    if (result)
        return result;

    total = smaller(total, device->limit);
    if (free_bytes)
        *free_bytes = smaller(smaller(available, room) + cached, total);
    if (total_bytes)
        *total_bytes = total;
    return CUDA_SUCCESS;
}

CUresult pressure_total_memory(const struct call *call, size_t *total_bytes, CUdevice ordinal)
{
    CUresult result = driver_forward(call);
    struct device *device = result || !total_bytes ? NULL : device_get(ordinal);
    if (device)
        *total_bytes = smaller(*total_bytes, device->limit);
    return result;
}
