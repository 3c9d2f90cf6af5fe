#include "cache/compaction.h"

#include "cache/spill.h"
#include "compact/compacted.h"
#include "compact/move.h"
#include "compact/permission.h"
#include "diagnostics/tracing.h"
#include "movable/calls.h"
#include "observe/log.h"
#include "sync/hold.h"

static struct pool *pool_on(const struct context *context, const struct device *device)
{
    bool is_meant = (!device || context->device == device) && !context->pools.is_lost;
    return is_meant ? context->pools.of[BACKING_DEVICE] : NULL;
}

uint64_t compaction_holes(const struct device *device)
{
    uint64_t holes = 0;
    if (!permission_may_move())
        return 0;
    FOR_EACH_CONTEXT (context)
        holes += holes_total(pool_on(context, device));
    return holes;
}

/* During a hold all work is done, so every parked block is free. Returns the bytes released. */
static uint64_t settle_unlocking(struct context *context, struct pool *pool)
{
    stream_caches_settle(pool, pool->last_ticket);
    tracing_fact(FACT_SETTLED, context->number, 0, 0);
    struct shortage shortage = {.device = context->device->budget, .round = 1};
    uint64_t reserved = pool->reserved;
    policy_reclaim_unlocking(&context->pools, &shortage);
    tracing_fact(FACT_RECLAIMED, tracing_number_of(context->device), shortage.round, 1);
    return reserved - pool->reserved;
}

static uint64_t take_out_unlocking(const struct device *device, uint64_t goal)
{
    uint64_t gained = 0;
    FOR_EACH_CONTEXT_IN_USE (context) {
        struct pool *pool = pool_on(context, device);
        if (pool && gained < goal)
            gained += settle_unlocking(context, pool);
        if (pool && gained < goal)
            gained += holes_take_out_unlocking(pool, goal - gained);
    }
    return gained;
}

/* A library may have come since the last look, and none can come into use during the hold. */
uint64_t compaction_run_during_hold(const struct device *device, uint64_t goal)
{
    uint64_t gained = 0;
    if (permission_review())
        LOCKED(gained = take_out_unlocking(device, goal));
    return gained;
}

static uint64_t take_out_and_let_go(const struct device *device, uint64_t goal)
{
    uint64_t gained = compaction_run_during_hold(device, goal);
    hold_end();
    return gained;
}

uint64_t compaction_run(const struct device *device, uint64_t goal, bool *is_stuck)
{
    if (!permission_review())
        return 0;
    if (hold_begin_patiently())
        return take_out_and_let_go(device, goal);
    *is_stuck = true;
    log_line(LOG_INFO, "no slab is compacted, because the GPU's work or a capture did not end");
    return 0;
}

uint64_t compaction_run_if_idle(const struct device *device, uint64_t goal)
{
    return hold_begin(HOLD_GLANCE) ? take_out_and_let_go(device, goal) : 0;
}

static struct record *pooled_record_at(CUdeviceptr address)
{
    struct record *record = table_find(&state.table, address);
    return record && record->block && record->kind == KIND_DEVICE ? record : NULL;
}

/* False if its slab is mapped memory. */
static bool fix_if_whole(CUdeviceptr address)
{
    const struct record *record = pooled_record_at(address);
    struct slab *slab = record ? record->block->slab : NULL;
    if (slab && !slab->missing && !record->span->is_mapped && !slab->is_fixed) {
        slab->is_fixed = true;
        tracing_fact(FACT_FIXED, record->span->context->number, slab->number, 0);
    }
    return !slab || slab->is_fixed;
}

static bool take_way_back_unlocking(struct pool *pool, struct slab *slab)
{
    return slab->missing ? holes_restore_unlocking(pool, slab)
                         : compacted_restore_unlocking(pool, slab);
}

/* A process that has spilled has a full device. A slab that is spilled itself waits for room. */
static bool spill_for_unlocking(struct device *device, const struct slab *slab)
{
    struct range range = {.base = slab->base, .size = slab->size};
    uint64_t goal = slab->missing + POOL_PAGE + MOVE_LAST_PAGES;
    bool has_gained;
    UNLOCKED(has_gained = !movable_spilled_in(range.base, range.size) &&
                          spill_make_room_during_hold(device, goal, range));
    return has_gained;
}

/* The slab needs room for its holes again. Other slabs' holes may give that, or their spilling. */
static bool restore_unlocking(CUdeviceptr address)
{
    const struct record *record = pooled_record_at(address);
    if (fix_if_whole(address))
        return true;
    struct context *context = record->span->context;
    struct pool *pool = record_pool(record);
    struct slab *slab = record->block->slab;
    settle_unlocking(context, pool);
    bool is_back = take_way_back_unlocking(pool, slab);
    if (!is_back && permission_may_move() && take_out_unlocking(context->device, slab->size))
        is_back = take_way_back_unlocking(pool, slab);
    if (!is_back && spill_for_unlocking(context->device, slab))
        take_way_back_unlocking(pool, slab);
    return fix_if_whole(address);
}

void compaction_fix(CUdeviceptr address, const struct call *call)
{
    bool is_fixed;
    LOCKED(is_fixed = fix_if_whole(address));
    if (!is_fixed && !call->is_nested && hold_begin_patiently()) {
        LOCKED(is_fixed = restore_unlocking(address));
        hold_end();
    }
    if (!is_fixed && !state.is_broken)
        log_line(LOG_WARN,
                 "%s fails, because its block was %s and could not be made an ordinary "
                 "allocation again; run %s",
                 driver_symbols[call->id], state.moves_memory ? "movable" : "compacted",
                 state.moves_memory ? "without CUPOOL_SLEEP and CUPOOL_SPILL"
                                    : "with CUPOOL_COMPACT=0");
}
