/*
 * Bringing a sleeping process's memory back, all of it or none: two processes that wait for room
 * never hold a part each. It needs no hold, since whatever would use the memory comes here first.
 * Call from inside cupool, without the state's lock.
 */
#pragma once

#include "movable/registry.h"

/* One try. After a failure the process is still asleep, and whole. */
CUresult wake_try(void);

/* Tries until CUPOOL_WAKE_TIMEOUT, or until `gives_up`, which may be null, says so. */
CUresult wake_await(bool (*gives_up)(void));

/*
 * With a context of the device current. The first says what would be free after a wake, which may
 * be less than nothing. The second holds out for that much, until its last try.
 */
int64_t wake_room_to_spare(const struct device *device);
CUresult wake_await_with_room(const struct device *device, uint64_t more);

/* Before a free, which reads its guard bytes if the process is awake. It never waits for room. */
void wake_for_guards(void);

/* With the registry open: frees whatever the device has for memory that is asleep, if it can. */
void wake_undo(struct movable *memory);
