/* The program's allocations and frees, pooled or passed through. Call without the books' lock. */
#pragma once

#include "core/table.h"
#include "core/variety.h"
#include "driver/driver.h"

#include <string.h>

/* For a free that names no size. */
#define ANY_SIZE UINT64_MAX

struct lease;

struct request {
    const struct call *call;
    enum kind kind;
    int variety;     /* the store that may serve it, or NOT_POOLED */
    uint64_t size;   /* zero if the driver will refuse it or allocate nothing */
    void *out;       /* where the call leaves the address or the handle */
    CUstream stream; /* of a stream-ordered allocation */
    enum reach reach;
    bool from_current_pool;    /* of the stream's device */
    const struct lease *lease; /* for the C API's allocation on a stream */
    bool lasting;
    bool is_audited;
    uint32_t guard; /* bytes behind the block, which `call` asks for too */
};

static inline uint64_t request_address(const struct request *request)
{
    uint64_t address;
    memcpy(&address, request->out, sizeof address);
    return address;
}

static inline void request_hand_out(const struct request *request, uint64_t address)
{
    memcpy(request->out, &address, sizeof address);
}

CUresult memory_alloc(const struct request *request);
CUresult memory_alloc_device(const struct call *call, void *out, uint64_t size);
CUresult memory_alloc_pitched(const struct call *call, CUdeviceptr *out, size_t *pitch,
                              size_t width, size_t height, unsigned element_size);

/* `kind` is what the call is meant for. The address or handle is the call's first argument. */
CUresult memory_free(const struct call *call, enum kind kind);
CUresult memory_free_async(const struct call *call, CUstream stream);

/* The rest are called with the lock, and may drop it. */

/* Serves a request if the slabs at hand can, and nothing else is to be done. */
bool memory_reuse(struct context *context, const struct request *request);

/* Frees a live record as the freeing call of its kind would. */
CUresult memory_free_record(struct record *record);

/* Has the driver free a passed-through record that has left the table, in spite of any capture. */
CUresult memory_free_at_driver(const struct record *record);

/*
 * The end of every free: after a failure the record returns to the table, one that a graph may use
 * is retired in `context`, and any other is destroyed.
 */
void memory_conclude(struct record *record, struct context *context, CUresult result);
