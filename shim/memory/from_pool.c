#include "memory/from_pool.h"

#include "cache/out_of_memory.h"
#include "compact/permission.h"
#include "diagnostics/tracing.h"
#include "movable/registry.h"
#include "streams/stream.h"
#include "sync/wait.h"

static bool suits_a_pool(const struct context *context, const struct request *request)
{
    if (request->backing == NOT_POOLED)
        return false;
    /* The block's free may go straight to the driver. */
    if (coverage.level < COVERS_ALL_CALLS && !request->named && request->call->caller)
        return false;
    /* During a capture, and after a fault, only the driver knows what the call does. */
    if ((!request->named && capture_is_open()) || context->faults_ruled_out != state.faults)
        return false;
    const struct budget *device = context->device->budget;
    return !context->dead && !context->pools.is_lost &&
           (!backings[request->backing].on_device ||
            (request->size <= device->total && !device->squeezed));
}

/*
 * What the driver allocates itself cannot move, so a pool also serves what it would pass on. During
 * a capture the driver must still judge the call, by `*refusal`.
 */
SLOW_PATH static bool suits_a_movable_slab_unlocking(struct context *context,
                                                     const struct request *request,
                                                     const struct tries *tries, CUresult *refusal)
{
    const struct device *device = context->device;
    if (request->backing != BACKING_DEVICE || !registry_takes(device) ||
        context->faults_ruled_out != state.faults ||
        (!tries->spills && (request->size > device->budget->total || device->budget->squeezed)))
        return false;
    if (!request->named && capture_is_open()) {
        if (!device->has_ordered_memory)
            return false;
        UNLOCKED(*refusal = dummy_allocate(context));
    }
    return !*refusal && !context->dead && !context->pools.is_lost;
}

bool from_pool_suits_unlocking(struct context *context, const struct request *request,
                               const struct tries *tries, CUresult *refusal)
{
    return suits_a_pool(context, request) ||
           (state.moves_memory && suits_a_movable_slab_unlocking(context, request, tries, refusal));
}

/* With no `tries`, it does not grow. */
static bool take_block_unlocking(struct pool *pool, const struct request *request,
                                 struct tries *tries)
{
    const struct stream *home = request_home(request);
    struct stream_cache *cache = home && home->context == pool->owner ? home->cache : NULL;
    struct need need = {request->size + request->guard, .is_for_pool = request->named};
    struct block *block = pool_reuse_unlocking(pool, cache, need);
    bool is_hit = block;
    if (!block && tries) {
        tracing_miss(pool, request->size, request->named ? request->stream : NULL);
        tries->was_foreseen = !tries->is_last && backing_is_limited(pool->backing) &&
                              out_of_memory_is_foreseen_unlocking(pool->owner, need.size);
        block = tries->was_foreseen ? NULL : placement_grow_unlocking(pool, need);
    }
    if (!block)
        return false;

    struct span *slab = block->slab->tag;
    struct record *record = NULL;
    if (slab->listed)
        record =
            record_in_slab(&state.table, request->kind, block->address, request->size, slab, block);
    if (!record) {
        if (cache) /* it may have come from there */
            stream_cache_give(pool, cache, block);
        else
            slabs_give(pool, block);
        return false;
    }
    record->reach = request->reach;
    request_insert(record, request, request->backing);
    request_give(request, block->address);
    if (is_hit)
        state.table.counters.pool_hits++;
    return true;
}

bool from_pool_reuse_unlocking(struct context *context, const struct request *request)
{
    struct pool *pool = context->pools.of[request->backing];
    return LIKELY(pool && state.pooling && !state.fills_or_audits &&
                  suits_a_pool(context, request) && !permission_needs_review()) &&
           take_block_unlocking(pool, request, NULL);
}

/* The driver's own block could never move, and it needs the same pages as a slab does. */
static bool is_worth_another_slab(const struct context *context, const struct request *request)
{
    return request->backing == BACKING_DEVICE && registry_takes(context->device) &&
           request->size >= POOL_PAGE &&
           round_up(request->size, POOL_PAGE) <= device_room(context->device);
}

bool from_pool_take_unlocking(struct pool *pool, const struct request *request, struct tries *tries)
{
    if (take_block_unlocking(pool, request, tries))
        return true;
    if (is_worth_another_slab(pool->owner, request))
        tries->was_foreseen = !tries->is_last;
    return false;
}
