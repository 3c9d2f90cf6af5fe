/* The back end of a replay's pools: its devices and contexts. */
#pragma once

#include "replay/work.h"

/* What is left on the device, which may be NO_DEVICE. */
uint64_t machine_room(const struct machine *machine, int device);

/* False if there is no room. */
bool machine_reserve(struct machine *machine, int device, uint64_t size);
void machine_unreserve(struct machine *machine, int device, uint64_t size);

/* The pool for this block, made on first use. Null if there are too many contexts. */
struct pool *machine_pool(struct machine *machine, const struct allocation *block);

/* Null if it has no pool. */
struct model_context *machine_find_context(struct machine *machine, uint64_t number);

/* Its slabs vanish, with any blocks in them. */
/* By its ordinal plus one. Null if the trace has named no such device. */
struct budget *machine_device(struct machine *machine, uint64_t number);

/* Makes an empty slab of an array or a mapped range that was freed, if the cache has room. */
bool machine_adopt(struct pool *pool, uint64_t size, uint64_t shape);

void machine_end_context(struct model_context *context);
