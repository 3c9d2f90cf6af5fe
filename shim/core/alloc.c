/* Allocation: from a pool if it may be, else from the driver, and recorded either way. */
#include "core/memory.h"

#include "core/audit.h"
#include "core/capture.h"
#include "core/exposure.h"
#include "core/fence.h"
#include "core/fill.h"
#include "core/managed.h"
#include "core/pressure.h"
#include "core/store.h"
#include "core/streams.h"
#include "core/tracing.h"
#include "core/visible.h"
#include "core/warm.h"

/* What a passed-through allocation turned out to be. For a stream-ordered one, its pool decides. */
struct origin {
    enum kind kind;
    int device;
    enum reach reach;
};

/* Where cupool is not hooked, the program's free may go straight to the driver. */
static bool free_will_be_seen(const struct request *request)
{
    return !driver_is_reached_unseen || request->lease || !request->call->caller;
}

/* During a capture, only the driver knows what the call does. */
static bool is_for_a_pool(const struct request *request)
{
    return request->variety != NOT_POOLED && free_will_be_seen(request) &&
           (request->lease || !capture_is_open());
}

/* So it is after a fault. */
static bool may_pool(const struct context *context, const struct request *request)
{
    return books.pooling && is_for_a_pool(request) && context_is_usable(context) &&
           context->faults_ruled_out == books.faults &&
           (request->kind != KIND_DEVICE ||
            (request->size <= context->device->total && !context->device->squeezed));
}

static void insert(struct record *record, const struct request *request)
{
    struct stream *home = request->lease ? request->lease->stream : NULL;
    if (request->lease)
        record_set_home(record, home ? stream_hold(home) : NULL);
    record->lasting = request->lasting;
    table_insert(&books.table, record);
    if (tracing_is_on())
        tracing_alloc(record,
                      record->block || is_for_a_pool(request) ? request->variety : NOT_POOLED,
                      request->stream, request->lease ? TRACE_ORDERED : 0);
    if (kind_is_visible(record->kind))
        visible_add(record);
}

static struct block *reuse(struct store *store, const struct request *request)
{
    struct stream *home = request->lease ? request->lease->stream : NULL;
    if (home && home->stash && home->context == store->context)
        return pool_reuse_for(&store->pool, home->stash, request->size + request->guard);
    return pool_reuse(&store->pool, request->size + request->guard);
}

static bool take_block(struct store *store, struct block *block, const struct request *request)
{
    struct span *slab = block->slab->tag;
    struct record *record = slab->listed
                                ? record_in_slab(&books.table, request->kind, block->address,
                                                 request->size, slab, block)
                                : NULL;
    const struct stream *home = request->lease ? request->lease->stream : NULL;
    if (!record && home && home->stash) /* it may have come from there */
        pool_stash(&store->pool, home->stash, block);
    else if (!record)
        pool_give(&store->pool, block);
    if (!record)
        return false;
    record->reach = request->reach;
    insert(record, request);
    request_hand_out(request, block->address);
    return true;
}

static bool take_from_pool(struct context *context, const struct request *request, bool may_grow)
{
    struct store *store = may_grow ? store_get(context, (unsigned)request->variety)
                                   : context->stores[request->variety];
    if (!store)
        return false;
    struct block *block = reuse(store, request);
    bool hit = block;
    if (!block && may_grow) {
        tracing_miss(store, request->size, request->lease ? request->stream : NULL);
        block = pool_grow(&store->pool, request->size + request->guard);
    }
    if (!block || !take_block(store, block, request))
        return false;
    books.table.counters.pool_hits += hit;
    return true;
}

bool memory_reuse(struct context *context, const struct request *request)
{
    return !books.fills_or_audits && may_pool(context, request) &&
           take_from_pool(context, request, false);
}

SLOW_PATH static struct origin ask_origin(CUdeviceptr address)
{
    unsigned type = 0, managed = 0;
    int device = NO_DEVICE;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *answers[] = {&type, &managed, &device};
    if (DRIVER(cuPointerGetAttributes)(3, asked, answers, address) || managed ||
        type != CU_MEMORYTYPE_DEVICE || !device_get(device))
        device = NO_DEVICE;
    return (struct origin){managed ? KIND_MANAGED : KIND_ASYNC, device, REACH_NONE};
}

static enum reach reach_of(const struct request *request)
{
    return kind_is_visible(request->kind) && !visible_has_one_address(request_address(request))
               ? REACH_STORED
               : request->reach;
}

/* Called without the lock. */
static struct origin examine(struct device *device, const struct request *request)
{
    if (request->kind != KIND_ASYNC)
        return (struct origin){request->kind, device ? device->ordinal : NO_DEVICE,
                               reach_of(request)};
    struct origin origin = {KIND_ASYNC, device ? device->ordinal : NO_DEVICE, REACH_NONE};
    if (!device || !request->from_current_pool || books.has_managed_pool)
        origin = ask_origin(request_address(request));
    if (origin.device != NO_DEVICE)
        warm_begin(device_get(origin.device));
    return origin;
}

/* False if host memory has run out. */
static bool enter(struct context *context, const struct request *request, struct origin origin)
{
    if (request->kind == KIND_ASYNC) /* it outlives contexts */
        context = NULL;
    if (context && context->dead)
        return true;
    struct record *record = record_passed(&books.table, origin.kind, request_address(request),
                                          request->size, context, origin.device);
    if (!record)
        return false;
    record->stream = request->stream;
    record->reach = origin.reach;
    insert(record, request);
    books.table.counters.driver_allocs++;
    return true;
}

static void note_unrecorded(void)
{
    exposure_begin(WAIT_HOST_MEMORY, "an allocation that could not be recorded");
}

/* CUDA's own frees take memory that has no record. The C API's would not, so it goes back. */
static CUresult go_without_record(const struct request *request)
{
    if (!request->lease) {
        note_unrecorded();
        return CUDA_SUCCESS;
    }
    DRIVER(cuMemFree_v2)(request_address(request)); /* on failure, the context's end frees it */
    return CUDA_ERROR_OUT_OF_MEMORY;
}

SLOW_PATH static CUresult take_from_driver(struct context *context, const struct request *request)
{
    struct device *device =
        context && kind_is_on_contexts_device(request->kind) ? context->device : NULL;
    if (!device_claim(device, request->size)) {
        request_hand_out(request, 0);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    unsigned faults = books.faults;

    books_unlock();
    CUresult result = driver_forward(request->call);
    struct origin origin = result ? (struct origin){0} : examine(device, request);
    books_lock();

    device_unclaim(device, request->size);
    /* A record that is not tied to its context would outlive it. */
    bool may_enter = context || request->kind == KIND_ASYNC;
    if (!result && !(may_enter && enter(context, request, origin))) {
        books_unlock();
        result = go_without_record(request);
        books_lock();
    }
    if (!result && context && request->variety != NOT_POOLED)
        context->faults_ruled_out = faults;
    return result;
}

/* With one device in use and no limit on it, the driver need not be asked whose stream it is. */
static CUresult take_from_sole_device(struct device *device, const struct request *request)
{
    CUresult result = driver_forward(request->call);
    if (result)
        return result;
    struct origin origin = examine(device, request);
    books_lock();
    bool entered = enter(NULL, request, origin), review = managed_needs_review();
    books_unlock();
    if (!entered)
        note_unrecorded();
    if (review)
        managed_review(true);
    return CUDA_SUCCESS;
}

/* Whether the host can now see unwatched work, so that no earlier free may still be owed. */
static bool is_in_sight(const struct request *request)
{
    return kind_is_visible(request->kind) ? visible_is_reachable() : request->kind == KIND_MANAGED;
}

static CUresult attempt(const struct request *request, struct pressure *pressure)
{
    struct device *sole = request->from_current_pool ? books.sole_device : NULL;
    if (sole && sole->limit == VALUE_UNLIMITED)
        return take_from_sole_device(sole, request);

    struct context *context =
        request->from_current_pool ? context_lock_for(request->stream) : context_lock_current();
    CUresult result = CUDA_SUCCESS;
    if (!context || !may_pool(context, request) || !take_from_pool(context, request, true))
        result = take_from_driver(context, request);
    if (context && (request->kind == KIND_DEVICE || request->kind == KIND_ARRAY))
        pressure->device = context->device;
    bool review = !result && managed_needs_review();
    bool in_sight = !result && is_in_sight(request);
    context_unlock(context);
    if (in_sight)
        fence_pay();
    if (review)
        managed_review(true);
    return result;
}

CUresult memory_alloc(const struct request *request)
{
    /* A captured allocation is a graph's, and ends without a call. */
    if (!request->size || !request->out ||
        (request->kind == KIND_ASYNC && capture_includes(request->stream)))
        return pressure_retry(request->call, driver_forward);
    if (books.audits && !request->is_audited)
        return audit_alloc(request);

    struct pressure pressure = {.size = request->size,
                                .on_host = request->kind == KIND_PINNED ||
                                           request->kind == KIND_REGISTERED};
    CUresult result;
    do
        result = attempt(request, &pressure);
    while (result == CUDA_ERROR_OUT_OF_MEMORY && pressure_relieve(&pressure));
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        tracing_failure_here(request->kind, request->size,
                             request->from_current_pool ? request->stream : NULL);
    if (result)
        return result;
    if (books.options.fill != FILL_OFF)
        fill_block(request->lease ? KIND_ASYNC : request->kind, request_address(request),
                   request->size, request->stream);
    return CUDA_SUCCESS;
}

SLOW_PATH static CUresult alloc_device_slowly(const struct call *call, void *out, uint64_t size)
{
    return memory_alloc(&(struct request){call, KIND_DEVICE, STORE_DEVICE, size, .out = out});
}

/* This request's address goes to no slow path, so the compiler folds its members away. */
CUresult memory_alloc_device(const struct call *call, void *out, uint64_t size)
{
    const struct request request = {call, KIND_DEVICE, STORE_DEVICE, size, .out = out};
    struct context *context = context_lock_current();
    bool reused = context && size && out && memory_reuse(context, &request);
    context_unlock(context);
    return reused ? CUDA_SUCCESS : alloc_device_slowly(call, out, size);
}

/* The pitch that the driver would choose, or zero for a request that is the driver's to judge. */
static uint64_t pitch_for(size_t width, unsigned element_size)
{
    struct context *context = context_lock_current();
    uint64_t alignment = context ? context->device->pitch_alignment : 0;
    context_unlock(context);
    bool valid = element_size == 4 || element_size == 8 || element_size == 16;
    return valid && alignment ? round_up(width, alignment) : 0;
}

CUresult memory_alloc_pitched(const struct call *call, CUdeviceptr *out, size_t *pitch,
                              size_t width, size_t height, unsigned element_size)
{
    struct request request = {call, KIND_DEVICE, STORE_DEVICE, .out = out};
    uint64_t row = pitch_for(width, element_size);
    if (!pitch || __builtin_mul_overflow(row, height, &request.size) || !request.size)
        return pressure_retry(call, driver_forward);

    /* If the driver serves the request, its pitch replaces ours. */
    size_t before = *pitch;
    *pitch = row;
    CUresult result = memory_alloc(&request);
    if (result && *pitch == row)
        *pitch = before;
    return result;
}
