#include "memory/alloc.h"

#include "cache/decay.h"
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
#include "diagnostics/tracing.h"
#include "memory/from_driver.h"
#include "memory/from_pool.h"
#include "sync/discovery.h"
#include "sync/fence.h"
#include "sync/working.h"
#include "waits/visible_memory.h"
#include "waits/visible_work.h"

static CUresult take_unlocking(struct context *context, const struct request *request,
                               struct tries *tries)
{
    if (context && request->shape && from_driver_reuse_array_unlocking(context, request))
        return CUDA_SUCCESS;
    CUresult refusal = CUDA_SUCCESS;
    if (!context || !from_pool_suits_unlocking(context, request, tries, &refusal))
        return refusal ? refusal : from_driver_take_unlocking(context, request, NOT_POOLED);
    struct pool *pool =
        state.pooling ? slab_source_pool_unlocking(context, request->backing) : NULL;
    if (pool && from_pool_take_unlocking(pool, request, tries))
        return CUDA_SUCCESS;
    if (tries->was_foreseen)
        return CUDA_ERROR_OUT_OF_MEMORY;

    /* A trace made with CUPOOL_POOL=off can still be replayed with pools. */
    return from_driver_take_unlocking(context, request,
                                      pool || !state.options.pool ? request->backing : NOT_POOLED);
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

static CUresult attempt(const struct request *request, struct tries *tries,
                        struct remedies *remedies)
{
    tries->was_foreseen = false;
    struct device *sole = from_driver_sole_device(request);
    if (sole)
        return from_driver_take_async(sole, request);

    struct context *context = context_for_lock(request);
    working_join_unlocking(context);
    uint64_t driver_allocs = state.table.counters.driver_allocs;
    CUresult result = take_unlocking(context, request, tries);
    if (!result && request->kind == KIND_PINNED && visible_work_matters() &&
        state.table.counters.driver_allocs != driver_allocs)
        UNLOCKED(keep_apart(request_address(request)));
    if (context && (request->kind == KIND_DEVICE || request->kind == KIND_ARRAY))
        remedies->device = context->device;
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

SLOW_PATH static CUresult attempt_to_spill(const struct request *request, struct remedies *remedies)
{
    slab_source_spills = round_up(request->size + request->guard, POOL_PAGE);
    CUresult result = attempt(request, &(struct tries){.is_last = true, .spills = true}, remedies);
    slab_source_spills = 0;
    if (!result && spill_tell())
        decay_arm();
    return result;
}

static CUresult serve(const struct request *request)
{
    if (permission_needs_review())
        permission_review();
    struct tries tries = {0};
    struct remedies remedies = {.shortage.size = request->size,
                                .on_host = kind_is_visible(request->kind),
                                .spilling = request->backing == BACKING_DEVICE ? SPILLS_IN_PART
                                                                               : SPILLS_NOT};
    CUresult result = WITH_REMEDIES(&remedies, attempt(request, &tries, &remedies));
    if (tries.was_foreseen && out_of_memory_allows_a_last_try()) /* only the driver can refuse */
        result = attempt(request, &(struct tries){.is_last = true}, &remedies);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && remedies.spilling &&
        out_of_memory_allows_a_last_try() && spill_room(remedies.device))
        result = attempt_to_spill(request, &remedies);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        trace_failure(request);
    if (!result && state.options.fill != FILL_OFF)
        fill_block(kind_to_fill(request), request_address(request), request->size, request->stream);
    return result;
}

SLOW_PATH static CUresult serve_audited(struct request request)
{
    struct site *site;
    if (!audit_admit(request.size, &site)) {
        trace_failure(&request);
        request_give(&request, 0);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    struct call padded = *request.call;
    request.call = &padded;
    if (!request.named || request_home(&request)) /* or writing it would become part of a graph */
        request.guard = guard_make_room(&padded, request.kind, request.size);
    CUresult result = serve(&request);
    if (result)
        return result;
    uint64_t address = request_address(&request);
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
    bool reused = LIKELY(context && size && out) && from_pool_reuse_unlocking(context, &request);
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
                  from_pool_reuse_unlocking(context, request);
    bool is_in_sight = reused && visible_is_reachable();
    context_unlock(context);
    if (is_in_sight)
        fence_pay();
    return reused ? CUDA_SUCCESS : alloc_request_slowly(*request);
}

/* A failure is left to the slow path, which has the remedies and asks the driver again. */
CUresult alloc_async(const struct request *request)
{
    struct device *sole = from_driver_sole_device(request);
    bool is_plain = sole && request->size && request->out && !state.fills_or_audits &&
                    !permission_needs_review() && !capture_is_open();
    CUresult result =
        LIKELY(is_plain) ? from_driver_take_async(sole, request) : CUDA_ERROR_OUT_OF_MEMORY;
    return result == CUDA_ERROR_OUT_OF_MEMORY ? alloc_request_slowly(*request) : result;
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
