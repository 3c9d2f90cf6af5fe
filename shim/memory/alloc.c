#include "memory/alloc.h"

#include "cache/decay.h"
#include "cache/driver_pool.h"
#include "cache/handles.h"
#include "cache/managed_headroom.h"
#include "cache/out_of_memory.h"
#include "cache/slab_source.h"
#include "cache/spill.h"
#include "compact/permission.h"
#include "compact/spacers.h"
#include "copy/pin.h"
#include "debug/audit.h"
#include "debug/fill.h"
#include "debug/guard.h"
#include "driver/quirks.h"
#include "movable/registry.h"
#include "streams/stream.h"
#include "sync/discovery.h"
#include "sync/fence.h"
#include "sync/wait.h"
#include "sync/working.h"
#include "waits/visible_memory.h"
#include "waits/visible_work.h"

#include <string.h>

/* What a passed-through allocation turned out to be. For a stream-ordered one, its pool decides. */
struct nature {
    enum kind kind;
    int device;
    enum reach reach;
};

/* One request's tries. */
struct tries {
    struct remedies remedies;
    bool was_foreseen; /* the last one's failure, so the driver was not asked */
    bool is_last;
    bool spills;
};

static uint64_t address_given(const struct request *request)
{
    uint64_t address;
    memcpy(&address, request->out, sizeof address);
    return address;
}

static void give_address(const struct request *request, uint64_t address)
{
    memcpy(request->out, &address, sizeof address);
}

static struct stream *home_of(const struct request *request)
{
    return request->named ? request->named->stream : NULL;
}

static bool suits_a_pool(const struct context *context, const struct request *request)
{
    if (request->backing == NOT_POOLED)
        return false;
    /* The block's free may go straight to the driver. */
    if (coverage.level < COVERS_ALL_CALLS && !request->named && request->call->caller)
        return false;
    /* During a capture, and after a fault, only the driver knows what the call does. */
    if ((!request->named && capture_is_open()) || context->faults_ruled_out != state.faults)
        return false;
    const struct budget *device = context->device->budget;
    return !context->dead && !context->pools.is_lost &&
           (!backings[request->backing].on_device ||
            (request->size <= device->total && !device->squeezed));
}

static void insert(struct record *record, const struct request *request, enum backing_id asked)
{
    if (request->named)
        record_set_home(record, stream_hold(home_of(request)));
    record->lasting = request->lasting;
    table_insert(&state.table, record);
    if (tracing_is_on())
        tracing_alloc(record, asked, request->stream, request->named ? TRACE_ORDERED : 0);
    if (kind_is_visible(record->kind))
        visible_add(record);
}

/* With no `tries`, it does not grow. */
static bool take_from_pool_unlocking(struct pool *pool, const struct request *request,
                                     struct tries *tries)
{
    const struct stream *home = home_of(request);
    struct stream_cache *cache = home && home->context == pool->owner ? home->cache : NULL;
    struct need need = {request->size + request->guard, .is_for_pool = request->named};
    struct block *block = pool_reuse_unlocking(pool, cache, need);
    bool is_hit = block;
    if (!block && tries) {
        tracing_miss(pool, request->size, request->named ? request->stream : NULL);
        tries->was_foreseen = !tries->is_last && backing_is_limited(pool->backing) &&
                              out_of_memory_is_foreseen_unlocking(pool->owner, need.size);
        block = tries->was_foreseen ? NULL : placement_grow_unlocking(pool, need);
    }
    if (!block)
        return false;

    struct span *slab = block->slab->tag;
    struct record *record = NULL;
    if (slab->listed)
        record =
            record_in_slab(&state.table, request->kind, block->address, request->size, slab, block);
    if (!record) {
        if (cache) /* it may have come from there */
            stream_cache_give(pool, cache, block);
        else
            slabs_give(pool, block);
        return false;
    }
    record->reach = request->reach;
    insert(record, request, request->backing);
    give_address(request, block->address);
    if (is_hit)
        state.table.counters.pool_hits++;
    return true;
}

bool alloc_reuse_unlocking(struct context *context, const struct request *request)
{
    struct pool *pool = context->pools.of[request->backing];
    return LIKELY(pool && state.pooling && !state.fills_or_audits &&
                  suits_a_pool(context, request) && !permission_needs_review()) &&
           take_from_pool_unlocking(pool, request, NULL);
}

SLOW_PATH static struct nature ask_nature(CUdeviceptr address)
{
    unsigned type = 0, managed = 0;
    int device = NO_DEVICE;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *answers[] = {&type, &managed, &device};
    if (DRIVER(cuPointerGetAttributes)(3, asked, answers, address) || managed ||
        type != CU_MEMORYTYPE_DEVICE || !discover_device(device))
        device = NO_DEVICE;
    return (struct nature){managed ? KIND_MANAGED : KIND_ASYNC, device, REACH_NONE};
}

/* Without the lock. */
static CUresult forward(struct device *device, const struct request *request, struct nature *nature)
{
    CUresult result = driver_forward(request->call);
    if (result)
        return result;
    *nature = (struct nature){request->kind, device ? device->ordinal : NO_DEVICE, request->reach};
    if (kind_is_visible(request->kind) && !quirk_has_one_address(address_given(request)))
        nature->reach = REACH_STORED;
    if (request->kind != KIND_ASYNC)
        return CUDA_SUCCESS;
    if (!device || !request->from_current_pool || state.has_managed_pool)
        *nature = ask_nature(address_given(request));
    if (nature->device != NO_DEVICE && driver_pool_begin(discover_device(nature->device)))
        decay_arm();
    return CUDA_SUCCESS;
}

/* False if it can have no record. One that is not tied to its context would outlive it. */
static bool enter(struct context *context, const struct request *request, struct nature nature,
                  enum backing_id asked, uint64_t *counter)
{
    if (request->kind == KIND_ASYNC) /* it outlives contexts */
        context = NULL;
    else if (!context || context->dead)
        return context;
    struct record *record = record_passed(&state.table, nature.kind, address_given(request),
                                          request->size, context, nature.device);
    if (!record)
        return false;
    record->stream = request->stream;
    record->reach = nature.reach;
    record->span->shape = request->shape;
    insert(record, request, asked);
    (*counter)++;
    return true;
}

/* CUDA's own frees take memory that has no record. The C API's would not, so it goes back. */
SLOW_PATH static CUresult go_without_record(const struct request *request)
{
    if (!request->named) {
        fence_forbid(WAIT_HOST_MEMORY, "an allocation that could not be recorded");
        return CUDA_SUCCESS;
    }
    DRIVER(cuMemFree_v2)(address_given(request)); /* on failure, the context's end frees it */
    return CUDA_ERROR_OUT_OF_MEMORY;
}

SLOW_PATH static CUresult take_from_driver_unlocking(struct context *context,
                                                     const struct request *request,
                                                     enum backing_id asked)
{
    struct device *device =
        context && kind_is_on_contexts_device(request->kind) ? context->device : NULL;
    if (!device_claim(device, request->size)) {
        give_address(request, 0);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    unsigned faults = state.faults;
    struct nature nature;
    CUresult result;
    UNLOCKED(result = forward(device, request, &nature));
    device_unclaim(device, request->size);
    if (!result && !enter(context, request, nature, asked, &state.table.counters.driver_allocs))
        UNLOCKED(result = go_without_record(request));
    if (!result && context && (request->backing != NOT_POOLED || request->shape))
        context->faults_ruled_out = faults;
    return result;
}

SLOW_PATH static bool reuse_array_unlocking(struct context *context, const struct request *request)
{
    struct pool *pool = context->pools.of[BACKING_ARRAY];
    struct slab *slab =
        pool && handles_may_be_reused(context) && !capture_is_open()
            ? slabs_find_suiting(pool, request->size, slab_has_shape, request->shape)
            : NULL;
    if (!slab)
        return false;
    give_address(request, handles_take(pool, slab));
    struct nature nature = {KIND_ARRAY, context->device->ordinal, REACH_NONE};
    if (!enter(context, request, nature, NOT_POOLED, &state.table.counters.pool_hits))
        UNLOCKED(go_without_record(request));
    return true;
}

/*
 * What the driver allocates itself cannot move, so a pool also serves what it would pass on. During
 * a capture the driver must still judge the call, by `*refusal`.
 */
SLOW_PATH static bool suits_a_movable_slab_unlocking(struct context *context,
                                                     const struct request *request,
                                                     const struct tries *tries, CUresult *refusal)
{
    const struct device *device = context->device;
    if (request->backing != BACKING_DEVICE || !registry_takes(device) ||
        context->faults_ruled_out != state.faults ||
        (!tries->spills && (request->size > device->budget->total || device->budget->squeezed)))
        return false;
    if (!request->named && capture_is_open()) {
        if (!device->has_ordered_memory)
            return false;
        UNLOCKED(*refusal = dummy_allocate(context));
    }
    return !*refusal && !context->dead && !context->pools.is_lost;
}

/* The driver's own block could never move, and it needs the same pages as a slab does. */
static bool is_worth_another_slab(const struct context *context, const struct request *request)
{
    return request->backing == BACKING_DEVICE && registry_takes(context->device) &&
           request->size >= POOL_PAGE &&
           round_up(request->size, POOL_PAGE) <= device_room(context->device);
}

static CUresult take_unlocking(struct context *context, const struct request *request,
                               struct tries *tries)
{
    if (context && request->shape && reuse_array_unlocking(context, request))
        return CUDA_SUCCESS;
    CUresult refusal = CUDA_SUCCESS;
    if (!context || !(suits_a_pool(context, request) ||
                      (state.moves_memory &&
                       suits_a_movable_slab_unlocking(context, request, tries, &refusal))))
        return refusal ? refusal : take_from_driver_unlocking(context, request, NOT_POOLED);
    struct pool *pool =
        state.pooling ? slab_source_pool_unlocking(context, request->backing) : NULL;
    if (pool && take_from_pool_unlocking(pool, request, tries))
        return CUDA_SUCCESS;
    if (pool && is_worth_another_slab(context, request))
        tries->was_foreseen = !tries->is_last;
    if (tries->was_foreseen)
        return CUDA_ERROR_OUT_OF_MEMORY;

    /* A trace made with CUPOOL_POOL=off can still be replayed with pools. */
    return take_from_driver_unlocking(context, request,
                                      pool || !state.options.pool ? request->backing : NOT_POOLED);
}

/* With one device in use and no limit on it, the driver need not be asked whose stream it is. */
static CUresult take_from_sole_device(struct device *device, const struct request *request)
{
    struct nature nature;
    CUresult result = forward(device, request, &nature);
    if (result)
        return result;
    state_lock();
    bool entered = enter(NULL, request, nature, NOT_POOLED, &state.table.counters.driver_allocs);
    bool review = managed_needs_review();
    state_unlock();
    if (review)
        managed_review(true);
    return entered ? CUDA_SUCCESS : go_without_record(request);
}

static struct context *context_for_lock(const struct request *request)
{
    return request->from_current_pool ? discover_owner_lock(request->stream)
                                      : discover_current_lock();
}

/* What cupool has pinned itself lies outside the driver's heap of addresses. */
SLOW_PATH static void keep_apart(CUdeviceptr pinned)
{
    if (!pin_overlaps(pinned, 1))
        spacers_add_behind(pinned);
}

static CUresult attempt(const struct request *request, struct tries *tries)
{
    tries->was_foreseen = false;
    struct device *sole = request->from_current_pool ? state.sole_device : NULL;
    if (sole && sole->budget->limit == VALUE_UNLIMITED)
        return take_from_sole_device(sole, request);

    struct context *context = context_for_lock(request);
    working_join_unlocking(context);
    uint64_t driver_allocs = state.table.counters.driver_allocs;
    CUresult result = take_unlocking(context, request, tries);
    if (!result && request->kind == KIND_PINNED && visible_work_matters() &&
        state.table.counters.driver_allocs != driver_allocs)
        UNLOCKED(keep_apart(address_given(request)));
    if (context && (request->kind == KIND_DEVICE || request->kind == KIND_ARRAY))
        tries->remedies.device = context->device;
    bool review = !result && managed_needs_review();

    /* If the host can now see unwatched work, no earlier free may still be owed. */
    bool is_in_sight =
        kind_is_visible(request->kind) ? visible_is_reachable() : request->kind == KIND_MANAGED;
    context_unlock(context);
    if (!result && is_in_sight)
        fence_pay();
    if (review)
        managed_review(true);
    return result;
}

SLOW_PATH static void trace_failure(const struct request *request)
{
    struct device *device = NULL;
    if (*state.options.trace && kind_is_on_contexts_device(request->kind)) {
        struct context *context = context_for_lock(request);
        device = context ? context->device : NULL;
        context_unlock(context);
    }
    audit_failure(request->kind, request->size);
    tracing_failure(request->kind, request->size, device);
}

/* The C API's blocks are filled in stream order, as the driver's stream-ordered ones are. */
static enum kind kind_to_fill(const struct request *request)
{
    return request->named ? KIND_ASYNC : request->kind;
}

SLOW_PATH static CUresult attempt_to_spill(const struct request *request, struct tries *tries)
{
    tries->spills = true;
    slab_source_spills = round_up(request->size + request->guard, POOL_PAGE);
    CUresult result = attempt(request, tries);
    slab_source_spills = 0;
    if (!result && spill_tell())
        decay_arm();
    return result;
}

static CUresult serve(const struct request *request)
{
    if (permission_needs_review())
        permission_review();
    struct tries tries = {
        .remedies = {.shortage.size = request->size,
                     .on_host = kind_is_visible(request->kind),
                     .spilling = request->backing == BACKING_DEVICE ? SPILLS_IN_PART : SPILLS_NOT}};
    CUresult result = WITH_REMEDIES(&tries.remedies, attempt(request, &tries));
    tries.is_last = true;
    if (tries.was_foreseen && !state.is_broken) /* only the driver can refuse */
        result = attempt(request, &tries);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && tries.remedies.spilling && !state.is_broken &&
        spill_room(tries.remedies.device))
        result = attempt_to_spill(request, &tries);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        trace_failure(request);
    if (!result && state.options.fill != FILL_OFF)
        fill_block(kind_to_fill(request), address_given(request), request->size, request->stream);
    return result;
}

SLOW_PATH static CUresult serve_audited(struct request request)
{
    struct site *site;
    if (!audit_admit(request.size, &site)) {
        trace_failure(&request);
        give_address(&request, 0);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    struct call padded = *request.call;
    request.call = &padded;
    if (!request.named || request.named->stream) /* or writing it would become part of a graph */
        request.guard = guard_make_room(&padded, request.kind, request.size);
    CUresult result = serve(&request);
    if (result)
        return result;
    uint64_t address = address_given(&request);
    audit_enter(
        request.kind, address, site,
        guard_write(kind_to_fill(&request), address + request.size, request.guard, request.stream));
    return CUDA_SUCCESS;
}

CUresult alloc_request(const struct request *request)
{
    /* A captured allocation is a graph's, and ends without a call. */
    if (!request->size || !request->out ||
        (request->kind == KIND_ASYNC && capture_includes(request->stream)))
        return out_of_memory_forward(request->call);
    return state.audits ? serve_audited(*request) : serve(request);
}

SLOW_PATH static CUresult alloc_device_slowly(const struct call *call, void *out, uint64_t size)
{
    return alloc_request(&(struct request){call, KIND_DEVICE, BACKING_DEVICE, size, .out = out});
}

/* This request's address goes to no slow path, so the compiler folds its members away. */
CUresult alloc_device(const struct call *call, void *out, uint64_t size)
{
    const struct request request = {call, KIND_DEVICE, BACKING_DEVICE, size, .out = out};
    struct context *context = discover_current_lock();
    bool reused = LIKELY(context && size && out) && alloc_reuse_unlocking(context, &request);
    context_unlock(context);
    return reused ? CUDA_SUCCESS : alloc_device_slowly(call, out, size);
}

SLOW_PATH static CUresult alloc_request_slowly(struct request request)
{
    return alloc_request(&request);
}

/* It pays for the same reason as attempt(). */
CUresult alloc_pinned(const struct request *request)
{
    struct context *context = discover_current_lock();
    bool reused = context && request->size && request->out && request->backing != NOT_POOLED &&
                  alloc_reuse_unlocking(context, request);
    bool is_in_sight = reused && visible_is_reachable();
    context_unlock(context);
    if (is_in_sight)
        fence_pay();
    return reused ? CUDA_SUCCESS : alloc_request_slowly(*request);
}

/* The pitch that the driver would choose, or zero for a request that is the driver's to judge. */
static uint64_t pitch_for(size_t width, unsigned element_size)
{
    struct context *context = discover_current_lock();
    uint64_t alignment = context ? context->device->pitch_alignment : 0;
    context_unlock(context);
    bool valid = element_size == 4 || element_size == 8 || element_size == 16;
    return valid && alignment ? round_up(width, alignment) : 0;
}

CUresult alloc_pitched(const struct call *call, CUdeviceptr *out, size_t *pitch, size_t width,
                       size_t height, unsigned element_size)
{
    struct request request = {call, KIND_DEVICE, BACKING_DEVICE, .out = out};
    uint64_t row = pitch_for(width, element_size);
    if (!pitch || __builtin_mul_overflow(row, height, &request.size) || !request.size)
        return out_of_memory_forward(call);

    /* If the driver serves the request, its pitch replaces ours. */
    size_t before = *pitch;
    *pitch = row;
    CUresult result = alloc_request(&request);
    if (result && *pitch == row)
        *pitch = before;
    return result;
}
