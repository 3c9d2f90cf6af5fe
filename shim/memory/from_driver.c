#include "memory/from_driver.h"

#include "cache/decay.h"
#include "cache/driver_pool.h"
#include "cache/handles.h"
#include "cache/managed_headroom.h"
#include "driver/quirks.h"
#include "sync/discovery.h"
#include "sync/fence.h"

/* What a passed-through allocation turned out to be. For a stream-ordered one, its pool decides. */
struct nature {
    enum kind kind;
    int device;
    enum reach reach;
};

SLOW_PATH static struct nature ask_nature(CUdeviceptr address)
{
    unsigned type = 0, managed = 0;
    int device = NO_DEVICE;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *answers[] = {&type, &managed, &device};
    if (DRIVER(cuPointerGetAttributes)(3, asked, answers, address) || managed ||
        type != CU_MEMORYTYPE_DEVICE || !discover_device(device))
        device = NO_DEVICE;
    return (struct nature){managed ? KIND_MANAGED : KIND_ASYNC, device, REACH_NONE};
}

/* Without the lock. */
static CUresult forward(struct device *device, const struct request *request, struct nature *nature)
{
    CUresult result = driver_forward(request->call);
    if (result)
        return result;
    *nature = (struct nature){request->kind, device ? device->ordinal : NO_DEVICE, request->reach};
    if (kind_is_visible(request->kind) && !quirk_has_one_address(request_address(request)))
        nature->reach = REACH_STORED;
    if (request->kind != KIND_ASYNC)
        return CUDA_SUCCESS;
    if (!device || !request->from_current_pool || state.has_managed_pool)
        *nature = ask_nature(request_address(request));
    if (nature->device != NO_DEVICE && driver_pool_begin(discover_device(nature->device)))
        decay_arm();
    return CUDA_SUCCESS;
}

/* False if it can have no record. One that is not tied to its context would outlive it. */
static bool enter(struct context *context, const struct request *request, struct nature nature,
                  enum backing_id asked, uint64_t *counter)
{
    if (request->kind == KIND_ASYNC) /* it outlives contexts */
        context = NULL;
    else if (!context || context->dead)
        return context;
    struct record *record = record_passed(&state.table, nature.kind, request_address(request),
                                          request->size, context, nature.device);
    if (!record)
        return false;
    record->stream = request->stream;
    record->reach = nature.reach;
    record->span->shape = request->shape;
    request_insert(record, request, asked);
    (*counter)++;
    return true;
}

/* CUDA's own frees take memory that has no record. The C API's would not, so it goes back. */
SLOW_PATH static CUresult go_without_record(const struct request *request)
{
    if (!request->named) {
        fence_forbid(WAIT_HOST_MEMORY, "an allocation that could not be recorded");
        return CUDA_SUCCESS;
    }
    DRIVER(cuMemFree_v2)(request_address(request)); /* on failure, the context's end frees it */
    return CUDA_ERROR_OUT_OF_MEMORY;
}

SLOW_PATH CUresult from_driver_take_unlocking(struct context *context,
                                              const struct request *request, enum backing_id asked)
{
    struct device *device =
        context && kind_is_on_contexts_device(request->kind) ? context->device : NULL;
    if (!device_claim(device, request->size)) {
        request_give(request, 0);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    unsigned faults = state.faults;
    struct nature nature;
    CUresult result;
    UNLOCKED(result = forward(device, request, &nature));
    device_unclaim(device, request->size);
    if (!result && !enter(context, request, nature, asked, &state.table.counters.driver_allocs))
        UNLOCKED(result = go_without_record(request));
    if (!result && context && (request->backing != NOT_POOLED || request->shape))
        context->faults_ruled_out = faults;
    return result;
}

SLOW_PATH bool from_driver_reuse_array_unlocking(struct context *context,
                                                 const struct request *request)
{
    struct pool *pool = context->pools.of[BACKING_ARRAY];
    struct slab *slab =
        pool && handles_may_be_reused(context) && !capture_is_open()
            ? slabs_find_suiting(pool, request->size, slab_has_shape, request->shape)
            : NULL;
    if (!slab)
        return false;
    request_give(request, handles_take(pool, slab));
    struct nature nature = {KIND_ARRAY, context->device->ordinal, REACH_NONE};
    if (!enter(context, request, nature, NOT_POOLED, &state.table.counters.pool_hits))
        UNLOCKED(go_without_record(request));
    return true;
}

CUresult from_driver_take_async(struct device *device, const struct request *request)
{
    struct nature nature;
    CUresult result = forward(device, request, &nature);
    if (result)
        return result;
    state_lock();
    bool entered = enter(NULL, request, nature, NOT_POOLED, &state.table.counters.driver_allocs);
    bool review = managed_needs_review();
    state_unlock();
    if (review)
        managed_review(true);
    return entered ? CUDA_SUCCESS : go_without_record(request);
}
