#include "memory/whole_free.h"

#include "cache/handles.h"
#include "diagnostics/tracing.h"
#include "driver/array_size.h"
#include "memory/managed.h"
#include "memory/record_end.h"
#include "waits/order.h"

static CUresult order_unlocking(const struct record *record)
{
    enum wait_reason reason;
    CUresult result = order_before_reuse_unlocking(record->span->context, record->kind, &reason);
    if (!result && reason != WAIT_NONE)
        order_count_wait(reason);
    return result;
}

SLOW_PATH CUresult whole_free_pooled_managed_unlocking(const struct call *call,
                                                       struct record *record, CUstream stream)
{
    if (!stream && managed_may_stay_unlocking(record)) {
        policy_begin_free_unlocking(record_pool(record), record->size, false);
        CUresult result = order_unlocking(record);
        if (result || managed_clear_and_park_unlocking(record))
            return result;
    }
    CUresult result = record_end_by_call_unlocking(record, call);
    if (!result) {
        record->captured = false;
        tracing_outcome(OUTCOME_DROPPED);
    }
    return result;
}

SLOW_PATH CUresult whole_free_passed_managed_unlocking(const struct call *call,
                                                       const struct record *record)
{
    if (!managed_is_worth_measuring(record))
        return record_end_by_call_unlocking(record, call);
    uint64_t room = managed_room_unlocking(record->span->context);
    CUresult result = record_end_by_call_unlocking(record, call);
    if (!result)
        managed_learn_unlocking(record, room);
    return result;
}

static bool may_keep_array_unlocking(const struct call *call, const struct record *record)
{
    uint64_t shape = record->span->shape;
    bool is_right_call =
        array_shape_is_mipmapped(shape) == (call->id == CALL_cuMipmappedArrayDestroy);
    return shape && is_right_call && !capture_is_open() &&
           handles_make_room_unlocking(record->span->context, BACKING_ARRAY, record->size);
}

SLOW_PATH CUresult whole_free_array_unlocking(const struct call *call, struct record *record)
{
    if (may_keep_array_unlocking(call, record)) {
        CUresult result = order_unlocking(record);
        if (result || handles_keep(record->span->context, BACKING_ARRAY, record))
            return result;
    }
    return record_end_by_call_unlocking(record, call);
}
