#include "cache/managed_headroom.h"

#include "cache/compaction.h"
#include "cache/driver_pool.h"
#include "diagnostics/tracing.h"
#include "driver/own_call.h"
#include "sync/wait.h"

/* Wanted free beyond the managed bytes. */
#define HEADROOM (256ULL << 20)

/* With this much free, managed pages can at least take turns. */
#define LAST_RESERVE (16ULL << 20)

static struct {
    bool has_variable, any_squeezed;
    uint64_t next_review; /* in terms of the table's bytes_ever_reserved */
    uint64_t reviewed_demand, reviewed_at;
} managed;

/* A freed block that is being cleared is touched as well. */
static uint64_t live_bytes(void)
{
    const struct usage *usage = &state.table.counters.kinds[KIND_MANAGED];
    uint64_t bytes = usage->live_bytes + managed.has_variable;
    if (!usage->allocs)
        return bytes;
    FOR_EACH_CONTEXT (context)
        bytes += policy_being_cleared(&context->pools);
    return bytes;
}

static uint64_t demand(void)
{
    uint64_t bytes = live_bytes();
    FOR_EACH_CONTEXT (context)
        bytes += device_held(context->device);
    return bytes;
}

/*
 * Asking the driver takes as long as a large block's whole round, if that is hardly touched. But
 * only the driver knows how much its own pool holds.
 */
static bool has_just_been_reviewed(void)
{
    return !managed.any_squeezed && !state.several_contexts &&
           !state.table.counters.kinds[KIND_ASYNC].allocs && demand() <= managed.reviewed_demand &&
           clock_roughly_now() == managed.reviewed_at;
}

bool managed_needs_review(void)
{
    ASSERT_LOCKED();
    if (live_bytes())
        return state.table.bytes_ever_reserved > managed.next_review && state.pooling &&
               !has_just_been_reviewed();
    return managed.any_squeezed;
}

static void squeeze_unlocking(struct context *context, enum squeeze squeeze)
{
    if (squeeze == SQUEEZE_NOT && !context->device->budget->squeezed)
        return;
    budgets_squeeze(&state.budgets, context->device->ordinal, squeeze != SQUEEZE_NOT);
    policy_squeeze_unlocking(&context->pools, squeeze);
    if (squeeze == SQUEEZE_BY_FORCE)
        dummy_release_unlocking(context);
    tracing_fact(FACT_SQUEEZED, tracing_number_of(context->device), context->number, squeeze);
}

/* Returns how much more may be allocated before the result could change. */
static uint64_t review_unlocking(struct context *context, bool may_wait, bool *any_squeezed)
{
    uint64_t needed = live_bytes() ? live_bytes() + HEADROOM : 0;
    size_t available = SIZE_MAX, total;
    CUresult result = CUDA_SUCCESS;
    if (needed)
        UNLOCKED(result = OWN_CALL(context->handle, DRIVER(cuMemGetInfo_v2)(&available, &total)));
    if (result || available >= needed) {
        squeeze_unlocking(context, SQUEEZE_NOT);
        return result ? UINT64_MAX : available - needed;
    }
    *any_squeezed = true;
    UNLOCKED(driver_pool_trim(context->device));
    bool is_full = may_wait && available < LAST_RESERVE;
    squeeze_unlocking(context, is_full ? SQUEEZE_BY_FORCE : SQUEEZE_GENTLY);
    if (is_full && compaction_holes(context->device))
        UNLOCKED(compaction_run(context->device, needed, &(bool){false}));
    return available - smaller(LAST_RESERVE, available);
}

SLOW_PATH void managed_review(bool may_wait)
{
    state_lock();
    if (state.pooling && (live_bytes() || managed.any_squeezed)) {
        /* Other processes take memory too, so even a wide margin is looked at again. */
        uint64_t margin = HEADROOM, reserved = state.table.bytes_ever_reserved;
        uint64_t demanded = demand();
        bool any_squeezed = false;
        FOR_EACH_CONTEXT_IN_USE (context)
            margin = smaller(margin, review_unlocking(context, may_wait, &any_squeezed));
        managed.any_squeezed = any_squeezed;
        managed.next_review = reserved + margin;
        managed.reviewed_demand = demanded;
        managed.reviewed_at = clock_roughly_now();
    } else {
        managed.next_review = 0;
    }
    state_unlock();
}

void managed_on_variable(void)
{
    LOCKED(managed.has_variable = true);
    managed_review(true);
}
