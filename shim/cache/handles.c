#include "cache/handles.h"

#include "cache/slab_source.h"
#include "diagnostics/tracing.h"

static atomic_bool is_stopped;

void handles_stop_reuse(void)
{
    is_stopped = true;
}

/* A fill could not reach them. After a fault, only the driver knows what a call returns. */
bool handles_may_be_reused(const struct context *context)
{
    if (!state.pooling || is_stopped || state.abilities.is_watched || state.is_asleep ||
        coverage.level < COVERS_ALL_CALLS || state.options.fill != FILL_OFF)
        return false;
    if (!context)
        return !state.faults;
    return context->faults_ruled_out == state.faults && !context->dead && !context->ending &&
           !context->pools.is_lost;
}

static struct pool *pool_for(struct context *context, enum backing_id backing)
{
    return handles_may_be_reused(context) ? slab_source_plain_pool(context, backing) : NULL;
}

bool handles_have_room(struct context *context, enum backing_id backing, uint64_t size)
{
    const struct pool *pool = pool_for(context, backing);
    return pool && policy_may_keep(pool, size);
}

void handles_shed_unlocking(struct context *context, enum backing_id backing, uint64_t size)
{
    struct pool *pool = pool_for(context, backing);
    if (pool && policy_begin_free_unlocking(pool, size, false))
        tracing_shape(FACT_SHED, pool, size, 0);
}

struct slab *handles_keep(struct context *context, enum backing_id backing, struct record *record)
{
    struct pool *pool = pool_for(context, backing);
    if (!pool)
        return NULL;
    uint64_t shape = record->span->shape;
    struct span *span =
        span_for_slab(record->size, UNSPLIT_GRANULE_BITS, context, context->device->ordinal);
    struct slab like = {record->address, record->size, .shape = shape, .tag = span};
    struct slab *slab = span ? slabs_adopt(pool, &like) : NULL;
    if (!slab) {
        span_destroy(span);
        return NULL;
    }
    record->is_cached = true;
    span->backing = backing;
    span->mapped_at = record->span->mapped_at;
    table_add_slab(&state.table, span, record->address);
    tracing_shape(FACT_KEPT, pool, record->size, shape);
    return slab;
}

static uint64_t end_slab(struct pool *pool, struct slab *slab, enum trace_fact fact)
{
    uint64_t handle = slab->base;
    tracing_shape(fact, pool, slab->size, slab->shape);
    slabs_drop(pool, slab);
    return handle;
}

uint64_t handles_take(struct pool *pool, struct slab *slab)
{
    return end_slab(pool, slab, FACT_TAKEN);
}

void handles_discard(struct pool *pool, struct slab *slab)
{
    state.table.counters.driver_frees++;
    end_slab(pool, slab, FACT_DISCARDED);
}

bool handles_include(enum backing_id backing, uint64_t handle)
{
    FOR_EACH_CONTEXT (context) {
        struct pool *pool = context->pools.of[backing];
        if (!pool)
            continue;
        FOR_EACH_SLAB (slab, pool)
            if (slab->base == handle && !list_is_empty(&slab->in_empty))
                return true;
    }
    return false;
}
