#include "core/stream_points.h"

#include "core/capture.h"
#include "core/point.h"
#include "core/routes.h"
#include "core/token.h"
#include "core/tracing.h"
#include "driver/scope.h"

static uint64_t id_at_last_destroy;

static bool may_name(const struct stream *stream, bool lasting)
{
    return stream->is_portable && !stream->destroyed &&
           (stream->handle == CU_STREAM_LEGACY || lasting ||
            (routes_are_hooked() && books.driver_version >= 12000));
}

bool stream_is_followed(const struct stream *stream)
{
    return routes_are_hooked() && may_name(stream, false) && stream->context->probe;
}

/* Calls `act` without the lock, with the stream's context current and its handle alive. */
static CUresult with_handle(struct stream *stream, CUresult (*act)(CUstream, void *),
                            void *argument)
{
    bool pushed;
    CUcontext owner = stream->context->handle;
    stream->in_use++;
    books_unlock();
    CUstreamCaptureMode mode = scope_relax();
    CUresult result = scope_enter(owner, &pushed);
    if (!result)
        result = act(stream->handle, argument);
    scope_leave(pushed);
    scope_unrelax(mode);
    books_lock();
    stream->in_use--;
    return result;
}

struct recording {
    struct context *context;
    struct point **point;
};

static CUresult record_on(CUstream handle, void *argument)
{
    const struct recording *recording = argument;
    bool capturing;
    CUresult result = stream_ask_capturing(handle, &capturing);
    if (result || capturing)
        return result ? result : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    books_lock();
    result = point_after_stream(recording->context, handle, recording->point);
    books_unlock();
    return result;
}

/* A null stream stands for all. If nothing can be recorded, this waits and gives no point. */
static CUresult point_behind(struct stream *stream, struct context *context, bool lasting,
                             struct point **point)
{
    if (stream && stream->last)
        return point_borrow(stream, point);
    bool no_capture = capture_hold_off(context);
    CUresult result;
    if (stream && may_name(stream, lasting)) {
        result = with_handle(stream, record_on, &(struct recording){context, point});
    } else if (no_capture && context->probe) {
        result = point_after_context(context, point);
    } else {
        books_unlock();
        result = token_wait(context);
        books_lock();
    }
    if (no_capture)
        capture_allow(context);
    return result;
}

static void link_point(struct point **points, struct point *point)
{
    if (point) {
        point->next = *points;
        *points = point;
    }
}

CUresult stream_add_point(struct stream *stream, const struct lease *lease, bool lasting,
                          struct point **points)
{
    struct context *context = context_hold(stream->context);
    context_await_end(context);
    struct point *point = NULL;
    CUresult result = CUDA_SUCCESS;
    if (context && context_begin_chore(context)) { /* otherwise its work has ended */
        result = lease && stream == lease->stream
                     ? point_after_stream(context, lease->handle, &point)
                     : point_behind(stream, context, lasting, &point);
        context_end_chore(context);
    }
    context_drop(context);
    link_point(points, point);
    return result;
}

struct gathering {
    int device;
    struct point **points;
    CUresult result;
};

static void add_context_point(struct context *context, void *argument)
{
    struct gathering *gathering = argument;
    struct point *point = NULL;
    if (!gathering->result &&
        (gathering->device == NO_DEVICE || gathering->device == context->device->ordinal))
        gathering->result = point_behind(NULL, context, false, &point);
    link_point(gathering->points, point);
}

CUresult streams_add_device_points(int device, struct point **points)
{
    struct gathering gathering = {device, points, CUDA_SUCCESS};
    contexts_await_ends();
    contexts_each(add_context_point, &gathering);
    return gathering.result;
}

static CUresult query(CUstream handle, void *unused)
{
    (void)unused;
    return DRIVER(cuStreamQuery)(handle);
}

/* An event on the legacy stream would order the blocking streams, which the program has not. */
static void mark(struct stream *stream, struct context *context, struct pool *pool)
{
    uint64_t ticket = stream->stash->newest;
    struct milestone milestone = tracing_milestone(stream->handle);
    struct point *point = NULL;
    if (may_name(stream, false) && !with_handle(stream, query, NULL)) {
        tracing_done(milestone);
        pool_mark(pool, stream->stash, ticket, NULL);
        return;
    }
    CUresult result = may_name(stream, false) && stream->handle != CU_STREAM_LEGACY
                          ? with_handle(stream, record_on, &(struct recording){context, &point})
                          : point_after_context(context, &point);
    if (!result)
        pool_mark(pool, stream->stash, ticket, point);
}

void stream_mark(struct stream *stream, struct pool *pool)
{
    struct context *context = stream->context;
    if (!routes_are_hooked() || !context->probe || !context_begin_chore(context))
        return;
    if (capture_hold_off(context)) {
        mark(stream, context, pool);
        capture_allow(context);
    }
    context_end_chore(context);
}

static struct stream *find_by_handle(CUstream handle)
{
    for (struct link *link = books.contexts.next; link != &books.contexts; link = link->next) {
        struct context *context = OWNER_OF(link, struct context, link);
        for (struct link *at = context->streams.next; at != &context->streams; at = at->next)
            if (!context->dead && stream_at(at)->handle == handle && !stream_at(at)->destroyed &&
                stream_at(at)->is_portable)
                return stream_at(at);
    }
    return NULL;
}

/* It counts as out only while it is borrowed, or every trim would wait for it. */
static void record_last(struct stream *stream, struct context *context)
{
    struct point *last = NULL;
    if (!context_begin_chore(context))
        return;
    if (!with_handle(stream, record_on, &(struct recording){context, &last}))
        context->points_out--;
    stream->last = last;
    context_end_chore(context);
}

bool streams_may_have_ended_since(uint64_t id)
{
    return id <= id_at_last_destroy || !routes_are_hooked() || books.several_contexts;
}

void streams_note_destroy(CUstream handle)
{
    if (stream_is_default(handle))
        return;
    books_lock();
    id_at_last_destroy = books.table.last_id;
    struct stream *stream = find_by_handle(handle);
    if (stream) {
        struct context *context = context_hold(stream_hold(stream)->context);
        if (stream->stash && stash_needs_mark(stream->stash))
            stream_mark(stream, &context->stores[STORE_DEVICE]->pool);
        if (stream->references > 1)
            record_last(stream, context);
        stream->destroyed = true;
        while (stream->in_use)
            books_yield();
        stream_drop(stream);
        context_drop(context);
    }
    books_unlock();
}
