/*
 * Where a block goes: into which free block, or into a new slab of what size. The yardstick is the
 * bare driver, and docs/how-it-works.md has the rules. See slabs.h for the lock.
 */
#pragma once

#include "pool/slabs.h"

struct need {
    uint64_t size;
    bool is_for_pool; /* its caller has asked for a pool, so it may split any slab */
};

/* If not, the block has a slab of exactly its size. */
static inline bool placement_may_share(const struct pool *pool, struct need need)
{
    return pool->split && (!pool->abilities->is_watched || need.is_for_pool);
}

/* If so, its slab is one page, whose rest is for small blocks. */
static inline bool placement_shares_a_page(const struct pool *pool, uint64_t size)
{
    return size <= POOL_SMALL_BLOCK || (size < POOL_PAGE && pool->backing->kind == KIND_DEVICE);
}

/* The size of a slab that holds such a block alone. */
static inline uint64_t placement_whole_size(const struct pool *pool, uint64_t size)
{
    return pool->split ? round_up(size, POOL_PAGE) : size;
}

/* The free block that suits best among those of some heaps, the pool's or a stream's; or null. */
struct block *placement_find_in(struct pool *pool, struct heap *heaps, struct need need);

/* A block from the pool's own free ones, or null. */
struct block *placement_take(struct pool *pool, struct need need);

/* A block from a new slab. Null if the back end has none; no work was waited for. */
struct block *placement_grow_unlocking(struct pool *pool, struct need need);
