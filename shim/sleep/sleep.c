#include "sleep/sleep.h"

#include "cache/neighbour_wait.h"
#include "compact/permission.h"
#include "diagnostics/tracing.h"
#include "memory/trim.h"
#include "movable/answers.h"
#include "sleep/store.h"
#include "sleep/wake.h"
#include "sync/hold.h"

const char SLEEP_WHEN_IDLE[] = "work or a CUDA call that has not ended";

static bool is_to_move(const struct movable *memory)
{
    return memory->whereabouts == ON_DEVICE && !memory->is_fixed;
}

static uint64_t lay_out(void)
{
    uint64_t size = 0;
    FOR_EACH_MOVABLE (memory) {
        if (is_to_move(memory)) {
            memory->saved_at = size;
            size += memory->size;
        }
    }
    return size;
}

static CUresult save(struct device *device)
{
    struct lane lane;
    CUresult result = lane_open(&lane, device);
    FOR_EACH_MOVABLE (memory)
        if (!result && memory->device == device && is_to_move(memory) &&
            !(result = transfer_reach(&lane, memory, store_save)))
            result = answers_keep(memory);
    return lane_close(&lane, result);
}

/* Returns the obstacle. */
static const char *move_out(void)
{
    if (!store_prepare(lay_out()))
        return "too little free memory on the host, or in its cgroup";
    for (struct device *device = state.devices; device < state.devices + MAX_DEVICES; device++)
        if (device->known && registry_bytes(device, ON_DEVICE) && save(device))
            return "a driver call that failed";
    FOR_EACH_MOVABLE (memory) {
        if (is_to_move(memory)) {
            registry_set(memory, ASLEEP);
            wake_undo(memory);
        }
    }
    state.is_asleep = true;
    return NULL;
}

/* Ask before each costly step: one may arise while the hold is awaited, or the cache goes back. */
static const char *lasting_obstacle(void)
{
    if (!state.options.sleep)
        return "CUPOOL_SLEEP, which is off";
    permission_review();
    if (registry_obstacle())
        return registry_obstacle();
    if (state.is_broken)
        return "memory that was lost";
    return capture_is_open() ? "a stream capture that is open" : NULL;
}

static struct sleep_report fall_asleep(void)
{
    struct sleep_report report = {.obstacle = lasting_obstacle()};
    if (report.obstacle)
        return report;
    if (state.is_asleep)
        return report_take();
    if (hold_paused_calls() > neighbour_wait_calls_giving_way())
        return (struct sleep_report){.obstacle = SLEEP_WHEN_IDLE};
    trim_during_hold();
    if ((report.obstacle = lasting_obstacle()))
        return report;
    registry_open();
    report.obstacle = move_out();
    registry_close();
    if (report.obstacle)
        return report;
    report = report_take();
    state_lock();
    state.table.counters.sleeps++;
    tracing_fact(FACT_SLEPT, report.moved, report_staying(&report), 0);
    state_unlock();
    return report;
}

static struct sleep_report fall_asleep_and_let_go(void)
{
    struct sleep_report report = fall_asleep();
    hold_end();
    return report;
}

struct sleep_report sleep_now(void)
{
    struct sleep_report report = {.obstacle = lasting_obstacle()};
    if (report.obstacle)
        return report;
    uint64_t deadline = clock_now() + smaller(state.options.patience, UINT64_MAX / 2);
    bool stood_by = hold_stands_by;
    hold_stands_by = true;
    report.obstacle = SLEEP_WHEN_IDLE;
    while (hold_begin_patiently() &&
           (report = fall_asleep_and_let_go()).obstacle == SLEEP_WHEN_IDLE &&
           clock_now() < deadline)
        hold_sleep_outside(MILLISECOND);
    hold_stands_by = stood_by;
    return report;
}

struct sleep_report sleep_if_idle(void)
{
    struct sleep_report report = {.obstacle = lasting_obstacle()};
    if (report.obstacle)
        return report;
    return hold_begin(2 * MILLISECOND) ? fall_asleep_and_let_go()
                                       : (struct sleep_report){.obstacle = SLEEP_WHEN_IDLE};
}
