/*
 * Freeing. The record leaves the table first, the block is made safe to reuse by a fence, a wait
 * or a point, and the record returns if any of that is refused.
 */
#include "core/memory.h"

#include "core/adoption.h"
#include "core/audit.h"
#include "core/capture.h"
#include "core/decay.h"
#include "core/fence.h"
#include "core/order.h"
#include "core/ordered.h"
#include "core/point.h"
#include "core/results.h"
#include "core/retired.h"
#include "core/store.h"
#include "core/token.h"
#include "core/tracing.h"
#include "core/visible.h"
#include "core/watch.h"
#include "driver/scope.h"

/* Stream ids are far below this. */
#define CONTEXT_LANE UINT64_MAX

__attribute__((noinline)) static bool defer(struct context *context, struct record *record)
{
    struct point *point;
    const struct pool_budget *budget = store_of(record)->pool.budget;
    if (!context->probe || budget->parked > budget->max_cached || !capture_hold_off(context))
        return false;
    CUresult result = point_after_context(context, &point);
    capture_allow(context);
    if (!result)
        store_park(record, CONTEXT_LANE, point);
    return !result;
}

/* The clock is read only once the decay thread has found slabs that it could not release. */
static bool is_overdue(struct context *context, const struct pool *pool)
{
    return (pool->budget->cached > pool->budget->max_cached || context->overdue) &&
           pool_is_overdue(pool);
}

/* A real free would have waited for all work so far, so releasing slabs now blocks no longer. */
static bool trim_at_once(struct context *context, struct pool *pool)
{
    return is_overdue(context, pool) && !capture_is_open() && pool_trim(pool, false);
}

/* During our wait, unlike the driver's, other threads could start work that must not be awaited. */
static void trim_after_wait(struct context *context, struct pool *pool)
{
    if (pool->budget->parked)
        pool_collect(pool, false);
    if (is_overdue(context, pool))
        stores_trim_if_idle(context, TRIM_OVERDUE, 0);
}

static CUresult free_block(struct context *context, struct record *record)
{
    struct pool *pool = &store_of(record)->pool;
    enum wait_reason reason = WAIT_NONE;
    bool trimmed = trim_at_once(context, pool);
    if (books.options.free_mode != FREE_DEFER || record->captured || !defer(context, record)) {
        CUresult result = order_before_reuse(context, record->kind, &reason);
        if (result)
            return result;
        if (!record->captured)
            pool_give(pool, record->block);
    }
    if (reason != WAIT_NONE)
        trim_after_wait(context, pool);
    else if (trim_at_once(context, pool) || trimmed)
        order_count_wait(WAIT_TRIM);
    return CUDA_SUCCESS;
}

static bool park_behind(struct record *record, CUstream stream)
{
    CUcontext handle;
    unsigned long long lane = 0;
    struct point *point;
    books_unlock();
    if (DRIVER(cuStreamGetCtx)(stream, &handle) || DRIVER(cuStreamGetId)(stream, &lane))
        handle = NULL;
    struct context *context = context_lock(handle);
    bool recorded = context && !point_after_stream(context, stream, &point);
    if (recorded)
        store_park(record, lane, point);
    context_drop(context);
    return recorded;
}

static CUresult free_block_async(struct context *context, struct record *record, CUstream stream)
{
    bool capturing = capture_is_open();
    if (!capturing && park_behind(record, stream))
        return CUDA_SUCCESS;

    books_unlock();
    CUresult result = token_free_async(context, stream);
    books_lock();
    if (result || park_behind(record, stream))
        return result;

    /* The call is good but we have no event for it; waiting beats failing. */
    books_unlock();
    result = DRIVER(cuStreamSynchronize)(stream);
    books_lock();
    if (!result)
        store_park(record, 0, NULL);
    return result;
}

static CUresult forward_unlocked(const struct call *call, CUdeviceptr address)
{
    books_unlock();
    if (address)
        fence_pay();
    CUresult result = driver_forward_with(call, 0, address);
    books_lock();
    return result;
}

SLOW_PATH static void restore(struct record *record)
{
    table_insert(&books.table, record);
    tracing_alloc(record, record->block ? (int)record->span->variety : NOT_POOLED, NULL,
                  TRACE_RETURNS);
    if (kind_is_visible(record->kind)) { /* work on it has gone unnoticed meanwhile */
        visible_add(record);
        watch_doze();
    }
}

void memory_conclude(struct record *record, struct context *context, CUresult result)
{
    /* A block that was given back may be in use again, and its slab gone: look at neither. */
    bool outlives_contexts = !record->block && !record->span->context;
    bool is_gone = context && context->dead && !outlives_contexts;
    if (result && !is_gone && (!record->block || record->span->listed)) {
        restore(record);
        audit_refusal(record->kind, record->address, result);
    } else if (!result && record->captured && context && !context->dead) {
        retired_add(context, record);
    } else {
        books.table.counters.driver_frees +=
            !result && !record->block && !record->captured && record->kind != KIND_ADOPTED;
        ties_cut(record);
        record_destroy(&books.table, record);
    }
}

static CUresult free_record(const struct call *call, struct record *record, CUstream stream)
{
    struct context *context = context_hold(record->span->context);
    table_remove(&books.table, record);
    if (tracing_is_on())
        tracing_free(record,
                     record->captured && record->block ? HOW_CAPTURED
                     : stream                          ? HOW_ASYNC
                                                       : HOW_PLAIN,
                     stream);

    CUresult result = record->ties ? ties_await_strangers(record, context) : CUDA_SUCCESS;
    if (!result && !record->block) {
        result = forward_unlocked(call, record->address);
        record->captured &= result != CUDA_SUCCESS;
    } else if (!result) {
        result = stream ? free_block_async(context, record, stream) : free_block(context, record);
    }
    memory_conclude(record, context, result);
    context_drop(context);
    return result;
}

static struct call call_to_free(const struct record *record)
{
    return (struct call){record->kind == KIND_PINNED ? CALL_cuMemFreeHost : CALL_cuMemFree_v2,
                         .word = {record->address}};
}

CUresult memory_free_record(struct record *record)
{
    struct call call = call_to_free(record);
    return free_record(&call, record, NULL);
}

CUresult memory_free_at_driver(const struct record *record)
{
    struct call call = call_to_free(record);
    books_unlock();
    fence_pay();
    CUstreamCaptureMode mode = scope_relax();
    CUresult result = driver_forward(&call);
    scope_unrelax(mode);
    books_lock();
    return result;
}

/* For adopted memory, and an async free of a block that the C API knows streams of. Unlocks. */
SLOW_PATH static CUresult free_by_api(CUdeviceptr address, CUstream stream)
{
    books_unlock();
    if (!stream)
        return ordered_free_adopted(address);
    CUresult result = ordered_free(address, ANY_SIZE, stream);
    adoption_release(ADOPTION_NEXT);
    return result >= RESULT_BAD_ARGUMENT ? CUDA_ERROR_INVALID_VALUE : result;
}

/* Not if that is only the first part of the allocation that starts there. */
static bool means_adopted(enum kind kind, CUdeviceptr address, const struct record *allocation)
{
    const struct record *adopted = table_find_adopted_start(&books.table, address);
    return adopted && (kind == KIND_DEVICE || kind == KIND_PINNED) &&
           (!allocation || allocation->size == adopted->size);
}

static bool takes_async_free(const struct record *record)
{
    return record->kind == KIND_DEVICE || !record->span->context;
}

/* The driver would take the first block of a slab for the slab, and free all of it. */
SLOW_PATH static CUresult free_unrecorded(const struct call *call, enum kind kind,
                                          CUdeviceptr address)
{
    bool in_slab = kind != KIND_ARRAY && table_find_slab(&books.table, address);
    bool harmless = kind == KIND_REGISTERED && table_find(&books.table, address);
    CUresult result = forward_unlocked(call, in_slab && !harmless ? NOWHERE : address);
    audit_refusal(kind, address, result);
    return result;
}

static CUresult free_address(const struct call *call, enum kind kind, CUstream stream)
{
    CUdeviceptr address = call->word[0];
    if (books.audits)
        audit_free(kind, address, ANY_SIZE);
    books_lock();
    struct record *record = table_find_start(&books.table, kind, address);
    if (record && record->block && record->kind != kind)
        record = NULL;
    if (means_adopted(kind, address, record) ||
        (stream && record && record_is_tied(record) && takes_async_free(record)))
        return free_by_api(address, stream);
    bool pooled = record && record->block;
    CUresult result =
        record ? free_record(call, record, stream) : free_unrecorded(call, kind, address);
    books.async_frees += stream != NULL;
    books.table.counters.bad_frees += result == CUDA_ERROR_INVALID_VALUE;
    books_unlock();
    if (pooled)
        decay_arm();
    return result;
}

CUresult memory_free(const struct call *call, enum kind kind)
{
    return free_address(call, kind, NULL);
}

CUresult memory_free_async(const struct call *call, CUstream stream)
{
    return free_address(call, KIND_DEVICE, stream);
}
