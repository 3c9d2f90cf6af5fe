#include "core/trim.h"

#include "core/adoption.h"
#include "core/capture.h"
#include "core/fence.h"
#include "core/retired.h"
#include "core/routes.h"
#include "core/store.h"
#include "core/token.h"
#include "core/tracing.h"
#include "core/warm.h"

struct progress {
    bool graphs;
    CUresult result;
    uint64_t released;
};

static void note(struct progress *progress, CUresult result)
{
    if (!progress->result)
        progress->result = result;
}

/* Another thread's collection or release would make ours skip something. */
static void lock_after_others(void)
{
    books_lock();
    contexts_await_ends();
    stores_settle();
}

static void each_after_others(void (*chore)(struct context *, void *), struct progress *progress)
{
    lock_after_others();
    contexts_each(chore, progress);
    books_unlock();
}

void trim_collect(void)
{
    contexts_verify();
    books_lock();
    stores_collect_all();
    books_unlock();
    adoption_release(ADOPTION_DONE);
}

CUresult trim_synchronize(struct context *context)
{
    bool no_capture = routes_are_hooked() && capture_hold_off(context);
    books_unlock();
    CUresult result = no_capture ? fence_wait(context) : token_wait(context);
    books_lock();
    if (no_capture)
        capture_allow(context);
    return result;
}

static void finish_work(struct context *context, void *argument)
{
    struct progress *progress = argument;
    struct pool *pool = context->stores[STORE_DEVICE] ? &context->stores[STORE_DEVICE]->pool : NULL;
    struct record *retired = progress->graphs ? retired_take(context) : NULL;
    if (!retired && !context->points_out && !context->driver_frees_pending &&
        (!pool || list_is_empty(&pool->stashes)))
        return;

    context->driver_frees_pending = false;
    uint64_t ticket = pool ? pool->last_ticket : 0;
    CUresult result = trim_synchronize(context);
    if (result) {
        retired_restore(context, retired);
    } else {
        if (pool)
            pool_settle(pool, ticket);
        result = retired_release(context, retired);
    }
    note(progress, result);
}

static void release_slabs(struct context *context, void *argument)
{
    struct progress *progress = argument;
    context->release_failure = CUDA_SUCCESS;
    progress->released += stores_trim(context, TRIM_EVERYTHING);
    note(progress, context->release_failure);
}

CUresult trim_everything(bool graphs, uint64_t *released)
{
    struct progress progress = {.graphs = graphs};
    trim_collect();
    each_after_others(finish_work, &progress);
    lock_after_others();
    stores_collect_all();
    books_unlock();
    adoption_release(ADOPTION_DONE);
    books_lock();
    tracing_mark(TRACE_TRIM, graphs);
    books_unlock();
    each_after_others(release_slabs, &progress);
    warm_trim_all();
    *released = progress.released;
    return progress.result;
}
