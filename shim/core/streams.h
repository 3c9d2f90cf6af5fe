/*
 * The streams that have been named to the C API, for as long as a block or a stash refers to one.
 * They are told apart by id, because the driver reuses handles. Under the books' lock, which may be
 * dropped inside, except where noted.
 */
#pragma once

#include "core/context.h"

struct stream {
    struct range by_id;
    struct link in_context;
    CUstream handle;
    struct context *context; /* null once that has been forgotten */
    struct stash *stash;
    struct point *last; /* recorded just before its destruction, if that was seen */
    unsigned references;
    unsigned in_use; /* driver calls on the handle that its destruction must wait for */

    bool is_portable; /* the handle means this stream to any thread, until cuStreamDestroy() */
    bool destroyed;
};

/* The stream that the present call has named, and a reference to its context. */
struct lease {
    CUstream handle;
    struct context *context;
    struct stream *stream; /* null while it is capturing */
};

static inline bool stream_is_default(CUstream handle)
{
    return handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

/* For a link in a context's list. */
static inline struct stream *stream_at(struct link *link)
{
    return OWNER_OF(link, struct stream, in_context);
}

/* Takes the lock, whatever the result. The handle is not null. */
CUresult streams_lock(CUstream handle, struct lease *lease);
void streams_unlock(struct lease *lease);

struct stream *stream_hold(struct stream *stream);
void stream_drop(struct stream *stream);

/* Made on first use. Null if host memory has run out. */
struct stash *stream_stash(struct stream *stream, const struct pool *pool);

/* The pool's back end calls this when a stash closes. */
void stream_forget_if_unused(struct stream *stream);

/* Call without the lock. */
CUresult stream_ask_capturing(CUstream handle, bool *capturing);

/* After the context's pools have been abandoned. */
void streams_forget_context(struct context *context);
