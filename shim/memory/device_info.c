#include "memory/device_info.h"

#include "cache/compaction.h"
#include "cache/driver_pool.h"
#include "sync/discovery.h"

enum { TRIES = 4 };

/*
 * A slab that comes or goes between the driver's answer and ours would be counted twice, or not at
 * all. And a collection passes over the parked blocks that another thread is asking about.
 */
static CUresult ask_steadily_unlocking(struct device *device, size_t *free_bytes,
                                       size_t *total_bytes)
{
    CUresult result;
    device->askers++;
    for (int tries = 1;; tries++) {
        UNLOCKED_UNTIL(!device->budget->in_transit);
        FOR_EACH_CONTEXT_IN_USE (context)
            if (context->device == device)
                policy_collect_unlocking(&context->pools, false);
        uint64_t activity = state_activity();
        UNLOCKED(result = DRIVER(cuMemGetInfo_v2)(free_bytes, total_bytes));
        if (result || tries == TRIES || device_is_steady(device, activity))
            break;
        device_await_claims_unlocking(device);
    }
    device->askers--;
    return result;
}

CUresult device_info_free(const struct call *call, size_t *free_bytes, size_t *total_bytes)
{
    struct context *current = discover_current_lock();
    struct device *device = current ? current->device : NULL;
    context_unlock(current);
    if (!device || (!free_bytes && !total_bytes))
        return driver_forward(call);

    /* How much of the driver's pool could go back shows only once it has. */
    driver_pool_trim(device);

    size_t available, total;
    state_lock();
    CUresult result = ask_steadily_unlocking(device, &available, &total);
    uint64_t spare = device->budget->cached + compaction_holes(device), room = device_room(device);
    FOR_EACH_CONTEXT (context)
        spare += context->device == device ? policy_being_cleared(&context->pools) : 0;
    uint64_t sleeping = device->sleeping, spilled = device->spilled;
    state_unlock();
    if (result)
        return result;

    total = smaller(total, device->budget->limit);

    /* Memory that is away will take its room again. */
    uint64_t unused = smaller(available - smaller(available, sleeping), room) + spare;
    if (free_bytes)
        *free_bytes = smaller(unused - smaller(unused, spilled), total);
    if (total_bytes)
        *total_bytes = total;
    return CUDA_SUCCESS;
}

CUresult device_info_total(const struct call *call, size_t *total_bytes, CUdevice ordinal)
{
    CUresult result = driver_forward(call);
    struct device *device = result || !total_bytes ? NULL : discover_device(ordinal);
    if (device)
        *total_bytes = smaller(*total_bytes, device->budget->limit);
    return result;
}
