#include "pool/policy.h"

#include <stdlib.h>

enum { MOST_ROUNDS = 64 }; /* other threads can refill the cache for ever */

/* What a free may spend on releases, beyond what the release of its own block would take. */
#define FREEING_TIME MILLISECOND

struct pool *policy_create_pool(struct pools *pools, enum backing_id id)
{
    ASSERT(!pools->of[id]);
    const struct options *options = pools->budgets->options;
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    pool->backing = &backings[id];
    pool->budget = backings[id].on_device ? pools->device : &pools->budgets->pinned;
    pool->abilities = pools->abilities;
    pool->backend = pools->backend;
    pool->owner = pools->owner;
    pool->decay = options->decay;
    pool->split = options->split && (pools->abilities->splits || !backings[id].has_ipc);
    pool->compacts = pool->split && options->compact && backings[id].can_be_compacted;
    pool_init(pool);
    return pools->of[id] = pool;
}

void policy_abandon(struct pools *pools)
{
    for (int id = 0; id < BACKINGS; id++) {
        if (pools->of[id])
            pool_abandon(pools->of[id]);
        free(pools->of[id]);
    }
}

void policy_collect_unlocking(struct pools *pools, bool wait)
{
    for (int id = 0; id < BACKINGS; id++)
        if (pools->of[id])
            pool_collect_unlocking(pools->of[id], wait);
}

bool policy_is_overdue(const struct pools *pools)
{
    for (int id = 0; id < BACKINGS; id++)
        if (pools->of[id] && slabs_are_overdue(pools->of[id]))
            return !pools->is_lost;
    return false;
}

static bool is_meant(const struct backing *backing, enum trim which)
{
    if (which == TRIM_EVERYTHING)
        return true;
    return backing->on_device && (which == TRIM_DEVICE || backing->release != RELEASE_WAITS);
}

uint64_t policy_trim_unlocking(struct pools *pools, enum trim which)
{
    uint64_t released = 0;
    for (int id = 0; id < BACKINGS; id++)
        if (pools->of[id] && is_meant(&backings[id], which))
            released +=
                slabs_release_unlocking(pools->of[id], (struct slab_choice){.which = SLABS_ALL});
    return released;
}

static uint64_t release_if_idle_unlocking(struct pool *pool, struct slab_choice choice)
{
    if (!pool->backend->begin_idle_unlocking(pool->owner))
        return 0;
    uint64_t released = slabs_release_unlocking(pool, choice);
    pool->backend->end_idle_unlocking(pool->owner);
    return released;
}

/* Where slabs go back freely, the sweeps see to those that have decayed. */
SLOW_PATH static bool release_in_free_unlocking(struct pool *pool, uint64_t size, bool needs_idle)
{
    struct slab_choice choice = {slabs_release_freely(pool) ? SLABS_OVER_CAP : SLABS_OVERDUE,
                                 .time = FREEING_TIME + slabs_release_time(pool, size)};
    if (!(pool->wants_release = slabs_are_overdue(pool)))
        return false;
    return needs_idle ? release_if_idle_unlocking(pool, choice)
                      : slabs_release_unlocking(pool, choice);
}

/* A real free would have waited for all work so far, so releasing slabs now blocks no longer. */
bool policy_begin_free_unlocking(struct pool *pool, uint64_t size, bool capturing)
{
    return pool->wants_release && !capturing && !slabs_release_freely(pool) &&
           release_in_free_unlocking(pool, size, false);
}

/* What a busy process may be unable to release leaves half of the cache to what it can. */
bool policy_may_keep(const struct pool *pool, uint64_t size)
{
    const struct budget *budget = pool->budget;
    uint64_t most_kept = pool->backing->most_kept;
    uint64_t cap = slabs_release_freely(pool) ? budget->max_cached : budget->max_cached / 2;
    return pool->decay && budget->cached + budget->parked + size <= cap &&
           (!most_kept || pool->reserved + size <= most_kept);
}

uint64_t policy_being_cleared(const struct pools *pools)
{
    uint64_t bytes = 0;
    for (int id = 0; id < BACKINGS; id++)
        if (pools->of[id] && backings[id].kind == KIND_MANAGED)
            bytes += queues_bytes(pools->of[id]);
    return bytes;
}

bool policy_defers_free(const struct pools *pools, const struct pool *pool)
{
    return pools->budgets->options->free_mode == FREE_DEFER &&
           pool->budget->parked <= pool->budget->max_cached;
}

bool policy_end_free_unlocking(struct pool *pool, uint64_t size, bool capturing, bool has_waited)
{
    if (has_waited && pool->budget->parked)
        pool_collect_unlocking(pool, false);

    /* During our wait, unlike the driver's, other threads could start work that never ends. */
    return pool->wants_release && !capturing &&
           release_in_free_unlocking(pool, size, has_waited && !slabs_release_freely(pool));
}

uint64_t policy_sweep_interval(uint64_t decay)
{
    if (decay == VALUE_UNLIMITED)
        return 250 * MILLISECOND;
    return larger(decay / DECAY_TICKS, 2 * MILLISECOND);
}

/* A short one, so that a thread that wakes up meanwhile waits for little more than one slab. */
static bool release_a_spell_unlocking(struct pool *pool)
{
    enum { SPELL = 8 << 20 };
    bool is_quiet = pool->backend->is_quiet(pool->owner);
    struct slab_choice choice = {SLABS_OVERDUE, .bytes = SPELL};
    if (!is_quiet && pool->backing->on_device && pool->backing->release == RELEASE_WAITS)
        choice.time = FREEING_TIME; /* a neighbour may need these, so any idle moment is used */
    else if (!is_quiet)
        choice.which = SLABS_OVER_CAP;
    return (choice.which == SLABS_OVERDUE ? slabs_are_overdue(pool) : slabs_are_over_cap(pool)) &&
           release_if_idle_unlocking(pool, choice);
}

static void sweep_pool_unlocking(struct pool *pool)
{
    if (slabs_release_freely(pool))
        slabs_release_unlocking(pool, (struct slab_choice){.which = SLABS_OVERDUE});
    else
        while (release_a_spell_unlocking(pool))
            continue;
    pool->wants_release = slabs_are_overdue(pool);
}

bool policy_sweep_unlocking(struct pools *pools)
{
    policy_collect_unlocking(pools, false);
    if (!policy_is_overdue(pools))
        return false;
    for (int id = 0; id < BACKINGS; id++)
        if (pools->of[id])
            sweep_pool_unlocking(pools->of[id]);
    return true;
}

static void squeeze_pool_unlocking(struct pool *pool, enum squeeze squeeze)
{
    const struct slab_choice all = {.which = SLABS_ALL};
    pool_collect_unlocking(pool, false);
    if (squeeze == SQUEEZE_BY_FORCE || slabs_release_freely(pool))
        slabs_release_unlocking(pool, all);
    else if (slabs_are_overdue(pool))
        release_if_idle_unlocking(pool, all);
}

void policy_squeeze_unlocking(struct pools *pools, enum squeeze squeeze)
{
    for (int id = 0; squeeze != SQUEEZE_NOT && id < BACKINGS; id++)
        if (pools->of[id] && backings[id].on_device)
            squeeze_pool_unlocking(pools->of[id], squeeze);
}

bool policy_could_fit(const struct shortage *shortage, uint64_t room, uint64_t not_live)
{
    return shortage->size <= room || shortage->size - room <= not_live;
}

bool policy_begin_round(struct shortage *shortage)
{
    shortage->has_gained = false;
    return ++shortage->round <= MOST_ROUNDS;
}

static enum trim trim_for(const struct shortage *shortage)
{
    if (!shortage->device || shortage->device->integrated)
        return TRIM_EVERYTHING;
    return shortage->round > 1 ? TRIM_DEVICE : TRIM_DEVICE_QUICKLY;
}

/* Work is waited for only after the slabs that go back without that have proved too few. */
bool policy_reclaim_unlocking(struct pools *pools, struct shortage *shortage)
{
    const struct budget *device = shortage->device;
    if (device && device != pools->device)
        return false;
    uint64_t parked = budgets_sum(pools->budgets).parked;
    policy_collect_unlocking(pools, shortage->round > 1);
    if (policy_trim_unlocking(pools, trim_for(shortage)) ||
        budgets_sum(pools->budgets).parked != parked)
        shortage->has_gained = true;
    return true;
}

/* A call that fails can take 9 ms, so none is repeated without a reason. */
bool policy_end_round(const struct shortage *shortage, bool others_were_active)
{
    return shortage->round == 1 || shortage->has_gained || others_were_active;
}

uint64_t policy_compaction_goal(const struct shortage *shortage, uint64_t room, uint64_t holes)
{
    uint64_t lacking = shortage->size - smaller(shortage->size, room);
    if (!holes || lacking > holes)
        return 0;
    return larger(larger(lacking, POOL_PAGE), shortage->compacted);
}
