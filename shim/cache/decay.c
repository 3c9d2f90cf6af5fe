#include "cache/decay.h"

#include "base/thread.h"
#include "cache/compaction.h"
#include "cache/driver_pool.h"
#include "cache/managed_headroom.h"
#include "cache/neighbours.h"
#include "cache/spill.h"
#include "compact/permission.h"
#include "copy/staging.h"
#include "diagnostics/posted.h"
#include "diagnostics/tracing.h"
#include "sync/discovery.h"
#include "sync/hold.h"
#include "sync/quiet.h"

#include <sys/prctl.h>

enum { LARGE_HOLES_SHARE = 512 }; /* less than this part of a device is left in its holes */

static struct {
    atomic_uint pauses;
    atomic_bool running, exit_hooked;
} decay;

static bool has_large_holes(const struct device *device)
{
    return state.options.decay != VALUE_UNLIMITED &&
           compaction_holes(device) >= device->budget->total / LARGE_HOLES_SHARE;
}

/* Without decay there is still the cap, which an async free cannot enforce itself. */
SLOW_PATH static bool is_anything_held(void)
{
    state_lock();
    struct budget sum = budgets_sum(&state.budgets);
    bool held = state.table.counters.spilled_bytes || sum.parked ||
                (sum.cached && state.options.decay != VALUE_UNLIMITED);
    FOR_EACH_CONTEXT (context)
        held = held || policy_is_overdue(&context->pools) || has_large_holes(context->device) ||
               (context->ring && state.options.decay != VALUE_UNLIMITED);
    state_unlock();
    return held;
}

/* One slab at a time, so that a thread that wakes up meanwhile waits for no more. */
static void compact_for_neighbours_unlocking(struct context *context)
{
    if (!quiet_is_on() || !has_large_holes(context->device) ||
        !neighbours_survey_unlocking(context).is_wanted)
        return;
    for (bool gained = true;
         gained && !decay.pauses && quiet_is_on() && has_large_holes(context->device);)
        UNLOCKED(gained = compaction_run_if_idle(context->device, 1));
}

/* The process was busy when its first context was made. */
static void rehearse_if_idle(struct context *context)
{
    if (state.pooling && permission_needs_rehearsal() && !capture_is_open() &&
        hold_begin(HOLD_GLANCE)) {
        permission_rehearse(context);
        hold_end();
    }
}

static void sweep(void)
{
    if (is_anything_held()) {
        discover_host_memory();
        LOCKED(tracing_fact(FACT_CLOCK, 0, 0, 0));
    }
    managed_review(false);
    state_lock();
    quiet_look();
    FOR_EACH_CONTEXT_IN_USE (context) {
        bool is_quiet = quiet_is_on();
        if (policy_sweep_unlocking(&context->pools))
            tracing_fact(FACT_SWEPT, context->number, is_quiet, 0);
        compact_for_neighbours_unlocking(context);
        staging_sweep_unlocking(context);
        if (context->device->spilled)
            UNLOCKED(spill_bring_back(context));
        if (!state.abilities.splits_large)
            UNLOCKED(rehearse_if_idle(context));
    }
    state_unlock();
    recorder_make_room();
}

/* Whoever caches something after the flag is down starts a thread; what came before shows here. */
static bool is_needed_after_all(void)
{
    decay.running = false;
    return (driver_pool_tick() || is_anything_held()) && !atomic_exchange(&decay.running, true);
}

static void *run(void *unused)
{
    uint64_t interval = policy_sweep_interval(state.options.decay);
    driver_inside = hold_stands_by = true;
    prctl(PR_SET_NAME, "cupool-decay");
    LOCKED(quiet_look());
    for (bool is_needed = true; is_needed && !posted_program_has_ended();) {
        hold_sleep_outside(interval);
        mutex_take(MUTEX_DECAY);
        if (!decay.pauses && !state.is_broken) {
            sweep();
            is_needed = driver_pool_tick() || is_anything_held() || is_needed_after_all();
        }
        mutex_release(MUTEX_DECAY);
    }
    hold_leave();
    driver_inside = false; /* the last thread runs the exit handlers */
    return unused;
}

void decay_pause(void)
{
    decay.pauses++;
    mutex_take(MUTEX_DECAY);
    mutex_release(MUTEX_DECAY);
}

void decay_resume(void)
{
    ASSERT(decay.pauses);
    decay.pauses--;
}

static void stop_at_exit(void)
{
    if (state.phase == PHASE_ACTIVE && !driver_inside)
        decay_pause();
}

SLOW_PATH static bool start_thread(void)
{
    /* Registered this late so that it runs before the handlers that shut CUDA down. */
    if (!decay.exit_hooked && atexit(stop_at_exit))
        return false;
    decay.exit_hooked = true;
    return thread_start(run);
}

void decay_arm(void)
{
    ASSERT_UNLOCKED();
    if (decay.running || coverage.level == COVERS_NOTHING ||
        (state.options.decay == VALUE_UNLIMITED && !is_anything_held()))
        return;
    if (!atomic_exchange(&decay.running, true) && !start_thread())
        decay.running = false;
}
