#include "cache/out_of_memory.h"

#include "cache/compaction.h"
#include "cache/decay.h"
#include "cache/driver_pool.h"
#include "cache/slab_source.h"
#include "cache/spill.h"
#include "diagnostics/tracing.h"
#include "observe/log.h"
#include "sync/wait.h"

#include <inttypes.h>

static uint64_t room_in(struct survey survey, uint64_t more)
{
    return smaller(survey.free + more, survey.allowed);
}

static bool could_fit(const struct remedies *remedies, struct survey survey, uint64_t spillable)
{
    uint64_t largest = 0;
    FOR_EACH_CONTEXT (context)
        largest = larger(largest, context->device->budget->total);
    if (!survey.is_steady)
        return !largest || remedies->shortage.size <= largest + spillable;
    return policy_could_fit(&remedies->shortage, room_in(survey, survey.foreign) + spillable,
                            survey.not_live);
}

static bool is_worth_trying(const struct remedies *remedies)
{
    const struct counters *counters = &state.table.counters;
    bool is_worth;
    LOCKED(is_worth = state.pooling || counters->reserved_bytes != counters->total.live_bytes);
    if (!is_worth)
        return false;
    driver_pool_trim_all();
    if (remedies->on_host)
        return remedies->shortage.size <= state.budgets.pinned.total;
    struct survey survey = neighbours_survey(remedies->device);
    uint64_t spillable = spill_room(survey.device);
    LOCKED(is_worth = could_fit(remedies, survey, spillable));
    return is_worth;
}

static void reclaim_unlocking(struct shortage *shortage, const struct device *device)
{
    slab_source_settle_unlocking();
    FOR_EACH_CONTEXT_IN_USE (context)
        if (policy_reclaim_unlocking(&context->pools, shortage))
            dummy_release_unlocking(context);
    tracing_fact(FACT_RECLAIMED, tracing_number_of(device), shortage->round, shortage->size);
    slab_source_settle_unlocking();
}

/* False once the call has failed with nothing cached or parked, and nothing released in between. */
static bool reclaim(struct remedies *remedies)
{
    struct shortage *shortage = &remedies->shortage;
    shortage->device = remedies->device ? remedies->device->budget : NULL;
    if (!policy_begin_round(shortage))
        return false;
    state_lock();
    reclaim_unlocking(shortage, remedies->device);
    uint64_t before = remedies->activity;
    remedies->activity = state_activity();
    state_unlock();
    return policy_end_round(shortage, remedies->activity != before);
}

static bool compact(struct remedies *remedies, uint64_t goal)
{
    if (!goal || remedies->is_stuck)
        return false;
    uint64_t gained = compaction_run(remedies->device, goal, &remedies->is_stuck);
    remedies->shortage.compacted += gained;

    /* Another thread may have done it while this one waited for its turn. */
    uint64_t before = remedies->activity;
    LOCKED(remedies->activity = state_activity());
    return gained || (remedies->activity != before && policy_begin_round(&remedies->shortage));
}

static bool has_memory_moved(const struct remedies *remedies)
{
    bool has_moved;
    LOCKED(has_moved = state_activity() != remedies->activity_before_the_call);
    return has_moved;
}

static bool can_spill_itself(const struct remedies *remedies, uint64_t lacking, uint64_t spillable)
{
    if (remedies->spilling == SPILLS_WHOLE)
        return remedies->shortage.size <= spillable;
    return remedies->spilling == SPILLS_IN_PART && lacking <= spillable;
}

/* A call whose need is not known gets more each time, within reason. */
static bool spill_others(struct remedies *remedies, struct device *device, uint64_t lacking)
{
    enum { FIRST_STEP = 32 << 20, MOST_STEPS = 6 };
    if (remedies->is_stuck || remedies->spills == MOST_STEPS)
        return false;
    uint64_t step = (uint64_t)FIRST_STEP << remedies->spills++;
    if (!spill_make_room(device, lacking ? lacking : step))
        return false;
    decay_arm();
    return true;
}

/* For when the empty slabs have not been enough. */
static bool look_further(struct remedies *remedies)
{
    struct shortage *shortage = &remedies->shortage;
    struct survey survey = neighbours_survey(remedies->device);
    if (!survey.device)
        LOCKED(survey.holes = compaction_holes(remedies->device));
    if (survey.device && !survey.is_steady && policy_begin_round(shortage)) {
        LOCKED(device_await_claims_unlocking(survey.device));
        return true;
    }
    uint64_t room = survey.device ? room_in(survey, 0) : UINT64_MAX;
    uint64_t lacking = shortage->size - smaller(shortage->size, room);

    /* Since the call failed, other threads may have turned holes into room, or into cache. */
    bool has_room = survey.device && shortage->size && !lacking;
    if (has_room && has_memory_moved(remedies) && policy_begin_round(shortage))
        return true;
    bool could_cache_help = survey.spare && lacking <= survey.spare + survey.holes;
    if (compact(remedies, policy_compaction_goal(shortage, room, survey.holes)) ||
        (could_cache_help && reclaim(remedies)))
        return true;
    uint64_t spillable = spill_room(survey.device);
    if (spillable && lacking <= spillable + survey.holes && compact(remedies, survey.holes))
        return true;
    if (spillable && can_spill_itself(remedies, lacking, spillable))
        return false;
    if (spillable && lacking <= spillable && spill_others(remedies, survey.device, lacking))
        return true;
    uint64_t size = shortage->size - smaller(shortage->size, survey.holes);
    return (!survey.device || size <= survey.allowed) &&
           neighbour_wait_goes_on(&remedies->wait, survey, size);
}

/* Threads that go on allocating always leave something to release, which need not be what lacks. */
static bool is_enough(const struct remedies *remedies)
{
    if (remedies->shortage.round <= 2 || remedies->on_host)
        return true;
    struct survey survey = neighbours_survey(remedies->device);
    return remedies->shortage.size && survey.device &&
           remedies->shortage.size <= room_in(survey, 0);
}

static void explain(uint64_t size)
{
    state_lock();
    struct counters counters = state.table.counters;
    struct budget sum = budgets_sum(&state.budgets);
    uint64_t holes = compaction_holes(NULL);
    state_unlock();
    log_line(LOG_INFO,
             "out of memory (%" PRIu64 " bytes asked for, if known): %" PRIu64
             " bytes live in %" PRIu64 " blocks, %" PRIu64 " cached, %" PRIu64 " parked, %" PRIu64
             " in holes, %" PRIu64 " reserved",
             size, counters.total.live_bytes, counters.total.live_blocks, sum.cached, sum.parked,
             holes, counters.reserved_bytes);
}

static bool apply_next(struct remedies *remedies)
{
    if (!remedies->wait.deadline) {
        if (!is_worth_trying(remedies))
            return false;
        if (reclaim(remedies) && is_enough(remedies))
            return true;
    }
    return !remedies->on_host && look_further(remedies);
}

/* A lost slab may come to light while this thread steps out. Its call must not go on then. */
SLOW_PATH bool out_of_memory_relieve(struct remedies *remedies)
{
    if (remedies->device)
        remedies->device->has_run_out = true;
    bool goes_on = apply_next(remedies) && !state.is_broken;
    LOCKED(remedies->activity_before_the_call = state_activity());
    if (!goes_on && log_wants(LOG_INFO))
        explain(remedies->shortage.size);
    return goes_on;
}

SLOW_PATH bool out_of_memory_is_foreseen_unlocking(const struct context *context, uint64_t size)
{
    const struct device *device = context->device;
    size_t available, total;
    CUresult result;
    if (size < POOL_PAGE || !device->has_run_out)
        return false;
    UNLOCKED(result = DRIVER(cuMemGetInfo_v2)(&available, &total));
    return !result && size > available &&
           size - available <= device->budget->cached + compaction_holes(device);
}

CUresult out_of_memory_forward(const struct call *call)
{
    struct remedies remedies = {0};
    return WITH_REMEDIES(&remedies, driver_forward(call));
}
