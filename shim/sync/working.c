#include "sync/working.h"

#include "observe/log.h"
#include "sync/discovery.h"
#include "sync/fence.h"

static void log_company(void)
{
    static atomic_bool is_logged;
    if (!atomic_exchange(&is_logged, true))
        log_line(LOG_INFO, "frees wait while a second context has work, memory or streams");
}

SLOW_PATH static void join_unlocking(struct context *context)
{
    context->standing = STANDING_JOINING;
    context_recount();
    if (state.worker == SEVERAL_WORKERS)
        UNLOCKED(log_company());
    UNLOCKED(fence_pay());
    context->standing = STANDING_WORKING;
    context_recount();
}

void working_join_unlocking(struct context *context)
{
    if (context && context->standing != STANDING_WORKING)
        join_unlocking(context);
}

/* A handle names another context only after a recount. */
__attribute__((noinline)) static void join_current(void)
{
    static THREAD_LOCAL struct {
        CUcontext handle;
        unsigned recounts;
    } last;
    CUcontext handle;
    if (DRIVER(cuCtxGetCurrent)(&handle) ||
        (handle == last.handle && state.recounts == last.recounts))
        return;
    struct context *context = discover_context_lock(handle);
    working_join_unlocking(context);
    last.handle = context && !context->dead ? handle : NULL;
    last.recounts = state.recounts;
    context_unlock(context);
}

void working_join_current(void)
{
    if (!state.no_context_is_idle)
        join_current();
}
