/* Parked blocks: a queue for each stream or context, of which only the head is ever asked about. */
#pragma once

#include "pool/slabs.h"

/* Takes a block back for reuse once `event` has completed. One key's events complete in order. */
void queues_park(struct pool *pool, struct block *block, uint64_t key, void *event);

/* Unparks the blocks whose events have completed, or, with `wait`, all of them. */
void queues_collect_unlocking(struct pool *pool, bool wait);

/* The same for one queue, taking them in turn. There must be one. */
void queues_collect_next_unlocking(struct pool *pool);

void queues_abandon(struct pool *pool);

/* It looks at every block. */
uint64_t queues_bytes(struct pool *pool);
