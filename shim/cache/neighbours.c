#include "cache/neighbours.h"

#include "cache/compaction.h"
#include "driver/own_call.h"
#include "sync/discovery.h"

/*
 * Beside its stacks, a bare context takes 262 MiB of an H200, and a second one adds 526. Kernels
 * that are loaded on first use take more, so a failing call allows for twice as much.
 */
#define MOST_FOR_A_CONTEXT (512ULL << 20)
#define DEFAULT_HEAP (8ULL << 20) /* it is part of that */

enum { CONTEXT_SHARE = 128 };

static uint64_t limit_of(CUlimit limit)
{
    size_t value;
    return DRIVER(cuCtxGetLimit)(&value, limit) ? 0 : value;
}

/* A launch that needs larger stacks raises their limit by itself. */
static CUresult add_context(const struct device *device, uint64_t *bytes)
{
    uint64_t heap = limit_of(CU_LIMIT_MALLOC_HEAP_SIZE);
    *bytes += limit_of(CU_LIMIT_STACK_SIZE) * device->threads + heap - smaller(heap, DEFAULT_HEAP);
    return CUDA_SUCCESS;
}

/* What the driver keeps for graphs' allocations, and in its default pool beyond the live blocks. */
static uint64_t in_drivers_pools(const struct device *device, uint64_t live)
{
    CUmemoryPool pool;
    cuuint64_t graphs, pooled;
    if (DRIVER(cuDeviceGetGraphMemAttribute)(device->ordinal,
                                             CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &graphs))
        graphs = 0;
    if (DRIVER(cuDeviceGetDefaultMemPool)(&pool, device->ordinal) ||
        DRIVER(cuMemPoolGetAttribute)(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &pooled))
        pooled = 0;
    return graphs + pooled - smaller(pooled, live);
}

struct survey neighbours_survey_unlocking(struct context *asked)
{
    struct device *device = asked->device;
    const struct device_usage *usage = &state.table.devices[device->ordinal];
    uint64_t own = 0, allowed = 0, live = usage->async;
    UNLOCKED(own = in_drivers_pools(device, live));
    FOR_EACH_CONTEXT_IN_USE (context) {
        if (context->device != device)
            continue;
        own += context->code_bytes;
        allowed += smaller(device->budget->total / CONTEXT_SHARE, MOST_FOR_A_CONTEXT);
        UNLOCKED(OWN_CALL(context->handle, add_context(device, &own)));
    }

    uint64_t activity = state_activity();
    size_t available, total;
    CUresult result;
    UNLOCKED(result = OWN_CALL(asked->handle, DRIVER(cuMemGetInfo_v2)(&available, &total)));
    if (result)
        return (struct survey){0};
    const struct counters *counters = &state.table.counters;
    uint64_t used = total - available, others = used - smaller(used, own + device_held(device));
    return (struct survey){device,
                           .is_steady = device_is_steady(device, activity),
                           .free = available,
                           .allowed = device_room(device),
                           .spare = device->budget->cached + device->budget->parked,
                           .holes = compaction_holes(device),
                           .not_live = counters->reserved_bytes - counters->total.live_bytes,
                           .foreign = others > 2 * allowed ? others : 0,
                           .is_wanted = others > allowed || available < 2 * allowed};
}

struct survey neighbours_survey(const struct device *wanted)
{
    struct survey survey = {0};
    struct context *current = discover_current_lock();
    bool is_meant = current; /* the driver answers for no other */
    FOR_EACH_CONTEXT (context)
        is_meant = is_meant && current->device == (wanted ? wanted : context->device);
    if (is_meant)
        survey = neighbours_survey_unlocking(current);
    context_unlock(current);
    return survey;
}

/* The memory in use that has no record; zero if that cannot be told. */
static uint64_t unrecorded_unlocking(const struct context *context)
{
    size_t available, total;
    CUresult result;
    UNLOCKED(result = OWN_CALL(NULL, DRIVER(cuMemGetInfo_v2)(&available, &total)));
    uint64_t used = result ? 0 : total - available;
    return used - smaller(used, device_held(context->device));
}

CUresult neighbours_measure(CUresult (*make)(const struct call *call), const struct call *call)
{
    struct context *context = discover_current_lock();
    uint64_t before = context && state.pooling ? unrecorded_unlocking(context) : 0;
    CUresult result;
    UNLOCKED(result = make(call));
    uint64_t after = before && !result ? unrecorded_unlocking(context) : 0;
    if (after)
        context->code_bytes = larger(context->code_bytes + after, before) - before;
    context_unlock(context);
    return result;
}
