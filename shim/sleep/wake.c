#include "sleep/wake.h"

#include "base/hash.h"
#include "cache/neighbours.h"
#include "diagnostics/tracing.h"
#include "memory/trim.h"
#include "observe/log.h"
#include "sleep/store.h"
#include "sync/hold.h"

#include <inttypes.h>

#define POLL_INTERVAL (10 * MILLISECOND)

static atomic_bool has_told; /* of the wait since the last wake */

void wake_undo(struct movable *memory)
{
    if (memory->real && !transfer_detach(memory) &&
        !PERSISTENTLY(DRIVER(cuMemRelease)(memory->real)))
        memory->real = 0;
}

static bool sleeps_on(const struct movable *memory, const struct device *device)
{
    return memory->device == device && memory->whereabouts == ASLEEP;
}

/* Asking first keeps a process that waits from taking, for a moment, what another needs. */
static CUresult take_room(const struct lane *lane)
{
    size_t available, total;
    uint64_t needed = 0;
    FOR_EACH_MOVABLE (memory)
        needed += sleeps_on(memory, lane->device) && !memory->real ? memory->size : 0;
    CUresult result = DRIVER(cuMemGetInfo_v2)(&available, &total);
    if (!result && available < needed)
        result = CUDA_ERROR_OUT_OF_MEMORY;
    FOR_EACH_MOVABLE (memory)
        if (!result && sleeps_on(memory, lane->device) && !memory->real)
            result = transfer_create(memory, ON_DEVICE, &memory->real);
    return result;
}

static CUresult load(const struct lane *lane)
{
    CUresult result = CUDA_SUCCESS;
    FOR_EACH_MOVABLE (memory)
        if (!result && sleeps_on(memory, lane->device) && !(result = transfer_attach(memory)))
            result = transfer_reach(lane, memory, store_load);
    return result;
}

static CUresult on_each_device(CUresult (*step)(const struct lane *lane))
{
    CUresult result = CUDA_SUCCESS;
    for (struct device *device = state.devices; device < state.devices + MAX_DEVICES; device++) {
        if (result || !device->known || !registry_bytes(device, ASLEEP))
            continue;
        struct lane lane;
        result = lane_open(&lane, device);
        result = lane_close(&lane, result ? result : step(&lane));
    }
    return result;
}

static CUresult move_in(void)
{
    uint64_t bytes = registry_bytes(NULL, ASLEEP), began = clock_now();
    CUresult result = on_each_device(take_room);
    if (!result)
        result = on_each_device(load);
    FOR_EACH_MOVABLE (memory) {
        if (memory->whereabouts == ASLEEP && result)
            wake_undo(memory);
        else if (memory->whereabouts == ASLEEP)
            registry_set(memory, ON_DEVICE);
    }
    if (result)
        return result;
    uint64_t took = clock_now() - began;
    state_lock();
    state.table.counters.wakes++;
    tracing_fact(FACT_WOKE, bytes, took, 0);
    state_unlock();
    state.is_asleep = has_told = false;
    log_line(LOG_INFO, "awake, with %" PRIu64 " MiB brought back in %" PRIu64 " ms", bytes >> 20,
             (uint64_t)(took / MILLISECOND));
    return CUDA_SUCCESS;
}

CUresult wake_try(void)
{
    if (!state.is_asleep)
        return CUDA_SUCCESS;
    registry_open();
    CUresult result = state.is_asleep ? move_in() : CUDA_SUCCESS;
    registry_close();
    return result;
}

static void tell_of_wait(void)
{
    uint64_t bytes;
    LOCKED(bytes = state.table.counters.sleeping_bytes);
    if (!atomic_exchange(&has_told, true))
        log_line(LOG_WARN,
                 "waking needs %" PRIu64 " MiB on the GPU, which other processes have; calls wait "
                 "for up to CUPOOL_WAKE_TIMEOUT, and then fail with out of memory",
                 bytes >> 20);
}

/* What was freed during the sleep needs no room, once it has left the cache. */
static CUresult try_without_cache(void)
{
    CUresult result = wake_try();
    struct budget sum;
    LOCKED(sum = budgets_sum(&state.budgets));
    if (result != CUDA_ERROR_OUT_OF_MEMORY || !(sum.cached + sum.parked))
        return result;
    trim_cache();
    return wake_try();
}

int64_t wake_room_to_spare(const struct device *device)
{
    uint64_t available = neighbours_survey(device).free, sleeping;
    LOCKED(sleeping = device->sleeping);
    return (int64_t)(available - sleeping);
}

/* The pauses are uneven, or two processes could go on trying at the same moments. */
static CUresult await_room(bool (*gives_up)(void), const struct device *device, uint64_t more)
{
    uint64_t deadline = clock_now() + smaller(state.options.wake_timeout, UINT64_MAX / 2);
    for (;;) {
        uint64_t now = clock_now();
        bool is_too_soon = device && state.is_asleep && now < deadline &&
                           wake_room_to_spare(device) < (int64_t)more;
        CUresult result = is_too_soon ? CUDA_ERROR_OUT_OF_MEMORY : try_without_cache();
        if (result != CUDA_ERROR_OUT_OF_MEMORY || (gives_up && gives_up()))
            return result;
        tell_of_wait();
        if (now >= deadline)
            return result;
        hold_sleep_outside(smaller(POLL_INTERVAL + hash_bits(now, 23), deadline - now));
    }
}

CUresult wake_await(bool (*gives_up)(void))
{
    return await_room(gives_up, NULL, 0);
}

CUresult wake_await_with_room(const struct device *device, uint64_t more)
{
    return await_room(NULL, device, more);
}

void wake_for_guards(void)
{
    if (state.options.guard)
        wake_try();
}
