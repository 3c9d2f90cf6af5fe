#include "core/point.h"

#include "core/streams.h"
#include "core/tracing.h"
#include "driver/scope.h"

#include <stdlib.h>

SLOW_PATH static CUresult create(struct context *context, struct point **made)
{
    struct point *point = malloc(sizeof *point);
    if (!point)
        return CUDA_ERROR_OUT_OF_MEMORY;
    bool pushed;
    CUresult result = scope_enter(context->handle, &pushed);
    if (!result)
        result = DRIVER(cuEventCreate)(&point->event, CU_EVENT_DISABLE_TIMING);
    scope_leave(pushed);
    if (result) {
        free(point);
        return result;
    }
    point->context_id = context->id;
    point->lender = NULL;
    *made = point;
    return CUDA_SUCCESS;
}

/* A null context has ended, and the event with it. */
static void put_away(struct context *context, struct point *point)
{
    struct stream *lender = point->lender;
    if (context)
        context->points_out--;
    if (context && !lender) {
        point->next = context->spare_points;
        context->spare_points = point;
        return;
    }
    free(point);
    if (lender)
        stream_drop(lender);
}

CUresult point_borrow(struct stream *destroyed, struct point **point)
{
    if (!(*point = malloc(sizeof **point)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    **point = (struct point){destroyed->last->event, destroyed->last->context_id, NULL,
                             stream_hold(destroyed), destroyed->last->milestone};
    destroyed->context->points_out++;
    return CUDA_SUCCESS;
}

/* A null stream stands for the whole context. */
static CUresult record(struct context *context, CUstream stream, struct point **recorded)
{
    *recorded = NULL;
    struct point *point = context->spare_points;
    if (point)
        context->spare_points = point->next;
    struct milestone milestone = tracing_milestone(stream);

    books_unlock();
    CUresult result = point ? CUDA_SUCCESS : create(context, &point);
    if (!result)
        result = stream ? DRIVER(cuEventRecord)(point->event, stream)
                        : DRIVER(cuCtxRecordEvent)(context->handle, point->event);
    books_lock();

    if (!point)
        return result;
    point->next = NULL;
    point->milestone = milestone;
    context->points_out++;
    if (result)
        put_away(context, point);
    else
        *recorded = point;
    return result;
}

CUresult point_after_stream(struct context *context, CUstream stream, struct point **point)
{
    return record(context, stream, point);
}

CUresult point_after_context(struct context *context, struct point **point)
{
    return record(context, NULL, point);
}

static bool ask_driver(CUevent event, bool wait)
{
    books_unlock();
    CUstreamCaptureMode mode = scope_relax();
    CUresult result = wait ? DRIVER(cuEventSynchronize)(event) : DRIVER(cuEventQuery)(event);
    scope_unrelax(mode);
    if (driver_is_fault(result))
        books.faults++;
    books_lock();
    return !result;
}

static bool take_if_completed(struct point *point, bool wait)
{
    struct context *context = context_find_id(point->context_id);
    bool completed = !context; /* its work ended with it */
    if (context && context_begin_chore(context)) {
        completed = ask_driver(point->event, wait);
        context_end_chore(context);
    }
    if (completed)
        put_away(context, point);
    context_drop(context);
    return completed;
}

/* The first stays first, because its holder has no other handle on the rest. */
bool point_has_completed(struct point *point, bool wait)
{
    while (point->next) {
        struct point *after = point->next->next;
        if (!take_if_completed(point->next, wait))
            return false;
        point->next = after;
    }
    struct milestone milestone = point->milestone;
    bool completed = take_if_completed(point, wait);
    if (completed && tracing_is_on())
        tracing_done(milestone);
    return completed;
}

void point_await(struct point *points)
{
    for (struct point *point = points, *next; point; point = next) {
        next = point->next;
        point->next = NULL;
        struct context *context = context_find_id(point->context_id);
        context_await_end(context);
        if (!take_if_completed(point, true)) /* its context has faulted, and runs nothing more */
            point_drop(point);
        context_drop(context);
    }
}

CUresult point_precede(const struct point *point, CUstream stream)
{
    CUresult result = CUDA_SUCCESS;
    for (; point && !result; point = point->next) {
        struct context *context = context_find_id(point->context_id);
        if (context && context_begin_chore(context)) {
            books_unlock();
            result = DRIVER(cuStreamWaitEvent)(stream, point->event, 0);
            books_lock();
            context_end_chore(context);
        }
        context_drop(context);
    }
    return result;
}

void point_drop(void *points)
{
    for (struct point *point = points, *next; point; point = next) {
        next = point->next;
        struct context *context = context_find_id(point->context_id);
        put_away(context, point);
        context_drop(context);
    }
}
