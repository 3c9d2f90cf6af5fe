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

/* Before a free, which reads its guard bytes if the process is awake. It never waits for room. */
void wake_for_guards(void);

/* With the registry open: frees whatever the device has for memory that is asleep, if it can. */
void wake_undo(struct movable *memory);
