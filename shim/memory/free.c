#include "memory/free.h"

#include "cache/decay.h"
#include "cache/handles.h"
#include "copy/pin.h"
#include "debug/audit.h"
#include "memory/adoption.h"
#include "memory/record_end.h"
#include "memory/stream_alloc.h"
#include "memory/whole_free.h"
#include "sync/discovery.h"
#include "sync/fence.h"
#include "sync/wait.h"
#include "waits/order.h"

__attribute__((noinline)) static bool defer_unlocking(struct context *context,
                                                      const struct record *record)
{
    struct event *event;
    if (record->captured || !context->probe || !capture_hold_off(context))
        return false;
    CUresult result = event_record_unlocking(context, NULL, &event);
    capture_allow(context);
    if (!result)
        event_park(record, QUEUES_OF_CONTEXTS | context->number, event);
    return !result;
}

static CUresult free_block_unlocking(struct context *context, const struct record *record)
{
    struct pools *pools = &context->pools;
    struct pool *pool = record_pool(record);
    enum wait_reason reason = WAIT_NONE;
    bool trimmed = policy_begin_free_unlocking(pool, record->size, capture_is_open());
    if (!policy_defers_free(pools, pool) || !defer_unlocking(context, record)) {
        CUresult result = order_before_reuse_unlocking(context, record->kind, &reason);
        if (result)
            return result;
        if (!record->captured)
            slabs_give(pool, record->block);
    }
    trimmed |=
        policy_end_free_unlocking(pool, record->size, capture_is_open(), reason != WAIT_NONE);
    if (reason != WAIT_NONE)
        order_count_wait(reason);
    else if (trimmed)
        order_count_wait(WAIT_TRIM);
    return CUDA_SUCCESS;
}

static bool park_behind_unlocking(const struct record *record, CUstream stream)
{
    CUcontext handle;
    unsigned long long id = 0;
    struct event *event;
    state_unlock();
    if (DRIVER(cuStreamGetCtx)(stream, &handle) || DRIVER(cuStreamGetId)(stream, &id))
        handle = NULL;
    struct context *context = discover_context_lock(handle);
    bool recorded = context && !event_record_unlocking(context, stream, &event);
    if (recorded)
        event_park(record, id, event);
    context_drop(context);
    return recorded;
}

static CUresult free_block_async_unlocking(struct context *context, const struct record *record,
                                           CUstream stream)
{
    if (!capture_is_open() && park_behind_unlocking(record, stream))
        return CUDA_SUCCESS;

    CUresult result;
    UNLOCKED(result = dummy_free_async(context, stream));
    if (result || park_behind_unlocking(record, stream))
        return result;

    /* The call is good but we have no event for it; waiting beats failing. */
    UNLOCKED(result = DRIVER(cuStreamSynchronize)(stream));
    if (!result)
        event_park(record, 0, NULL);
    return result;
}

static CUresult free_passed_unlocking(const struct call *call, struct record *record,
                                      CUstream stream)
{
    CUresult result;
    if (record->kind == KIND_ARRAY)
        result = whole_free_array_unlocking(call, record);
    else if (record->kind == KIND_MANAGED && !stream)
        result = whole_free_managed_at_driver_unlocking(call, record);
    else
        result = record_end_by_call_unlocking(record, call);
    if (!result)
        record->captured = false;
    return result;
}

static enum trace_how how_for(const struct record *record, CUstream stream)
{
    if (record->captured && record_is_reusable_as_it_is(record))
        return HOW_CAPTURED;
    return stream ? HOW_ASYNC : HOW_PLAIN;
}

static CUresult free_record_unlocking(const struct call *call, enum kind kind,
                                      struct record *record, CUstream stream)
{
    struct context *context = context_hold(record->span->context);
    table_remove(&state.table, record);
    if (tracing_is_on())
        tracing_free(record, how_for(record, stream), stream);

    CUresult result =
        record_user_count(record) ? users_await_others_unlocking(record, context) : CUDA_SUCCESS;
    if (!result && !record->block) {
        result = free_passed_unlocking(call, record, stream);
    } else if (!result && kind == KIND_MANAGED) {
        result = whole_free_pooled_managed_unlocking(call, record, stream);
    } else if (!result) {
        result = stream ? free_block_async_unlocking(context, record, stream)
                        : free_block_unlocking(context, record);
    }
    record_end_free(record, context, result);
    context_drop(context);
    return result;
}

static CUresult forward_for(const struct call *call, CUdeviceptr address)
{
    if (address)
        fence_pay();
    return driver_forward_with(call, 0, address);
}

/* The driver would take the first block of a slab for the slab, and free all of it. */
SLOW_PATH static CUresult free_unrecorded_unlocking(const struct call *call, enum kind kind,
                                                    CUdeviceptr address)
{
    bool in_slab = kind != KIND_ARRAY && table_find_slab(&state.table, address);
    bool harmless = kind == KIND_REGISTERED && table_find(&state.table, address);
    CUresult result = CUDA_ERROR_INVALID_HANDLE;
    CUdeviceptr asked = harmless ? pin_address_to_unregister(address) : address;
    if (kind != KIND_ARRAY || !handles_include(BACKING_ARRAY, address))
        UNLOCKED(result = forward_for(call, in_slab && !harmless ? NOWHERE : asked));
    audit_refusal(kind, address, result);
    return result;
}

/* The record is null, or a pooled block of another kind than the call is meant for. */
SLOW_PATH static CUresult free_other_unlocking(const struct call *call, enum kind kind,
                                               struct record *record, CUstream stream)
{
    if (record && kind_is_freed_as(record->kind, kind))
        return free_record_unlocking(call, record->kind, record, stream);
    return free_unrecorded_unlocking(call, kind, call->word[0]);
}

/* Adopted memory, unless that is only the first part of the allocation that starts there. */
static bool means_adopted(enum kind kind, CUdeviceptr address, const struct record *allocation)
{
    const struct record *adopted = table_find_adopted_start(&state.table, address);
    return adopted && (kind == KIND_DEVICE || kind == KIND_PINNED) &&
           (!allocation || allocation->size == adopted->size);
}

/* An async free of a block whose streams the C API knows. */
static bool is_for_its_streams(const struct record *record, CUstream stream)
{
    return stream && record && record_is_known_to_api(record) &&
           (record->kind == KIND_DEVICE || !record->span->context);
}

SLOW_PATH static CUresult free_as_api(CUdeviceptr address, CUstream stream)
{
    if (!stream)
        return stream_free_adopted(address);
    CUresult result = stream_free(address, ANY_SIZE, stream);
    adoption_release(ADOPTION_NEXT);
    return result >= RESULT_BAD_ARGUMENT ? CUDA_ERROR_INVALID_VALUE : result;
}

CUresult free_request(const struct call *call, enum kind kind, CUstream stream)
{
    CUdeviceptr address = call->word[0];
    if (state.audits)
        audit_free(kind, address, ANY_SIZE);
    state_lock();
    struct record *record = table_find_start(&state.table, kind, address);
    if (means_adopted(kind, address, record) || is_for_its_streams(record, stream)) {
        state_unlock();
        return free_as_api(address, stream);
    }
    bool is_pooled = record && record->block;
    CUresult result = LIKELY(record && (!is_pooled || record->kind == kind))
                          ? free_record_unlocking(call, kind, record, stream)
                          : free_other_unlocking(call, kind, record, stream);
    if (stream)
        state.async_frees++;
    if (result == CUDA_ERROR_INVALID_VALUE)
        state.table.counters.bad_frees++;
    state_unlock();
    if (is_pooled || kind == KIND_ARRAY)
        decay_arm();
    return result;
}

CUresult free_by_id(uint64_t id)
{
    if (state.audits)
        audit_free(KIND_DEVICE, stream_address_of_id(id), ANY_SIZE);
    discover_ended_contexts();
    state_lock();
    struct record *record = table_find_id(&state.table, id);
    CUresult result = RESULT_NOT_LIVE;
    if (!record) {
        state.table.counters.bad_frees++;
        audit_refusal(KIND_DEVICE, 0, CUDA_ERROR_INVALID_VALUE);
    } else if (record->has_home || record->captured || !record->span->context) {
        result = stream_free_record_unlocking(record, NULL);
    } else {
        struct call call = record_end_call(record);
        result = free_record_unlocking(&call, record->kind, record, NULL);
    }
    state_unlock();
    decay_arm();
    return result;
}
