#include "cache/slab_source.h"

#include "cache/ipc.h"
#include "cache/kept_range.h"
#include "cache/spill.h"
#include "compact/compacted.h"
#include "compact/mapped_slab.h"
#include "compact/permission.h"
#include "copy/pin.h"
#include "driver/array_size.h"
#include "driver/own_call.h"
#include "driver/quirks.h"
#include "movable/registry.h"
#include "streams/stream_events.h"
#include "sync/discovery.h"
#include "sync/fence.h"
#include "sync/hold.h"
#include "sync/quiet.h"
#include "sync/wait.h"

THREAD_LOCAL uint64_t slab_source_spills;

static CUresult allocate(const struct backing *backing, uint64_t size, CUdeviceptr *base)
{
    void *host = NULL;
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;
    switch (backing->upstream) {
    case UPSTREAM_MEM_ALLOC:
        return DRIVER(cuMemAlloc_v2)(base, size);
    case UPSTREAM_MEM_HOST_ALLOC:
        result = DRIVER(cuMemHostAlloc)(&host, size, backing->upstream_flags);
        break;
    case UPSTREAM_MEM_ALLOC_HOST:
        result = DRIVER(cuMemAllocHost_v2)(&host, size);
        break;
    case UPSTREAM_MEM_ALLOC_MANAGED:
        return DRIVER(cuMemAllocManaged)(base, size, backing->upstream_flags);
    case UPSTREAM_ARRAY:
    case UPSTREAM_MAPPED_RANGE:
        break;
    }
    *base = (uintptr_t)host;
    return result;
}

/* What watches the driver, or keeps an account behind us, may know no other free for this memory.
 */
static bool needs_plain_free(const struct context *context)
{
    ASSERT_LOCKED();
    return !context->device->has_ordered_memory || state.abilities.is_watched ||
           (driver_is_interposed(CALL_cuMemAlloc_v2) && driver_is_interposed(CALL_cuMemFree_v2));
}

static CUresult destroy_array(uint64_t handle, uint64_t shape)
{
    return array_shape_is_mipmapped(shape)
               ? DRIVER(cuMipmappedArrayDestroy)((CUmipmappedArray)handle)
               : DRIVER(cuArrayDestroy)((CUarray)handle);
}

static CUresult deallocate(const struct pool *pool, CUdeviceptr base, uint64_t shape, bool is_plain)
{
    struct context *context = pool->owner;
    switch (pool->backing->upstream) {
    case UPSTREAM_MEM_ALLOC:
        return OWN_CALL(NULL, is_plain ? DRIVER(cuMemFree_v2)(base)
                                       : free_without_waiting(context, base));
    case UPSTREAM_MEM_HOST_ALLOC:
    case UPSTREAM_MEM_ALLOC_HOST:
        return pin_overlaps(base, 1) ? pin_release(context, base)
                                     : OWN_CALL(NULL, DRIVER(cuMemFreeHost)((void *)base));
    case UPSTREAM_MEM_ALLOC_MANAGED:
        return OWN_CALL(NULL, DRIVER(cuMemFree_v2)(base));
    case UPSTREAM_ARRAY:
        return OWN_CALL(context->handle, destroy_array(base, shape));
    case UPSTREAM_MAPPED_RANGE: /* see release_unlocking() */
        break;
    }
    return CUDA_ERROR_NOT_SUPPORTED;
}

/* The table could not follow memory that has a second address on the device. */
static CUresult allocate_poolable(const struct pool *pool, uint64_t size, CUdeviceptr *base)
{
    bool is_pinned_fast = pool->backing->upstream == UPSTREAM_MEM_HOST_ALLOC &&
                          pin_slab(pool->owner, size, pool->backing->upstream_flags, base);
    CUresult result = is_pinned_fast ? CUDA_SUCCESS : allocate(pool->backing, size, base);
    if (!result && kind_is_visible(pool->backing->kind) && !quirk_has_one_address(*base)) {
        deallocate(pool, *base, 0, true);
        result = RESULT_FOREIGN;
    }
    if (!pool->backing->on_device || pool->budget->integrated)
        discover_host_memory();
    return result;
}

/* Every block from 2 MiB has whole pages, as long as slabs may be split. */
static bool is_to_be_movable(const struct pool *pool, uint64_t size)
{
    const struct context *context = pool->owner;
    return pool->backing->can_be_compacted && size % POOL_PAGE == 0 &&
           registry_takes(context->device);
}

static CUresult allocate_unlocking(const struct pool *pool, struct span *span, CUdeviceptr *base)
{
    struct context *context = pool->owner;
    struct device *device = backing_is_limited(pool->backing) ? context->device : NULL;
    uint64_t size = span->range.size, on_device = size;
    bool is_movable = is_to_be_movable(pool, size);
    if (is_movable && size == slab_source_spills)
        UNLOCKED(on_device = spill_part_to_keep(context, size));
    if (on_device < size) /* another thread may have taken some of the limit meanwhile */
        on_device = smaller(on_device, round_down(device_room(device), POOL_PAGE));
    if (!device_claim(device, on_device))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result;
    UNLOCKED(result = is_movable ? mapped_slab_make(span, on_device, base)
                                 : allocate_poolable(pool, size, base));
    device_unclaim(device, on_device);
    return result;
}

static bool get_slab_unlocking(struct pool *pool, struct slab *slab)
{
    struct context *context = pool->owner;
    struct device *device = backing_is_limited(pool->backing) ? context->device : NULL;
    unsigned granule_bits = slab->heap ? slab->heap->granule_bits : UNSPLIT_GRANULE_BITS;
    struct span *span =
        span_for_slab(slab->size, granule_bits, context, device ? device->ordinal : NO_DEVICE);
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    CUdeviceptr base = 0;
    if (span && !pool->is_refused)
        result = allocate_unlocking(pool, span, &base);
    if (span)
        span->range.base = base;
    if (!result && context->dead && span->is_mapped) /* it would outlive the context */
        UNLOCKED(mapped_slab_end(span));
    if (result == RESULT_FOREIGN)
        pool->is_refused = true;
    if (result || context->dead) {
        tracing_fact(FACT_REFUSED, slab->size, 0, 0);
        span_destroy(span);
        return false;
    }
    span->backing = backing_id_of(pool->backing);
    table_add_slab(&state.table, span, base);
    state.table.counters.driver_allocs++;
    slab->base = base;
    slab->tag = span;
    return true;
}

/* Or cuMemGetInfo would wait for a thousand releases, and not one. */
static void let_askers_in_unlocking(struct device *device, struct budget *budget)
{
    budget->in_transit--;
    UNLOCKED_UNTIL(!device->askers);
    budget->in_transit++;
}

static CUresult release_unlocking(const struct pool *pool, const struct slab *slab)
{
    if (pool->backing->upstream == UPSTREAM_MAPPED_RANGE) {
        kept_range_undo_unlocking(kept_range_of(slab->tag));
        return CUDA_SUCCESS;
    }
    bool is_plain = needs_plain_free(pool->owner);
    const struct span *span = slab->tag;
    CUresult result;
    if (span->is_mapped && !slab->missing) /* a fence does not hold an unmapping back */
        UNLOCKED(fence_pay(); result = OWN_CALL(NULL, mapped_slab_end(span)));
    else
        UNLOCKED(result = slab->missing ? DRIVER(cuMemAddressFree)(slab->base, slab->size)
                                        : deallocate(pool, slab->base, slab->shape, is_plain));
    return result;
}

static bool release_slab_unlocking(struct pool *pool, struct slab *slab)
{
    struct context *context = pool->owner;
    if (context->pools.is_lost || !context_begin_use(context))
        return false;

    /* It leaves the table first, because the driver may hand the address out at once. */
    table_remove_slab(&state.table, slab->tag);
    CUresult result = release_unlocking(pool, slab);
    if (result) {
        table_add_slab(&state.table, slab->tag, slab->base);
        context->release_failure = result;
    } else {
        state.table.counters.driver_frees++;
        span_destroy(slab->tag);
        if (slabs_release_freely(pool))
            let_askers_in_unlocking(context->device, pool->budget);
    }
    context_end_use(context);
    return !result;
}

static void slab_vanished(struct pool *pool, struct slab *slab)
{
    struct span *span = slab->tag;
    if (pool->backing->upstream == UPSTREAM_MAPPED_RANGE)
        kept_range_of(span)->slab = NULL;
    if (backing_has_shapes(pool->backing)) /* a context's end finds the others by address */
        table_remove_slab(&state.table, span);
    span_destroy(span);
}

static bool begin_idle_unlocking(void *context)
{
    (void)context;
    bool is_idle;
    UNLOCKED(is_idle = !capture_is_open() && hold_begin(HOLD_GLANCE));
    tracing_fact(FACT_IDLE, is_idle, 0, 0);
    return is_idle;
}

static void end_idle_unlocking(void *context)
{
    dummy_release_unlocking(context);
    hold_end();
}

static bool is_quiet(void *context)
{
    (void)context;
    return quiet_is_on();
}

static uint64_t now(void *context)
{
    (void)context;
    return tracing_is_on() ? tracing_clock() : clock_roughly_now();
}

static const struct pool_backend backend = {
    .get_slab_unlocking = get_slab_unlocking,
    .release_slab_unlocking = release_slab_unlocking,
    .slab_vanished = slab_vanished,
    .compact_unlocking = compacted_begin_unlocking,
    .restore_unlocking = compacted_restore_unlocking,
    .release_block_unlocking = compacted_release_block_unlocking,
    .begin_idle_unlocking = begin_idle_unlocking,
    .end_idle_unlocking = end_idle_unlocking,
    .is_quiet = is_quiet,
    .now = now,
    .has_completed_unlocking = event_has_completed_unlocking,
    .drop_event = event_drop,
    .cover_unlocking = stream_cover_unlocking,
    .cache_closed = stream_on_cache_closed,
};

void slab_source_stop_releasing_freely(void)
{
    state_lock();
    bool was_on = state.abilities.releases_freely;
    state.abilities.releases_freely = false;
    if (was_on)
        tracing_abilities();
    state_unlock();
}

/* The first such release takes 13 ms, which no later call is to pay. */
static CUresult try_releasing(struct context *context)
{
    CUdeviceptr base;
    CUresult result = DRIVER(cuMemAlloc_v2)(&base, 1);
    return result ? result
                  : free_without_waiting(context, base); /* or the context's end frees it */
}

/* Where cupool is not hooked, neither are exports. */
static bool needs_ipc_check(void)
{
    return ipc_layout() == IPC_UNCHECKED && coverage.level > COVERS_NOTHING;
}

/* The rehearsal needs a hold. If the process is busy, large slabs stay whole until it has had one.
 */
static bool make_trials(struct context *context)
{
    enum { PATIENCE = 2 * MILLISECOND };
    static atomic_bool is_under_way;
    if (!needs_ipc_check() && !permission_is_undecided())
        return true;
    if (atomic_exchange(&is_under_way, true))
        return false;
    bool is_held = !capture_is_open() && hold_begin(PATIENCE);
    if (needs_ipc_check())
        ipc_check_layout(context, is_held);
    if (permission_is_undecided() && is_held)
        permission_rehearse(context);
    else if (permission_is_undecided())
        permission_postpone();
    if (is_held)
        hold_end();
    is_under_way = false;
    return !needs_ipc_check();
}

/* A fence of the program's own would hold a release up, so it must be seen. */
bool slab_source_prepare_unlocking(struct context *context)
{
    bool is_prepared;
    if (permission_needs_review())
        UNLOCKED(permission_review());
    if (needs_plain_free(context) || coverage.level < COVERS_ALL_CALLS)
        UNLOCKED(slab_source_stop_releasing_freely());
    else if (state.abilities.releases_freely && !context->own_streams[OWN_FOR_SLABS])
        UNLOCKED(OWN_CALL(context->handle, try_releasing(context)));
    UNLOCKED(is_prepared = make_trials(context));
    if (ipc_layout() == IPC_UNFAMILIAR && state.abilities.splits) {
        state.abilities.splits = false;
        tracing_abilities();
    }
    return is_prepared;
}

struct pool *slab_source_plain_pool(struct context *context, enum backing_id id)
{
    struct pools *pools = &context->pools;
    pools->backend = &backend;
    return pools->of[id] ? pools->of[id] : policy_create_pool(pools, id);
}

struct pool *slab_source_pool_unlocking(struct context *context, enum backing_id id)
{
    bool is_ready =
        context->pools.of[id] || id != BACKING_DEVICE || slab_source_prepare_unlocking(context);
    return is_ready ? slab_source_plain_pool(context, id) : context->pools.of[id];
}

void slab_source_collect_unlocking(void)
{
    FOR_EACH_CONTEXT_IN_USE (context)
        policy_collect_unlocking(&context->pools, false);
}

void slab_source_settle_unlocking(void)
{
    UNLOCKED_UNTIL(!state.table.contexts_ending && !budgets_sum(&state.budgets).in_transit);
}
