#include "memory/trim.h"

#include "cache/compaction.h"
#include "cache/driver_pool.h"
#include "cache/slab_source.h"
#include "memory/adoption.h"
#include "memory/record_end.h"
#include "sync/discovery.h"
#include "sync/wait.h"

void trim_collect(void)
{
    discover_ended_contexts();
    LOCKED(slab_source_collect_unlocking());
    adoption_release(ADOPTION_DONE);
}

static CUresult finish_work_unlocking(struct context *context, bool graphs)
{
    struct pool *pool = context->pools.of[BACKING_DEVICE];
    struct record *graph_blocks = graphs ? context->graph_blocks : NULL;
    if (!graph_blocks && !context->events_out && !context->driver_frees_pending &&
        (!pool || list_is_empty(&pool->stream_caches)))
        return CUDA_SUCCESS;

    if (graphs)
        context->graph_blocks = NULL;
    context->driver_frees_pending = false;
    uint64_t ticket = pool ? pool->last_ticket : 0;
    CUresult result = wait_despite_captures_unlocking(context);
    if (!result && pool) {
        stream_caches_settle(pool, ticket);
        tracing_fact(FACT_SETTLED, context->number, 0, 0);
    }
    return record_end_graph_blocks_unlocking(context, graph_blocks, result);
}

static void keep_first(CUresult *first, CUresult result)
{
    if (!*first)
        *first = result;
}

/* Each step begins by settling: another thread's collection or release would make it skip some. */
static CUresult release_all(bool graphs, bool runs_releases, uint64_t *released)
{
    CUresult result = CUDA_SUCCESS;
    state_lock();
    slab_source_settle_unlocking();
    FOR_EACH_CONTEXT_IN_USE (context)
        keep_first(&result, finish_work_unlocking(context, graphs));

    slab_source_settle_unlocking();
    slab_source_collect_unlocking();
    if (runs_releases)
        UNLOCKED(adoption_release(ADOPTION_DONE));

    slab_source_settle_unlocking();
    *released = 0;
    FOR_EACH_CONTEXT (context)
        context->release_failure = CUDA_SUCCESS;
    FOR_EACH_CONTEXT_IN_USE (context) {
        *released += policy_trim_unlocking(&context->pools, TRIM_EVERYTHING);
        dummy_release_unlocking(context);
    }
    slab_source_settle_unlocking(); /* another thread may have taken a slab from under the trim */
    FOR_EACH_CONTEXT (context)
        keep_first(&result, context->release_failure);
    tracing_mark(TRACE_TRIM, graphs);
    state_unlock();
    driver_pool_trim_all();
    return result;
}

/* What cannot be released only moves along. */
void trim_cache(void)
{
    release_all(false, false, &(uint64_t){0});
}

void trim_during_hold(void)
{
    trim_cache();
    compaction_run_during_hold(NULL, UINT64_MAX);
}

CUresult trim_everything(bool graphs, bool holes, uint64_t *released)
{
    trim_collect();
    CUresult result = release_all(graphs, true, released);
    LOCKED(holes = holes && compaction_holes(NULL));

    bool is_stuck = false;
    if (holes)
        *released += compaction_run(NULL, UINT64_MAX, &is_stuck);
    keep_first(&result, is_stuck ? CUDA_ERROR_TIMEOUT : CUDA_SUCCESS);
    return state.is_broken ? RESULT_BROKEN : result;
}
