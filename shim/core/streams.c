#include "core/streams.h"

#include "core/capture.h"
#include "core/point.h"
#include "core/routes.h"

struct stream *stream_hold(struct stream *stream)
{
    stream->references++;
    return stream;
}

static void drop_stash(struct stream *stream)
{
    if (stream->stash)
        stash_end(stream->stash);
    free(stream->stash);
    stream->stash = NULL;
}

SLOW_PATH void stream_forget_if_unused(struct stream *stream)
{
    if (stream->references || (stream->stash && stash_is_open(stream->stash)))
        return;
    if (stream->context)
        ranges_remove(&stream->context->streams_by_id, &stream->by_id);
    list_remove(&stream->in_context);
    if (stream->last && stream->context)
        stream->context->points_out++;
    point_drop(stream->last);
    drop_stash(stream);
    free(stream);
}

void stream_drop(struct stream *stream)
{
    if (!--stream->references && !(stream->stash && stash_is_open(stream->stash)))
        stream_forget_if_unused(stream);
}

static struct stream *find_in(struct context *context, unsigned long long id)
{
    return (struct stream *)ranges_find(context->streams_by_id, id, 1);
}

SLOW_PATH static struct stream *create(const struct lease *lease, unsigned long long id,
                                       CUcontext owner)
{
    struct stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;

    /* A green context's streams end with it, and its default ones are not the primary's. */
    *stream = (struct stream){.by_id = {.base = id, .size = 1},
                              .handle = lease->handle,
                              .context = lease->context,
                              .is_portable = lease->handle != CU_STREAM_PER_THREAD &&
                                             owner == lease->context->handle};
    ranges_insert(&lease->context->streams_by_id, &stream->by_id);
    list_append(&lease->context->streams, &stream->in_context);
    return stream;
}

/* While a blocking stream captures, asking about the legacy one is a harmless error. */
CUresult stream_ask_capturing(CUstream handle, bool *capturing)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = routes_are_hooked() && !capture_is_open()
                          ? CUDA_SUCCESS
                          : DRIVER(cuStreamIsCapturing)(handle, &status);
    *capturing =
        status != CU_STREAM_CAPTURE_STATUS_NONE || result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    return *capturing ? CUDA_SUCCESS : result;
}

/* Before CUDA 12 nothing shows that two uses of a handle are one stream, so each gets an id. */
static CUresult ask_id(CUstream handle, unsigned long long *id)
{
    static _Atomic uint64_t made_up;
    if (books.driver_version >= 12000)
        return DRIVER(cuStreamGetId)(handle, id);
    *id = ++made_up;
    return CUDA_SUCCESS;
}

/* A stream that we know, and that still has its id, shows that its context lives. */
static bool lease_known(struct lease *lease, unsigned long long id)
{
    for (struct link *link = books.contexts.next; link != &books.contexts; link = link->next) {
        struct context *context = OWNER_OF(link, struct context, link);
        struct stream *stream = context->dead ? NULL : find_in(context, id);
        if (stream && stream->handle == lease->handle) {
            lease->context = context_hold(context);
            lease->stream = stream_hold(stream);
            return true;
        }
    }
    return false;
}

CUresult streams_lock(CUstream handle, struct lease *lease)
{
    *lease = (struct lease){.handle = handle};
    bool capturing;
    unsigned long long id = 0;
    CUresult result = stream_ask_capturing(handle, &capturing);
    if (!result && !capturing)
        result = ask_id(handle, &id);
    if (!result && !capturing && !stream_is_default(handle)) {
        books_lock();
        if (lease_known(lease, id))
            return CUDA_SUCCESS;
        books_unlock();
    }

    CUcontext owner = NULL;
    if (!result)
        result = stream_is_default(handle) ? DRIVER(cuCtxGetCurrent)(&owner)
                                           : DRIVER(cuStreamGetCtx)(handle, &owner);
    lease->context = context_lock(result ? NULL : owner);
    if (!lease->context)
        return result ? result : CUDA_ERROR_INVALID_CONTEXT;
    if (capturing)
        return CUDA_SUCCESS;
    struct stream *stream = find_in(lease->context, id);
    if (!stream && !(stream = create(lease, id, owner)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    lease->stream = stream_hold(stream);
    return CUDA_SUCCESS;
}

void streams_unlock(struct lease *lease)
{
    if (lease->stream)
        stream_drop(lease->stream);
    context_unlock(lease->context);
}

struct stash *stream_stash(struct stream *stream, const struct pool *pool)
{
    if (!stream->stash && (stream->stash = malloc(sizeof *stream->stash)))
        stash_init(stream->stash, pool, stream);
    return stream->stash;
}

void streams_forget_context(struct context *context)
{
    while (!list_is_empty(&context->streams)) {
        struct stream *stream = stream_at(list_pop(&context->streams));
        stream->context = NULL;
        drop_stash(stream);
        stream_forget_if_unused(stream);
    }
}
