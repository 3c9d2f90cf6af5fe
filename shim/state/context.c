#include "state/context.h"

struct context *context_hold(struct context *context)
{
    ASSERT_LOCKED();
    if (context)
        context->references++;
    return context;
}

SLOW_PATH static void destroy(struct context *context)
{
    ASSERT(context->dead && !context->uses);
    list_remove(&context->link);
    state.on_context_destroy(context);
    free(context);
}

void context_drop(struct context *context)
{
    ASSERT_LOCKED();
    if (context && !--context->references)
        destroy(context);
}

void context_unlock(struct context *context)
{
    context_drop(context);
    state_unlock();
}

struct context *context_next(const struct context *previous)
{
    ASSERT_LOCKED();
    for (struct link *link = previous ? previous->link.next : state.contexts.next;
         link != &state.contexts; link = link->next)
        if (!OWNER_OF(link, struct context, link)->dead)
            return OWNER_OF(link, struct context, link);
    return NULL;
}

struct context *context_find(CUcontext handle)
{
    FOR_EACH_CONTEXT (context)
        if (context->handle == handle)
            return context_hold(context);
    return NULL;
}

struct context *context_find_id(unsigned long long id)
{
    FOR_EACH_CONTEXT (context)
        if (context->id == id)
            return context_hold(context);
    return NULL;
}

struct context *context_find_primary(CUdevice ordinal)
{
    FOR_EACH_CONTEXT (context)
        if (context->primary && context->device->ordinal == ordinal)
            return context_hold(context);
    return NULL;
}

bool context_begin_use(struct context *context)
{
    if (!context || context->dead || context->ending)
        return false;
    context_hold(context)->uses++;
    return true;
}

void context_end_use(struct context *context)
{
    ASSERT(context->uses);
    context->uses--;
    context_drop(context);
}

SLOW_PATH struct context *context_use_next(struct context *previous)
{
    struct context *next = context_next(previous);
    while (next && !context_begin_use(next))
        next = context_next(next);
    if (previous)
        context_end_use(previous);
    return next;
}

SLOW_PATH void context_recount(void)
{
    bool none_is_idle = context_next(NULL);
    unsigned worker = NO_WORKER;
    FOR_EACH_CONTEXT (context) {
        none_is_idle &= context->standing == STANDING_WORKING;
        if (context->standing != STANDING_IDLE)
            worker = worker == NO_WORKER ? context->number : SEVERAL_WORKERS;
    }
    state.worker = worker;
    FOR_EACH_CONTEXT (context) {
        context->onlookers &= (uint8_t)~ONLOOKER_CONTEXT;
        if (!context_is_alone(context, worker))
            context->onlookers |= ONLOOKER_CONTEXT;
    }
    state.recounts++;
    state.no_context_is_idle = none_is_idle;
}

SLOW_PATH void context_forget(struct context *context)
{
    ASSERT_LOCKED();
    if (context->dead)
        return;
    ASSERT(context->references > 1);
    context->dead = true;
    context_recount();
    table_forget_context(&state.table, context);
    state.on_context_end(context);
    context->references--; /* the list's own */
}

void context_await_end_unlocking(const struct context *context)
{
    UNLOCKED_UNTIL(!context || !context->ending || context->dead);
}

SLOW_PATH void context_await_all_ends_unlocking(void)
{
    UNLOCKED_UNTIL(!state.table.contexts_ending);
}

bool capture_includes(CUstream stream)
{
    CUstreamCaptureStatus status;
    return capture_is_open() && (DRIVER(cuStreamIsCapturing)(stream, &status) ||
                                 status != CU_STREAM_CAPTURE_STATUS_NONE);
}
