#include "sleep/give_way.h"

#include "base/hash.h"
#include "observe/log.h"
#include "sleep/sleep.h"
#include "sleep/wake.h"
#include "sync/hold.h"

#define POLL_INTERVAL (20 * MILLISECOND)

/* The driver may refuse the last few MiB that it calls free. */
#define MARGIN (32ULL << 20)

static bool fall_asleep_soon(void)
{
    const char *obstacle;
    for (uint64_t deadline = clock_now() + SECOND;
         (obstacle = sleep_if_idle().obstacle) == SLEEP_WHEN_IDLE && clock_now() < deadline;)
        hold_sleep_outside(POLL_INTERVAL);
    return !obstacle;
}

/*
 * Whether a neighbour takes some of the room, or gives way too and leaves enough. Two that did so
 * at once must not both wake, so each lets an uneven time pass, of up to half a second. The
 * deadline allows for the other's move out, or back in.
 */
static bool room_changes_hands(const struct device *device, uint64_t size, uint64_t time_to_move)
{
    uint64_t now = clock_now();
    uint64_t earliest = now + hash_bits(now, 29), deadline = now + SECOND + 2 * time_to_move;
    for (; state.is_asleep && now < deadline; now = clock_now()) {
        int64_t room = wake_room_to_spare(device);
        if (room < 0 || (now >= earliest && (uint64_t)room >= size + MARGIN))
            return true;
        hold_sleep_outside(POLL_INTERVAL);
    }
    return false;
}

bool give_way(const struct device *device, uint64_t size)
{
    uint64_t began = clock_now();
    if (!fall_asleep_soon())
        return false;
    log_line(LOG_INFO,
             "asleep during an allocation, in case a neighbour is waiting for memory too");
    if (room_changes_hands(device, size, clock_now() - began))
        return !wake_await_with_room(device, size);
    wake_await(NULL);
    return false;
}
