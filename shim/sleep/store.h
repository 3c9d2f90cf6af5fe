/*
 * The host memory that holds a sleeping process's device memory. It is pinned part by part, beside
 * the copies, and stays so until after the wake. Call with the registry open, except where noted.
 */
#pragma once

#include "movable/transfer.h"

/* During a hold. False if the host, or the process's cgroup, cannot spare that much. */
bool store_prepare(uint64_t size);

/* These queue a copy of all the memory, to or from its `saved_at`. */
transfer_copy store_save, store_load;

/*
 * With the registry closed: gives back what no sleeping memory needs, for as long as the GPU is
 * idle and no other thread wants in.
 */
void store_shed(void);
