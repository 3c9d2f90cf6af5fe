/* Follows a run: how much is live, reserved and cached, in which slabs, and the open scopes. */
#pragma once

#include "base/ranges.h"
#include "trace/trace.h"

struct level {
    uint64_t live, reserved, cached;
};

struct slab_use {
    struct range range; /* first, so that a range is its slab */
    uint64_t blocks, used;
    uint64_t missing; /* what a compaction has taken out of it */
    int16_t device;
    enum kind kind;
};

static inline uint64_t slab_use_size(const struct slab_use *slab)
{
    return slab->range.size - slab->missing;
}

struct device_tally {
    struct level level;
    uint64_t capacity; /* zero if unknown */
    uint64_t padding;  /* that rounds the live blocks in slabs up to whole pages */
};

struct open_scope {
    char *name;      /* any bytes */
    uint64_t number; /* from 1, in the order of their beginning */
};

/* All zero is the start of a run. */
struct tally {
    struct level level;
    uint64_t blocks;
    struct range *slabs;
    LIST(struct device_tally) devices; /* the host's first */
    LIST(struct open_scope) scopes;
    uint64_t scopes_begun;
    uint64_t scope; /* the number of the one that last began or ended */
    json_t *path;   /* made when tally_scopes() is called */
};

/* Whether the event is one that moves the level. */
bool tally_take(struct tally *tally, const struct event *event);

/* -1 is the host. Good until the next call. */
struct device_tally *tally_device(struct tally *tally, int device);

/* The printable names of the innermost few, outermost first. A new reference, or null for none. */
json_t *tally_scopes(struct tally *tally);

void tally_clear(struct tally *tally);

/* Whether it counts among the allocations. */
static inline bool event_is_new_block(const struct event *event)
{
    return event->type == EVENT_ALLOC && !event->block.returns && event->block.kind != KIND_ADOPTED;
}

/* Unsigned sums wrap, so a level may also be a difference of two. */
static inline void level_add(struct level *level, struct level change)
{
    level->live += change.live;
    level->reserved += change.reserved;
    level->cached += change.cached;
}

static inline struct level level_negated(struct level level)
{
    return (struct level){-level.live, -level.reserved, -level.cached};
}
