#include "sleep/give_way.h"

#include "base/hash.h"
#include "cache/neighbours.h"
#include "observe/log.h"
#include "sleep/sleep.h"
#include "sleep/wake.h"
#include "sync/hold.h"

#define POLL_INTERVAL (20 * MILLISECOND)

/* The driver may refuse the last few MiB that it calls free. */
#define MARGIN (32ULL << 20)

/* Beside what sleeps; negative if even that has no room. */
static int64_t room_to_spare(const struct device *device)
{
    uint64_t available = neighbours_survey(device).free, sleeping;
    LOCKED(sleeping = device->sleeping);
    return (int64_t)(available - sleeping);
}

/* Whether a neighbour has taken some of the room, or has given way too and left enough. */
static bool has_changed_hands_by(uint64_t deadline, const struct device *device, uint64_t size)
{
    for (;; hold_sleep_outside(POLL_INTERVAL)) {
        int64_t room = room_to_spare(device);
        if (room < 0 || (uint64_t)room >= size + MARGIN)
            return true;
        if (!state.is_asleep || clock_now() >= deadline)
            return false;
    }
}

/*
 * The neighbour may have given way at the same moment. So the first pause is uneven, up to half a
 * second, and the deadline leaves time for its move out, or back in.
 */
bool give_way(const struct device *device, uint64_t size)
{
    uint64_t began = clock_now();
    if (sleep_if_idle().obstacle)
        return false;
    log_line(LOG_INFO,
             "asleep during an allocation, in case a neighbour is waiting for memory too");
    uint64_t now = clock_now();
    hold_sleep_outside(hash_bits(now, 29));
    bool was_of_use = has_changed_hands_by(now + SECOND + 2 * (now - began), device, size);
    return !wake_await(NULL) && was_of_use;
}
