/* The program's allocations: from a pool if they may be, else from the driver; always recorded. */
#pragma once

#include "state/context.h"

struct named_stream;

struct request {
    const struct call *call;
    enum kind kind;
    enum backing_id backing; /* the pool that may serve it */
    uint64_t size;           /* zero if the driver will refuse it or allocate nothing */
    void *out;               /* where the call leaves the address or the handle */
    CUstream stream;         /* of a stream-ordered allocation */
    enum reach reach;
    bool from_current_pool;           /* of the stream's device */
    const struct named_stream *named; /* for the C API's allocation on a stream */
    bool lasting;
    uint64_t shape; /* of an array that may be reused */
    uint32_t guard; /* bytes behind the block, which `call` asks for too */
};

/* These four without the state's lock. */
CUresult alloc_request(const struct request *request);
CUresult alloc_device(const struct call *call, void *out, uint64_t size);
CUresult alloc_pinned(const struct request *request);
CUresult alloc_pitched(const struct call *call, CUdeviceptr *out, size_t *pitch, size_t width,
                       size_t height, unsigned element_size);

/* Serves a request if the slabs at hand can, and nothing else is to be done. */
bool alloc_reuse_unlocking(struct context *context, const struct request *request);
