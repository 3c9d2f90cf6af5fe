/* Slabs: where a request is served from, how the pool grows, and which empty slabs go. */
#include "pool/internal.h"

#include "pool/hash.h"

#include <stdlib.h>

enum {
    SMALL_GRANULE_BITS = 9,
    LARGE_GRANULE_BITS = 16,
    SHELF_CANDIDATES = 64,
    GIANT_SLACK = 4,  /* a slab too large to split may exceed its request by a quarter */
    GROWTH_SHARE = 4, /* slabs that stay for good must be few and large, or they fragment */
};

/*
 * One long-lived block keeps its whole slab from going back. So a request starts on no empty slab
 * that is vastly larger than itself.
 */
static uint64_t largest_slab_for(uint64_t size)
{
    enum { TIMES_THE_REQUEST = 64, ALWAYS_ALLOWED = 256 << 20 };
    return larger(smaller(size, POOL_MAX_SPLIT_SLAB) * TIMES_THE_REQUEST, ALWAYS_ALLOWED);
}

bool pool_may_start_on(const struct block *block, uint64_t size)
{
    return !block_fills_slab(block) || block->size <= largest_slab_for(size);
}

static struct slab *cached_slab(const struct link *link)
{
    return OWNER_OF(link, struct slab, in_cache);
}

/* While splitting is on, only the few giant slabs are shelved, and they share a shelf. */
static struct link *shelf_for(struct pool *pool, uint64_t size)
{
    uint64_t mixed = hash_bits(size, 32);
    return &pool->shelves[pool->settings.split ? 0 : mixed % POOL_SHELVES];
}

static void hold(struct block *block)
{
    if (block->slab->heap) {
        heap_withdraw(block->slab->heap, block);
    } else {
        list_remove(&block->link);
        block->free_in = HEAP_NONE;
    }
}

struct block *pool_find_whole(const struct pool *pool, struct link *list, uint64_t size)
{
    uint64_t slack = pool->settings.split ? size / GIANT_SLACK : 0;
    struct link *link = list->next;
    for (int seen = 0; link != list && seen < SHELF_CANDIDATES; link = link->next, seen++) {
        struct block *block = OWNER_OF(link, struct block, link);
        if (block->size >= size && block->size - size <= slack)
            return block;
    }
    return NULL;
}

static void uncache(struct pool *pool, struct slab *slab)
{
    list_remove(&slab->in_cache);
    pool->budget->cached -= slab->size;
}

static struct block *take(struct pool *pool, struct heap *heap, uint64_t size)
{
    struct block *block =
        heap ? heap_find(heap, size) : pool_find_whole(pool, shelf_for(pool, size), size);
    if (!block)
        return NULL;
    if (block_fills_slab(block)) {
        if (heap && !pool_may_start_on(block, size))
            return NULL;
        uncache(pool, block->slab);
    }
    if (heap)
        heap_carve(heap, block, size);
    else
        hold(block);
    return block;
}

struct block *pool_take(struct pool *pool, uint64_t size)
{
    return take(pool, pool_heap_for(pool, size), size);
}

SLOW_PATH void pool_collect(struct pool *pool, bool wait)
{
    lanes_collect(pool, wait);
    stashes_collect(pool, wait);
}

SLOW_PATH static struct block *take_after_miss(struct pool *pool, uint64_t size)
{
    pool_collect(pool, false);
    return pool_take(pool, size);
}

struct block *pool_reuse(struct pool *pool, uint64_t size)
{
    if (!list_is_empty(&pool->lanes))
        lanes_collect_next(pool);
    struct block *block = pool_take(pool, size);
    return block ? block : take_after_miss(pool, size);
}

void pool_give(struct pool *pool, struct block *block)
{
    struct slab *slab = block->slab;
    if (slab->heap) {
        block = heap_give(slab->heap, block);
    } else {
        block->free_in = HEAP_COMMON;
        list_prepend(shelf_for(pool, block->size), &block->link);
    }
    if (!block_fills_slab(block))
        return;

    slab->empty_since = pool->backend->now(pool->self);
    pool->budget->cached += slab->size;
    if (slab->size > pool->budget->max_cached) /* it cannot stay, so it evicts no other */
        list_prepend(&pool->cache, &slab->in_cache);
    else
        list_append(&pool->cache, &slab->in_cache);
}

static bool release(struct pool *pool, struct slab *slab)
{
    uint64_t empty_since = slab->empty_since;
    uncache(pool, slab);
    hold(slab_lowest(slab));

    pool->budget->in_transit++;
    bool released = pool->backend->release_slab(pool->self, slab);
    pool->budget->in_transit--;

    if (released) {
        list_remove(&slab->in_pool);
        pool->reserved -= slab->size;
        free(slab_lowest(slab));
        free(slab);
        return true;
    }
    pool_give(pool, slab_lowest(slab));
    slab->empty_since = empty_since;
    list_remove(&slab->in_cache);
    list_prepend(&pool->cache, &slab->in_cache);
    return false;
}

/* Which empty slabs to release. */
struct choice {
    enum { ALL, OVERDUE, TOO_SMALL } which;
    uint64_t size; /* the request that they are too small for */
};

static struct slab *first_of(struct pool *pool, struct choice choice)
{
    for (const struct link *link = pool->cache.next; link != &pool->cache; link = link->next) {
        struct slab *slab = cached_slab(link);
        if (choice.which == ALL)
            return slab;
        if (choice.which == OVERDUE)
            return pool_is_overdue(pool) ? slab : NULL;
        if (slab->heap == pool_heap_for(pool, choice.size) && slab->size < choice.size)
            return slab;
    }
    return NULL;
}

static uint64_t release_each(struct pool *pool, struct choice choice)
{
    /* Other threads may empty slabs as fast as these go; what is cached now bounds the work. */
    uint64_t released = 0, at_most = pool->budget->cached;
    for (struct slab *slab; released < at_most && (slab = first_of(pool, choice));) {
        uint64_t size = slab->size; /* NOLINT(*.Malloc): a released slab has left the cache */
        if (!release(pool, slab))
            break;
        released += size;
    }
    return released;
}

SLOW_PATH bool pool_is_overdue(const struct pool *pool)
{
    if (list_is_empty(&pool->cache))
        return false;
    uint64_t since = cached_slab(pool->cache.next)->empty_since;
    return pool->budget->cached > pool->budget->max_cached ||
           pool->backend->now(pool->self) - since >= pool->settings.decay;
}

SLOW_PATH uint64_t pool_trim(struct pool *pool, bool all)
{
    return release_each(pool, (struct choice){.which = all ? ALL : OVERDUE});
}

static bool is_stashing_a_slab_too_small(struct pool *pool, uint64_t size)
{
    if (list_is_empty(&pool->stashes))
        return false;
    for (const struct link *link = pool->slabs.next; link != &pool->slabs; link = link->next) {
        const struct slab *slab = OWNER_OF(link, struct slab, in_pool);
        const struct block *block = slab_lowest(slab);
        if (slab->heap == pool_heap_for(pool, size) && slab->size < size &&
            block->free_in > HEAP_COMMON && block_fills_slab(block))
            return true;
    }
    return false;
}

/*
 * Empty slabs that were too small for one request tend to stay too small. Replacing them by one as
 * large as all of them lets later blocks coalesce across what were their borders.
 */
static uint64_t trade_in(struct pool *pool, uint64_t size)
{
    struct choice choice = {TOO_SMALL, size};
    if (!first_of(pool, choice) && !is_stashing_a_slab_too_small(pool, size))
        return 0;
    uint64_t ticket = pool->last_ticket;
    if (!pool->backend->begin_quiet(pool->self))
        return 0;
    pool_settle(pool, ticket);
    uint64_t released = release_each(pool, choice);
    pool->backend->end_quiet(pool->self);
    return released;
}

static struct block *take_new_slab(struct pool *pool, struct heap *heap, uint64_t slab_size,
                                   uint64_t size)
{
    struct slab *slab = malloc(sizeof *slab);
    struct block *block = malloc(sizeof *block);
    if (slab)
        *slab = (struct slab){.size = slab_size, .heap = heap};
    if (!slab || !block || !pool->backend->get_slab(pool->self, slab)) {
        free(slab);
        free(block);
        return NULL;
    }
    slab_fill(slab, block);
    list_init(&slab->in_cache);
    list_append(&pool->slabs, &slab->in_pool);
    pool->reserved += slab_size;
    if (heap)
        heap_shrink(heap, block, size);
    return block;
}

static struct block *grow_large(struct pool *pool, uint64_t size)
{
    struct heap *heap = pool_heap_for(pool, size);
    uint64_t least = round_up(size, POOL_SLAB_STEP);
    uint64_t wanted =
        pool->settings.keeps_slabs ? pool->reserved / GROWTH_SHARE : trade_in(pool, size);
    wanted = larger(wanted, pool->settings.min_large_slab);
    wanted = smaller(wanted, smaller(largest_slab_for(size), POOL_MAX_SPLIT_SLAB));

    /* A slab beyond the cap would be released as soon as it is empty. */
    wanted = round_down(smaller(wanted, pool->budget->max_cached), POOL_SLAB_STEP);
    struct block *block = wanted > least ? take_new_slab(pool, heap, wanted, size) : NULL;
    return block ? block : take_new_slab(pool, heap, least, size);
}

SLOW_PATH struct block *pool_grow(struct pool *pool, uint64_t size)
{
    if (!pool->settings.split)
        return take_new_slab(pool, NULL, size, size);
    if (size > UINT64_MAX - POOL_SLAB_STEP)
        return NULL;
    if (size > POOL_SMALL_BLOCK)
        return grow_large(pool, size);
    struct block *block = take_new_slab(pool, &pool->heaps[SMALL], POOL_SLAB_STEP, size);
    return block ? block : take(pool, &pool->heaps[LARGE], size);
}

void pool_init(struct pool *pool, struct pool_settings settings, struct pool_budget *budget,
               const struct pool_backend *backend, void *self)
{
    pool->settings = settings;
    pool->budget = budget;
    pool->backend = backend;
    pool->self = self;
    heap_init(&pool->heaps[SMALL], SMALL_GRANULE_BITS, HEAP_COMMON);
    heap_init(&pool->heaps[LARGE], LARGE_GRANULE_BITS, HEAP_COMMON);
    for (int shelf = 0; shelf < POOL_SHELVES; shelf++)
        list_init(&pool->shelves[shelf]);
    pool->reserved = 0;
    list_init(&pool->slabs);
    list_init(&pool->cache);
    list_init(&pool->lanes);
    list_init(&pool->stashes);
}

void pool_abandon(struct pool *pool, void (*drop_tag)(void *tag), void (*drop_point)(void *point))
{
    lanes_abandon(pool, drop_point);
    stashes_abandon(pool, drop_point);
    for (struct link *link = pool->slabs.next; link != &pool->slabs;) {
        struct slab *slab = OWNER_OF(link, struct slab, in_pool);
        link = link->next;
        if (!list_is_empty(&slab->in_cache))
            uncache(pool, slab);
        for (struct block *block = slab_lowest(slab), *above; block != &slab->rim; block = above) {
            above = block->above;
            free(block);
        }
        drop_tag(slab->tag);
        free(slab);
    }
    heap_end(&pool->heaps[SMALL]);
    heap_end(&pool->heaps[LARGE]);
    pool_init(pool, pool->settings, pool->budget, pool->backend, pool->self);
}
