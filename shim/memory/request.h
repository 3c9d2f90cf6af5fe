/* One allocation that the program has asked for, and the record that it gets. */
#pragma once

#include "state/context.h"

#include <string.h>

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

static inline uint64_t request_address(const struct request *request)
{
    uint64_t address;
    memcpy(&address, request->out, sizeof address);
    return address;
}

static inline void request_give(const struct request *request, uint64_t address)
{
    memcpy(request->out, &address, sizeof address);
}

/* The stream that the C API was given, if any. */
struct stream *request_home(const struct request *request);

/* With the state's lock. `asked` is the backing that a replay is to ask. */
void request_insert(struct record *record, const struct request *request, enum backing_id asked);
