/*
 * When slabs are compacted, and when one is made an allocation again. Call without the state's
 * lock, except where noted, and with no block half allocated or half freed.
 */
#pragma once

#include "state/context.h"

/* With the lock: the bytes that compaction could give back on a device, or on all for null. */
uint64_t compaction_holes(const struct device *device);

/*
 * Takes out at least `goal` bytes of those, if it can, and returns how many. The first waits
 * patiently for the GPU, and sets `is_stuck` if that was in vain. The others do not wait.
 */
uint64_t compaction_run(const struct device *device, uint64_t goal, bool *is_stuck);
uint64_t compaction_run_if_idle(const struct device *device, uint64_t goal);
uint64_t compaction_run_during_hold(const struct device *device, uint64_t goal);

/*
 * Something outside the process is about to learn of the memory at this address. If that is in a
 * slab, the slab is made one allocation, and never moves again. If this fails, it says why, and the
 * driver will refuse `call`.
 */
void compaction_fix(CUdeviceptr address, const struct call *call);
