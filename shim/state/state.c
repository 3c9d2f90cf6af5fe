#include "state/state.h"

struct state state;

uint64_t device_held(const struct device *device)
{
    ASSERT_LOCKED();
    uint64_t reserved = state.table.devices[device->ordinal].reserved;
    return reserved - smaller(reserved, device->sleeping + device->spilled);
}

uint64_t device_room(const struct device *device)
{
    ASSERT_LOCKED();
    uint64_t limit = device->budget->limit;
    uint64_t taken = device_held(device) + device->sleeping + device->claimed;
    return limit == VALUE_UNLIMITED ? limit : limit - smaller(taken, limit);
}

bool device_claim(struct device *device, uint64_t size)
{
    if (!device)
        return true;
    if (size > device_room(device))
        return false;
    device->claimed += size;
    device->claims_made++;
    return true;
}

void device_unclaim(struct device *device, uint64_t size)
{
    ASSERT_LOCKED();
    ASSERT(!device || device->claimed >= size);
    if (!device)
        return;
    device->claimed -= size;
    device->claims_ended++;
}

SLOW_PATH void device_await_claims_unlocking(const struct device *device)
{
    uint64_t made = device->claims_made, deadline = clock_now() + 250 * MILLISECOND;
    UNLOCKED_UNTIL(device->claims_ended >= made || clock_now() >= deadline);
}
