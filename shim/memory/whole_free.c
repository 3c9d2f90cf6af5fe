#include "memory/whole_free.h"

#include "cache/handles.h"
#include "diagnostics/tracing.h"
#include "driver/array_size.h"
#include "memory/managed.h"
#include "memory/record_end.h"
#include "sync/hold.h"
#include "waits/order.h"

static CUresult order_unlocking(const struct record *record)
{
    enum wait_reason reason;
    CUresult result = order_before_reuse_unlocking(record->span->context, record->kind, &reason);
    if (!result && reason != WAIT_NONE)
        order_count_wait(reason);
    return result;
}

/*
 * A measurement must wait for the block's kernels first. Like the driver's own wait, a hold lets no
 * other thread launch meanwhile, or the real free could come to wait for work that never ends.
 */
SLOW_PATH CUresult whole_free_managed_at_driver_unlocking(const struct call *call,
                                                          const struct record *record)
{
    enum { PATIENCE = 64 * MILLISECOND };
    const struct context *context = record->span->context;
    bool is_measured = managed_is_worth_measuring(record);
    if (is_measured)
        UNLOCKED(is_measured =
                     hold_begin_if_alone(state.several_contexts ? HOLD_GLANCE : PATIENCE));
    if (!is_measured)
        return record_end_by_call_unlocking(record, call);
    uint64_t room_before = managed_room_unlocking(context);
    CUresult result = record_end_by_call_unlocking(record, call);
    if (!result)
        managed_learn(record->size, room_before, managed_room_unlocking(context));
    UNLOCKED(hold_end());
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
    CUresult result = stream ? record_end_by_call_unlocking(record, call)
                             : whole_free_managed_at_driver_unlocking(call, record);
    if (!result) {
        record->captured = false;
        tracing_outcome(OUTCOME_DROPPED);
    }
    return result;
}

static bool may_keep_array_unlocking(const struct call *call, const struct record *record)
{
    uint64_t shape = record->span->shape;
    bool is_right_call =
        array_shape_is_mipmapped(shape) == (call->id == CALL_cuMipmappedArrayDestroy);
    if (!shape || !is_right_call || capture_is_open())
        return false;
    handles_shed_unlocking(record->span->context, BACKING_ARRAY, record->size);
    return handles_have_room(record->span->context, BACKING_ARRAY, record->size);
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
