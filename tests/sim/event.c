/* Events, recorded on a stream or on a whole context, and the waits on them. */
#include "capture.h"
#include "entry.h"
#include "stream.h"

struct event {
    struct handle handle;
    unsigned flags;
    bool recorded;
    bool captured;
    struct mark mark;
    uint64_t time_ns;
};

static void clean_up(void *event)
{
    mark_clear(&((struct event *)event)->mark);
}

static struct handle_type event_type = {"event", sizeof(struct event), clean_up};

ENTRY(cuEventCreate, 2000, CONTEXT, (struct event * *out, unsigned flags), (out, flags))
{
    *out = handle_new(&event_type, context_current());
    (*out)->flags = flags;
    return CUDA_SUCCESS;
}

ENTRY(cuEventDestroy_v2, 4000, PLAIN, (struct event * event), (event))
{
    return handle_destroy(&event_type, event);
}

/* No process can open the handle. */
ENTRY(cuIpcGetEventHandle, 4010, CONTEXT, (CUipcEventHandle * out, struct event *event),
      (out, event))
{
    TRY(handle_check(&event_type, event));
    *out = (CUipcEventHandle){0};
    return event->flags & CU_EVENT_INTERPROCESS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult begin_record(struct event *event, const struct context *context, bool captured)
{
    TRY(handle_check(&event_type, event));
    if (event->handle.context->owner != context->owner)
        return CUDA_ERROR_INVALID_HANDLE;
    mark_clear(&event->mark);
    event->recorded = true;
    event->captured = captured;
    event->time_ns = now_ns();
    return CUDA_SUCCESS;
}

static CUresult stamp(const struct job *job)
{
    ((struct event *)job->payload[0])->time_ns = now_ns();
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuEventRecord, _ptsz, 2000, HELD, (struct event * event, CUstream name), (event, name))
{
    struct stream *stream;
    TRY(stream_find(name, &stream));
    TRY(begin_record(event, stream->handle.context, stream->capture));
    if (event->captured)
        return CUDA_SUCCESS;
    struct job job = {.run = stamp, .instant = true, .payload = {(uintptr_t)event}};
    TRY(stream_submit(stream, &job));
    mark_add_queue(&event->mark, stream->queue);
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuEventRecordWithFlags, _ptsz, 11010, HELD,
             (struct event * event, CUstream name, unsigned flags), (event, name, flags))
{
    return flags ? CUDA_ERROR_NOT_SUPPORTED : do_cuEventRecord(event, name);
}

ENTRY(cuCtxRecordEvent, 12050, HELD, (struct context * context, struct event *event),
      (context, event))
{
    TRY(context_check(context));
    TRY(context->owner->fault);
    TRY(capture_check_whole_context(context));
    TRY(begin_record(event, context, false));
    mark_add_context(&event->mark, context);
    mark_add(&event->mark, &context->fence);
    return CUDA_SUCCESS;
}

static CUresult check_usable(const struct event *event)
{
    TRY(handle_check(&event_type, event));
    return event->captured ? CUDA_ERROR_CAPTURED_EVENT : event->handle.context->owner->fault;
}

ENTRY(cuCtxWaitEvent, 12050, HELD, (struct context * context, struct event *event),
      (context, event))
{
    TRY(context_check(context));
    TRY(capture_check_whole_context(context));
    TRY(check_usable(event));
    mark_add(&context->fence, &event->mark);
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuStreamWaitEvent, _ptsz, 3020, HELD,
             (CUstream name, struct event *event, unsigned flags), (name, event, flags))
{
    struct stream *stream;
    if (flags)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(stream_find(name, &stream));
    TRY(check_usable(event));
    TRY(capture_check_stream(stream));
    queue_submit(stream->queue, &(struct job){.instant = true}, &event->mark);
    return CUDA_SUCCESS;
}

ENTRY(cuEventQuery, 2000, UNSAFE, (struct event * event), (event))
{
    TRY(check_usable(event));
    return mark_has_come(&event->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

ENTRY(cuEventSynchronize, 2000, UNSAFE, (struct event * event), (event))
{
    TRY(check_usable(event));
    struct mark mark = {0};
    mark_add(&mark, &event->mark);
    return context_sync_to(event->handle.context, &mark);
}

static CUresult check_timed(struct event *event)
{
    TRY(handle_check(&event_type, event));
    if (!event->recorded || (event->flags & CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_HANDLE;
    return do_cuEventQuery(event);
}

ENTRY(cuEventElapsedTime_v2, 12080, PLAIN, (float *ms, struct event *start, struct event *end),
      (ms, start, end))
{
    TRY(check_timed(start));
    TRY(check_timed(end));
    *ms = (float)(int64_t)(end->time_ns - start->time_ns) / 1e6f;
    return CUDA_SUCCESS;
}

ENTRY(cuEventElapsedTime, 2000, PLAIN, (float *ms, struct event *start, struct event *end),
      (ms, start, end))
{
    return do_cuEventElapsedTime_v2(ms, start, end);
}
