#include "sleep/sleeper.h"

#include "base/thread.h"
#include "cache/neighbour_wait.h"
#include "compact/permission.h"
#include "diagnostics/posted.h"
#include "observe/bell.h"
#include "observe/log.h"
#include "observe/recorder.h"
#include "sleep/give_way.h"
#include "sleep/sleep.h"
#include "sleep/store.h"
#include "sleep/wake.h"
#include "sync/hold.h"
#include "sync/submissions.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>

#define LONGEST_TICK (250 * MILLISECOND)

static struct {
    struct posted bell;
    atomic_bool has_name, is_exiting;
    uint32_t request; /* that is being answered */

    uint64_t activity, idle_since; /* zero until the work since the last activity has ended */
    uint64_t wakes, awake_since;
    const char *told_obstacle;
    unsigned told_staying; /* a bit for each reason */
} sleeper = {.bell = {BELL_NAME, sizeof(struct bell), .descriptor = -1}};

/* What keeps memory on the GPU is a warning the first time. */
static void tell(const struct sleep_report *report)
{
    unsigned staying = 0;
    for (int reason = 0; reason < STAYINGS; reason++)
        staying |= (unsigned)(report->staying[reason] != 0) << reason;
    bool is_news = report->obstacle ? report->obstacle != sleeper.told_obstacle
                                    : (staying & ~sleeper.told_staying) != 0;
    sleeper.told_obstacle = report->obstacle;
    sleeper.told_staying |= staying;

    char text[sizeof((struct bell *)NULL)->answer];
    report_describe(report, text, sizeof text);
    if (is_news || !report->obstacle)
        log_line(is_news ? LOG_WARN : LOG_INFO, "%s", text);
}

static bool has_device_memory(void)
{
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        if (state.table.devices[ordinal].reserved)
            return true;
    return false;
}

/* Where there can be no hold, a try at sleeping finds out why. */
static bool has_work_ended(void)
{
    if (registry_obstacle() || capture_is_open())
        return true;
    if (!hold_begin(HOLD_GLANCE))
        return false;
    hold_end();
    return true;
}

static void sleep_if_due(void)
{
    state_lock();
    const struct counters *counters = &state.table.counters;
    uint64_t activity = submissions_begun() + counters->total.allocs + counters->wakes;
    bool is_in_use = has_device_memory();
    state_unlock();
    if (activity != sleeper.activity || !is_in_use || state.is_asleep) {
        sleeper.activity = activity;
        sleeper.idle_since = 0;
        return;
    }
    permission_review();
    if (!sleeper.idle_since && has_work_ended())
        sleeper.idle_since = clock_now();
    if (!sleeper.idle_since || clock_now() - sleeper.idle_since < state.options.sleep)
        return;
    struct sleep_report report = sleep_if_idle();
    if (report.obstacle == SLEEP_WHEN_IDLE)
        return;
    tell(&report);
    sleeper.idle_since = 0;
}

/* The store is a cache once the process is awake: another sleep may follow soon. */
static void shed_store_if_due(void)
{
    uint64_t wakes;
    LOCKED(wakes = state.table.counters.wakes);
    if (wakes != sleeper.wakes)
        sleeper.awake_since = clock_now();
    sleeper.wakes = wakes;
    if (clock_now() - sleeper.awake_since >= state.options.decay)
        store_shed();
}

/* Code that has come meanwhile may use the memory with no call that would wake it. */
static void wake_for_newcomers(void)
{
    if (state.is_asleep && permission_needs_review())
        permission_review();
    if (registry_obstacle())
        wake_try();
}

/* The command that asked may have been killed, and another may be asking now. */
static bool is_wake_withdrawn(void)
{
    const struct bell *bell = sleeper.bell.mapped;
    return sleeper.is_exiting || bell->rung != sleeper.request;
}

static bool wake_and_describe(char *text, size_t size)
{
    CUresult result = wake_await(is_wake_withdrawn);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        snprintf(text, size, "still asleep, because other processes have its room on the GPU");
    else if (result)
        snprintf(text, size, "still asleep, because of CUDA error %d", (int)result);
    else
        snprintf(text, size, "awake");
    return !result;
}

static void answer(struct bell *bell)
{
    uint32_t request = sleeper.request = bell->rung;
    if (request == bell->answered)
        return;
    if ((request & 1) == BELL_WAKE) {
        bell->is_done = wake_and_describe(bell->answer, sizeof bell->answer);
    } else {
        struct sleep_report report = sleep_now();
        report_describe(&report, bell->answer, sizeof bell->answer);
        bell->is_done = !report.obstacle;
    }
    bell_store(&bell->answered, request);
}

static void tick(void)
{
    hold_enter();
    if (sleeper.bell.mapped)
        answer(sleeper.bell.mapped);
    if (!state.is_broken) {
        wake_for_newcomers();
        if (state.options.sleep != VALUE_UNLIMITED)
            sleep_if_due();
        shed_store_if_due();
    }
    hold_leave();
    recorder_make_room();
}

static void pause_for(uint64_t length)
{
    struct bell *bell = sleeper.bell.mapped;
    if (bell)
        bell_await(&bell->rung, bell->answered, length);
    else
        clock_sleep(length);
}

static void *run(void *unused)
{
    uint64_t length = larger(smaller(state.options.sleep / 8, LONGEST_TICK), MILLISECOND);
    driver_inside = hold_stands_by = true;
    prctl(PR_SET_NAME, BELL_NAME);
    sleeper.has_name = true;
    while (!sleeper.is_exiting && !posted_program_has_ended()) {
        pause_for(length);
        mutex_take(MUTEX_SLEEPER);
        if (!sleeper.is_exiting)
            tick();
        mutex_release(MUTEX_SLEEPER);
        if (sleeper.bell.mapped)
            posted_keep_up(&sleeper.bell);
    }
    driver_inside = false; /* the last thread runs the exit handlers */
    return unused;
}

static void stop_at_exit(void)
{
    sleeper.is_exiting = true;
    if (state.phase == PHASE_ACTIVE && !driver_inside) {
        mutex_take(MUTEX_SLEEPER);
        mutex_release(MUTEX_SLEEPER);
    }
}

static void withdraw(void)
{
    posted_withdraw(&sleeper.bell);
}

void sleeper_start(void)
{
    int saved = errno;
    neighbour_wait_give_way = give_way;
    struct bell bell = {.head = {BOARD_MAGIC, BELL_VERSION, (uint32_t)getpid()}};
    if ((errno = pthread_atfork(NULL, NULL, withdraw)) || !posted_put_up(&sleeper.bell, &bell))
        log_line(LOG_WARN, "cupool sleep and cupool wake will not find this process (%m)");
    if (atexit(stop_at_exit) || !thread_start(run)) {
        log_line(LOG_WARN, "CUPOOL_SLEEP cannot start its thread (%m); only the C API can put "
                           "this process to sleep");
        withdraw();
    } else {
        while (!sleeper.has_name) /* the command looks for it */
            clock_sleep(20 * MICROSECOND);
    }
    errno = saved;
}
