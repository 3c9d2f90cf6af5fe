/* The blocks that are live at a point of a trace, by address. All zero is an empty set. */
#pragma once

#include "trace/event.h"

struct live {
    struct live_entry *entries; /* by slot */
    uint32_t *buckets;
    uint32_t slots_used, free_slot; /* a link is a slot plus one */
    unsigned bits;
    uint64_t factor;
};

/* Handles, addresses and adopted addresses are told apart by the kind. Good until a change. */
const struct allocation *live_find(const struct live *live, enum kind kind, uint64_t address);

/* Gives the block its slot. None may be live at its address. */
void live_add(struct live *live, struct allocation *block);

/* Moves the block to `removed`; false if there is none. */
bool live_remove(struct live *live, enum kind kind, uint64_t address, struct allocation *removed);

void live_clear(struct live *live);
