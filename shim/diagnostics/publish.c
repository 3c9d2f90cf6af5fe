#include "diagnostics/publish.h"

#include "base/thread.h"
#include "diagnostics/posted.h"
#include "diagnostics/statistics.h"
#include "observe/board.h"
#include "observe/identity.h"
#include "observe/log.h"
#include "state/state.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>

#define TICK (SECOND / BOARD_SAMPLES_A_SECOND)

static struct posted shown = {BOARD_NAME, sizeof(struct board), .descriptor = -1};

_Static_assert((int)BOARD_DEVICES == MAX_DEVICES, "the board has a place for each device");

static struct board_device sample_of(const struct device *device)
{
    const struct budget *budget = device->budget;
    return (struct board_device){.ordinal = (uint64_t)device->ordinal,
                                 .total = budget->total,
                                 .limit = smaller(budget->limit, budget->total),
                                 .reserved = state.table.devices[device->ordinal].reserved,
                                 .cached = budget->cached,
                                 .parked = budget->parked};
}

static void take_sample(struct board *to)
{
    struct board_sample sample = {0};
    state_lock();
    sample.counters = statistics_for_life();
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        if (state.devices[ordinal].known)
            sample.devices.at[sample.devices.count++] = sample_of(&state.devices[ordinal]);
    state_unlock();
    sample.time = clock_now();
    uint64_t count = to->count;
    atomic_thread_fence(memory_order_release);
    to->samples[count % BOARD_SAMPLES] = sample;
    to->count = count + 1;
}

static void warn(void)
{
    log_line(LOG_WARN, "CUPOOL_PUBLISH cannot publish (%m); cupool top will not show this process");
}

static void *run(void *unused)
{
    prctl(PR_SET_NAME, "cupool-publish");
    while (!posted_program_has_ended()) {
        clock_sleep(TICK);
        take_sample(shown.mapped);
        if (!posted_keep_up(&shown)) {
            warn();
            break;
        }
    }
    return unused;
}

static void withdraw(void)
{
    posted_withdraw(&shown);
}

void publish_start(void)
{
    static struct board first;
    int saved = errno;
    const struct identity *self = identity_get();
    struct board_identity *who = &first.identity;
    first.head = (struct board_head){BOARD_MAGIC, BOARD_VERSION, (uint32_t)getpid()};
    memcpy(who->rank, self->rank, sizeof who->rank);
    memcpy(who->ranks, self->ranks, sizeof who->ranks);
    if (self->command.words) {
        who->command_size = smaller(self->command.size, sizeof who->command - 1);
        memcpy(who->command, self->command.words, who->command_size);
    }
    take_sample(&first);

    /* Without /proc nobody could read it, and the thread could not tell when to end. */
    if (access("/proc/self/task", F_OK)) {
        log_line(LOG_WARN, "CUPOOL_PUBLISH needs /proc; cupool top will not show this process");
    } else if ((errno = pthread_atfork(NULL, NULL, withdraw)) || !posted_put_up(&shown, &first) ||
               !thread_start(run)) {
        warn();
        withdraw();
    }
    errno = saved;
}
