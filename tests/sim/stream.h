/* Streams: the created ones, each context's legacy stream, and each thread's own. */
#pragma once

#include "context.h"

struct stream {
    struct handle handle;
    struct queue *queue;
    enum queue_kind kind;
    uint64_t id;
    uint64_t thread; /* nonzero for a per-thread stream */
    struct capture *capture;
};

/* Fails with the fault of the stream's context, if it has one. */
CUresult stream_find(CUstream name, struct stream **stream);
/* Queues the job, or adds it to the stream's capture. */
CUresult stream_submit(struct stream *stream, const struct job *job);
CUresult stream_sync(struct stream *stream);
