/*
 * Whether slabs may be compacted, and so whether large ones may be split. Call without the state's
 * lock, except where the name says otherwise.
 */
#pragma once

#include "state/context.h"

/* Something outside may learn of a slab's memory, so no more large slabs are split. */
void permission_stop_splitting(const char *cause);

/* Something may use them unseen, so none moves any more either. */
void permission_forbid(const char *cause);

/* Whether libraries have been loaded since the last review. It needs no lock. */
extern _Atomic uint64_t permission_loads_reviewed;
static inline bool permission_needs_review(void)
{
    return coverage.loads != permission_loads_reviewed;
}

/* Stops the splitting if code has come that could use a slab unseen. False if none may move. */
bool permission_review(void);

/* Says, once, that calls can go round the hooks. */
void permission_warn_if_blind(bool has_split_blocks);

/* What the last review said, given a rehearsal that passed and no sleep. It needs no lock. */
bool permission_may_move(void);

/* Whether the rehearsal is still to be made; and whether it has not even been postponed. */
bool permission_needs_rehearsal(void);
bool permission_is_undecided(void);

/* The first during a hold. After the second, no large slab is split until the first. */
void permission_rehearse(struct context *context);
void permission_postpone(void);
