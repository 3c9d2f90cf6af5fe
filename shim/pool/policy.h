/*
 * When a context's empty slabs go back: in a free, in a sweep of the decay thread, and when memory
 * has run out. The library and `cupool replay` both run this. See slabs.h for the lock.
 *
 * Device slabs and mapped ranges go back *freely*: behind a pending fence at most, and holding up
 * no other thread. The release of any other slab waits for all work, and meanwhile holds up every
 * launch. So that is done only where the program's own free would have done as much, while the
 * context is idle, or when memory has run out.
 */
#pragma once

#include "base/clock.h"
#include "pool/holes.h"
#include "pool/pool.h"

/* A context's pools. Set the first members, and zero the rest. */
struct pools {
    const struct pool_backend *backend;
    void *owner;
    const struct abilities *abilities;
    struct budgets *budgets;
    struct budget *device;

    struct pool *of[BACKINGS]; /* made on first use */
    bool is_lost;              /* a slab vanished unseen, so none is reused or released any more */
};

/* Null if host memory has run out. */
struct pool *policy_create_pool(struct pools *pools, enum backing_id id);

/* The memory is gone with its context. */
void policy_abandon(struct pools *pools);

/* Unparks the blocks whose work is done; with `wait`, all of them. */
void policy_collect_unlocking(struct pools *pools, bool wait);

bool policy_is_overdue(const struct pools *pools);

/* The first leaves out the backings whose release always waits. */
enum trim { TRIM_DEVICE_QUICKLY, TRIM_DEVICE, TRIM_EVERYTHING };

/* Releases empty slabs, even if that waits for the context's work. Returns their bytes. */
uint64_t policy_trim_unlocking(struct pools *pools, enum trim which);

/*
 * A free of `size` bytes that names no stream calls these, in this order. The first and the last
 * return whether they have released slabs, and so have waited. No slab goes during a capture.
 */
bool policy_begin_free_unlocking(struct pool *pool, uint64_t size, bool capturing);
bool policy_defers_free(const struct pools *pools, const struct pool *pool);
bool policy_end_free_unlocking(struct pool *pool, uint64_t size, bool capturing, bool has_waited);

/* For the kinds whose free can as well go to the driver: whether the cache has room for this one.
 */
bool policy_may_keep(const struct pool *pool, uint64_t size);

/* The bytes of the freed managed blocks that are still parked. */
uint64_t policy_being_cleared(const struct pools *pools);

/* About the step of a coarse clock. A traced run and its replay both round their time to it. */
#define POLICY_CLOCK_STEP (4 * MILLISECOND)

enum { DECAY_TICKS = 8 }; /* sweeps in one decay time */

/* The time between sweeps. */
uint64_t policy_sweep_interval(uint64_t decay);

/* Releases what is overdue, if that stalls nobody. False if it found nothing to decide. */
bool policy_sweep_unlocking(struct pools *pools);

/* Managed memory needs the device's room: its cache goes if that stalls nobody, or else by force.
 */
enum squeeze { SQUEEZE_NOT, SQUEEZE_GENTLY, SQUEEZE_BY_FORCE };
void policy_squeeze_unlocking(struct pools *pools, enum squeeze squeeze);

/* A request that has run out of memory, and how far the remedies have got. */
struct shortage {
    uint64_t size;               /* zero if not known */
    const struct budget *device; /* set only if no other memory could help */
    unsigned round;
    bool has_gained;    /* in this round */
    uint64_t compacted; /* the bytes gained that way so far */
};

/* The remedies may wait for the GPU, which a request that fails anyway has no reason to do. */
bool policy_could_fit(const struct shortage *shortage, uint64_t room, uint64_t not_live);

/* A round is: begin, reclaim from each context, end. False from either means that none helps. */
bool policy_begin_round(struct shortage *shortage);
bool policy_reclaim_unlocking(struct pools *pools,
                              struct shortage *shortage); /* if it could help */
bool policy_end_round(const struct shortage *shortage, bool others_were_active);

/* Then: how many bytes of `holes` to take out before the next try. Zero if they would not do. */
uint64_t policy_compaction_goal(const struct shortage *shortage, uint64_t room, uint64_t holes);
