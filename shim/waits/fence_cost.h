/*
 * Whether a fence would be slower than a wait. A fence puts the streams of independent threads in
 * lockstep, and each stream pays for it at its next launch.
 */
#pragma once

#include "driver/driver.h"
#include "observe/counters.h"

/* A kernel is being launched on the stream. Takes no lock. */
void fence_cost_on_launch(CUstream stream);

/*
 * WAIT_THREADS, WAIT_STREAMS or WAIT_NONE. Call once for a free, under the state's lock. It is
 * `overlapping` if another thread's is under way: fences contend in the driver more than syncs do.
 */
enum wait_reason fence_cost_take_reason(bool overlapping);

/* Whether the next frees will get a reason from that too. Under the lock. */
bool fence_cost_is_lasting(void);
