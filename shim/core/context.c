#include "core/context.h"

#include "core/exposure.h"
#include "core/point.h"
#include "core/retired.h"
#include "core/streams.h"
#include "core/tracing.h"
#include "driver/scope.h"

#include <stdlib.h>

#define FOR_EACH_LIVE(context)                                                                     \
    for (struct context * (context) = next_live(&books.contexts); (context);                       \
         (context) = next_live(&(context)->link))

static struct context *next_live(struct link *link)
{
    for (link = link->next; link != &books.contexts; link = link->next)
        if (!OWNER_OF(link, struct context, link)->dead)
            return OWNER_OF(link, struct context, link);
    return NULL;
}

struct context *context_hold(struct context *context)
{
    if (context)
        context->references++;
    return context;
}

/* The driver has destroyed the events, the stream and the memory along with the context. */
SLOW_PATH static void destroy(struct context *context)
{
    list_remove(&context->link);
    for (int variety = 0; variety < STORES; variety++) {
        if (context->stores[variety])
            pool_abandon(&context->stores[variety]->pool, free, point_drop);
        free(context->stores[variety]);
    }
    streams_forget_context(context);
    for (struct point *point = context->spare_points, *next; point; point = next) {
        next = point->next;
        free(point);
    }
    free(context);
}

void context_drop(struct context *context)
{
    if (context && !--context->references)
        destroy(context);
}

void context_unlock(struct context *context)
{
    context_drop(context);
    books_unlock();
}

struct context *context_find(CUcontext handle)
{
    FOR_EACH_LIVE(context)
    {
        if (context->handle == handle)
            return context_hold(context);
    }
    return NULL;
}

struct context *context_find_id(unsigned long long id)
{
    FOR_EACH_LIVE(context)
    {
        if (context->id == id)
            return context_hold(context);
    }
    return NULL;
}

struct context *context_find_primary(CUdevice ordinal)
{
    FOR_EACH_LIVE(context)
    {
        if (context->primary && context->device->ordinal == ordinal)
            return context_hold(context);
    }
    return NULL;
}

SLOW_PATH void context_forget(struct context *context)
{
    if (context->dead)
        return;
    context->dead = true;
    table_forget_context(&books.table, context);
    tracing_mark(TRACE_CONTEXT_END, context->number);
    retired_forget(context);
    context->references--; /* the list's own; the caller has another */
}

void context_lose(struct context *context)
{
    context->lost = true;
}

bool context_begin_chore(struct context *context)
{
    if (context->dead || context->ending)
        return false;
    context->chores++;
    return true;
}

void context_end_chore(struct context *context)
{
    context->chores--;
}

SLOW_PATH void contexts_each(void (*chore)(struct context *context, void *argument), void *argument)
{
    for (struct context *context = context_hold(next_live(&books.contexts)), *next; context;
         context = next) {
        if (context_begin_chore(context)) {
            chore(context, argument);
            context_end_chore(context);
        }
        next = context_hold(next_live(&context->link));
        context_drop(context);
    }
}

void context_await_end(const struct context *context)
{
    while (context && context->ending && !context->dead)
        books_yield();
}

SLOW_PATH void contexts_await_ends(void)
{
    while (books.table.contexts_ending)
        books_yield();
}

bool context_has_ended(const struct context *context)
{
    unsigned long long id;
    CUresult result = DRIVER(cuCtxGetId)(context->handle, &id);
    return result
               ? result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT
               : id != context->id;
}

static void verify(struct context *context, void *unused)
{
    (void)unused;
    books_unlock();
    bool ended = context_has_ended(context);
    books_lock();
    if (ended)
        context_forget(context);
}

void contexts_verify(void)
{
    if (!driver_is_reached_unseen || books.driver_version < 12000)
        return;
    books_lock();
    contexts_each(verify, NULL);
    books_unlock();
}

/* Gives null while the device has none. Asking must not bring it to life. */
static CUresult ask_primary(CUdevice ordinal, CUcontext *primary)
{
    unsigned flags;
    int active;
    *primary = NULL;
    CUresult result = DRIVER(cuDevicePrimaryCtxGetState)(ordinal, &flags, &active);
    if (result || !active)
        return result;
    result = DRIVER(cuDevicePrimaryCtxRetain)(primary, ordinal);
    if (!result)
        DRIVER(cuDevicePrimaryCtxRelease_v2)(ordinal);
    return result;
}

static void create_events(struct context *context)
{
    if (!books.pooling || !books_can_fence())
        return;
    CUstreamCaptureMode mode = scope_relax();
    if (DRIVER(cuEventCreate)(&context->fence, CU_EVENT_DISABLE_TIMING))
        context->fence = NULL;
    if (DRIVER(cuEventCreate)(&context->probe, CU_EVENT_DISABLE_TIMING))
        context->probe = NULL;
    scope_unrelax(mode);
}

static void note_exposure(const struct context *context)
{
    unsigned flags;
    if (context->device->integrated || context->device->reaches_pageable_memory)
        exposure_begin(WAIT_SHARED, "a GPU that can reach pageable memory");
    if (!DRIVER(cuCtxGetFlags)(&flags) && flags & CU_CTX_SYNC_MEMOPS)
        exposure_begin(WAIT_SHARED, "CU_CTX_SYNC_MEMOPS");
}

/* Describes the current context. For a green one it only names the `owner`. */
static struct context *describe(CUcontext handle, unsigned long long id, CUcontext *owner)
{
    CUdevice ordinal;
    CUgreenCtx green;
    struct device *device = DRIVER(cuCtxGetDevice)(&ordinal) ? NULL : device_get(ordinal);
    CUcontext primary;
    if (!device || ask_primary(ordinal, &primary))
        return NULL;
    if (handle != primary && !DRIVER(cuStreamGetGreenCtx)(NULL, &green) && green) {
        *owner = primary;
        return NULL;
    }

    struct context *context = calloc(1, sizeof *context);
    if (!context)
        return NULL;
    context->handle = handle;
    context->id = id;
    context->device = device;
    context->primary = handle == primary;
    context->overdue = !books.options.decay;
    context->references = 1;
    list_init(&context->streams);
    context->submitted_at_last_wait = UINT64_MAX;
    create_events(context);
    note_exposure(context);
    return context;
}

/* A handle that has come back with another id belonged to a context whose end we missed. */
static struct context *find_same(CUcontext handle, unsigned long long id)
{
    struct context *context = context_find(handle);
    if (!context || context->id == id)
        return context;
    books.table.counters.stale_records += !context->ending && !driver_is_reached_unseen;
    context_forget(context);
    context_drop(context);
    return NULL;
}

static void discard(struct context *context)
{
    if (context->fence)
        DRIVER(cuEventDestroy_v2)(context->fence);
    if (context->probe)
        DRIVER(cuEventDestroy_v2)(context->probe);
    free(context);
}

static void note_device(struct device *device)
{
    static bool any;
    books.sole_device = !any || books.sole_device == device ? device : NULL;
    any = true;
}

static struct context *enlist(struct context *fresh)
{
    static unsigned contexts_enlisted;
    books_lock();
    struct context *context = find_same(fresh->handle, fresh->id);
    bool raced = context, second = !raced && next_live(&books.contexts);
    if (!raced) {
        if (second)
            books.several_contexts = true;
        note_device(fresh->device);
        fresh->number = ++contexts_enlisted;
        list_append(&books.contexts, &fresh->link);
        context = context_hold(fresh);
    }
    books_unlock();
    if (raced)
        discard(fresh);
    if (second)
        exposure_begin(WAIT_SHARED, "a second context");
    books_lock();
    return context;
}

SLOW_PATH static struct context *adopt(CUcontext handle, unsigned long long id)
{
    bool pushed;
    CUcontext owner = NULL;
    struct context *fresh = scope_enter(handle, &pushed) ? NULL : describe(handle, id, &owner);
    scope_leave(pushed);
    if (fresh) {
        devices_follow_host();
        return enlist(fresh);
    }
    exposure_begin(WAIT_SHARED, owner ? "a green context" : "a context that cupool cannot follow");
    return context_lock(owner);
}

struct context *context_lock(CUcontext handle)
{
    unsigned long long id = 0;
    bool alive = handle && (books.driver_version < 12000 || !DRIVER(cuCtxGetId)(handle, &id));
    books_lock();
    struct context *context = alive ? find_same(handle, id) : NULL;
    if (context || !alive)
        return context;
    books_unlock();
    return adopt(handle, id);
}

struct context *context_lock_current(void)
{
    CUcontext handle;
    return context_lock(DRIVER(cuCtxGetCurrent)(&handle) ? NULL : handle);
}

struct context *context_lock_for(CUstream stream)
{
    CUcontext handle;
    return context_lock(DRIVER(cuStreamGetCtx)(stream, &handle) ? NULL : handle);
}
