#include "core/decay.h"

#include "core/background.h"
#include "core/managed.h"
#include "core/process.h"
#include "core/store.h"
#include "core/warm.h"
#include "observe/clock.h"

#include <stdlib.h>
#include <sys/prctl.h>

#define PATIENCE MILLISECOND

static pthread_mutex_t sweeping = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint pauses;
static atomic_bool running, exit_hooked;

static void sweep_context(struct context *context, void *unused)
{
    (void)unused;
    stores_collect(context, false);
    if (stores_are_overdue(context))
        stores_trim_if_idle(context, TRIM_OVERDUE, PATIENCE);
    context->overdue = !books.options.decay || stores_are_overdue(context);
}

static void note_overdue(struct context *context, void *held)
{
    *(bool *)held |= stores_are_overdue(context);
}

/* Without decay there is still the cap, which an async free cannot enforce itself. */
SLOW_PATH static bool is_anything_held(void)
{
    books_lock();
    struct pool_budget devices = devices_total();
    bool decays = books.options.decay != VALUE_UNLIMITED;
    bool held = devices.parked || books.pinned.parked ||
                (decays && (devices.cached || books.pinned.cached));
    contexts_each(note_overdue, &held);
    books_unlock();
    return held;
}

static void sweep(void)
{
    devices_follow_host();
    managed_review(false);
    books_lock();
    contexts_each(sweep_context, NULL);
    books_unlock();
}

/* Whoever caches something after the flag is down starts a thread; what came before shows here. */
static bool stays(void)
{
    running = false;
    return (warm_tick() || is_anything_held()) && !atomic_exchange(&running, true);
}

static void *run(void *unused)
{
    uint64_t tick = decay_tick(books.options.decay);
    driver_inside = true;
    prctl(PR_SET_NAME, "cupool-decay");
    for (bool staying = true; staying;) {
        clock_sleep(tick);
        pthread_mutex_lock(&sweeping);
        if (!pauses) {
            sweep();
            staying = warm_tick() || is_anything_held() || stays();
        }
        pthread_mutex_unlock(&sweeping);
    }
    return unused;
}

void decay_pause(void)
{
    pauses++;
    pthread_mutex_lock(&sweeping);
    pthread_mutex_unlock(&sweeping);
}

void decay_resume(void)
{
    pauses--;
}

static void stop_at_exit(void)
{
    if (process_state == PROCESS_ACTIVE && !driver_inside)
        decay_pause();
}

SLOW_PATH static bool start_thread(void)
{
    /* Registered this late so that it runs before the handlers that shut CUDA down. */
    if (!exit_hooked && atexit(stop_at_exit))
        return false;
    exit_hooked = true;
    return background_start(run);
}

void decay_arm(void)
{
    if (running || driver_is_reached_unseen ||
        (books.options.decay == VALUE_UNLIMITED && !is_anything_held()))
        return;
    if (!atomic_exchange(&running, true) && !start_thread())
        running = false;
}
