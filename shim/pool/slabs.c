#include "pool/slabs.h"

#include "base/hash.h"

#include <stdlib.h>

enum { CANDIDATES = 64, SLABS_PASSED_OVER = 1024 }; /* the most that the searches look at */

#define NEAR_CLASSES 0x1FULL /* its own, and two on each side */

static struct slab *empty_slab_at(const struct link *link)
{
    return OWNER_OF(link, struct slab, in_empty);
}

static struct link *shelf_for(struct pool *pool, uint64_t size)
{
    return &pool->shelves[hash_bits(size, 32) % POOL_SHELVES];
}

static void withdraw(struct block *block)
{
    if (block->slab->heap) {
        heap_withdraw(block->slab->heap, block);
    } else {
        list_remove(&block->link);
        block->free_in = HEAP_NONE;
    }
}

struct block *slabs_find_whole(struct link *list, uint64_t size)
{
    struct link *link = list->next;
    for (int seen = 0; link != list && seen < CANDIDATES; link = link->next, seen++) {
        struct block *block = OWNER_OF(link, struct block, link);
        if (block->size == size && !block->slab->missing)
            return block;
    }
    return NULL;
}

struct block *slabs_find_empty(struct pool *pool, uint64_t size)
{
    return slabs_find_whole(shelf_for(pool, size), size);
}

struct slab *slabs_find_suiting(struct pool *pool, uint64_t size, slab_filter *suits,
                                uint64_t argument)
{
    struct link *shelf = shelf_for(pool, size), *link = shelf->next;
    for (int seen = 0; link != shelf && seen < CANDIDATES; link = link->next, seen++) {
        struct slab *slab = OWNER_OF(link, struct block, link)->slab;
        if (slab->size == size && suits(slab, argument))
            return slab;
    }
    return NULL;
}

static void uncache(struct pool *pool, struct slab *slab)
{
    ASSERT(!list_is_empty(&slab->in_empty) && pool->budget->cached >= slab->size);
    list_remove(&slab->in_empty);
    pool->budget->cached -= slab->size;
}

void slabs_take(struct pool *pool, struct block *block, uint64_t size)
{
    ASSERT(size > 0 && block->free_in == HEAP_COMMON);
    if (block_fills_slab(block))
        uncache(pool, block->slab);
    if (block->slab->heap)
        heap_carve(block->slab->heap, block, size);
    else
        withdraw(block);
}

static void unmix(struct pool *pool, struct slab *slab)
{
    if (slab->is_mixed)
        pool->mixed -= slab->size;
    slab->is_mixed = false;
}

static void cache(struct pool *pool, struct slab *slab)
{
    struct budget *budget = pool->budget;
    unmix(pool, slab);
    slab->empty_since = pool->backend->now(pool->owner);
    budget->cached += slab->size;
    if (slab->size > budget->max_cached) /* it cannot stay, so it evicts no other */
        list_prepend(&pool->empty_slabs, &slab->in_empty);
    else
        list_append(&pool->empty_slabs, &slab->in_empty);
    if (budget->cached > budget->max_cached || !pool->decay)
        pool->wants_release = true;
}

/* Mapped memory lacks some of what the program has asked for, so it never serves a new block. */
SLOW_PATH static void spend(struct pool *pool, struct block *block)
{
    list_append(&pool->spent, &block->link);
    pool->budget->cached += block->size;
    pool->wants_release = true;
}

void slabs_give(struct pool *pool, struct block *block)
{
    ASSERT(block->free_in == HEAP_NONE);
    struct slab *slab = block->slab;
    if (block->size > POOL_SMALL_BLOCK)
        pool->freed_classes |= NEAR_CLASSES << slabs_class_of(block->size) >> 2;
    if (slab->heap) {
        if (block_fills_slab(heap_give(slab->heap, block)))
            cache(pool, slab);
    } else if (slab->missing) {
        spend(pool, block);
    } else {
        block->free_in = HEAP_COMMON;
        list_prepend(shelf_for(pool, block->size), &block->link);
        cache(pool, slab);
    }
}

static void enlist(struct pool *pool, struct slab *slab, struct block *block)
{
    slab_fill(slab, block);
    slab->number = ++pool->slabs_made;
    list_init(&slab->in_empty);
    list_append(&pool->slabs, &slab->in_pool);
    pool->reserved += slab->size;
    pool->peak_reserved = larger(pool->peak_reserved, pool->reserved);
}

struct block *slabs_add_unlocking(struct pool *pool, struct heap *heap, uint64_t slab_size,
                                  uint64_t size)
{
    ASSERT(size > 0 && size <= slab_size);
    struct slab *slab = malloc(sizeof *slab);
    struct block *block = malloc(sizeof *block);
    if (slab)
        *slab = (struct slab){.size = slab_size, .heap = heap};
    if (!slab || !block || !pool->backend->get_slab_unlocking(pool, slab)) {
        free(slab);
        free(block);
        return NULL;
    }
    pool->found_no_room = false;
    enlist(pool, slab, block);
    if (heap)
        heap_shrink(heap, block, size);
    return block;
}

struct slab *slabs_adopt(struct pool *pool, const struct slab *like)
{
    struct slab *slab = malloc(sizeof *slab);
    struct block *block = malloc(sizeof *block);
    if (!slab || !block) {
        free(slab);
        free(block);
        return NULL;
    }
    *slab = *like;
    enlist(pool, slab, block);
    slabs_give(pool, block);
    return slab;
}

static void destroy(struct pool *pool, struct slab *slab)
{
    unmix(pool, slab);
    list_remove(&slab->in_pool);
    pool->reserved -= slab->size - slab->missing;
    for (struct block *block = slab_lowest(slab), *above; block != &slab->rim; block = above) {
        above = block->above;
        free(block);
    }
    free(slab);
}

void slabs_drop(struct pool *pool, struct slab *slab)
{
    ASSERT(!slab->heap);
    if (!list_is_empty(&slab->in_empty))
        slabs_take(pool, slab_lowest(slab), slab->size);
    pool->backend->slab_vanished(pool, slab);
    destroy(pool, slab);
}

static bool release_slab_unlocking(struct pool *pool, struct slab *slab)
{
    pool->budget->in_transit++;
    bool released = pool->backend->release_slab_unlocking(pool, slab);
    pool->budget->in_transit--;
    if (released) {
        destroy(pool, slab);
        pool->found_no_room = false;
    }
    return released;
}

static bool release_empty_unlocking(struct pool *pool, struct slab *slab)
{
    uint64_t empty_since = slab->empty_since;
    uncache(pool, slab);
    withdraw(slab_lowest(slab));
    if (release_slab_unlocking(pool, slab))
        return true;
    slabs_give(pool, slab_lowest(slab));
    slab->empty_since = empty_since;
    list_remove(&slab->in_empty);
    list_prepend(&pool->empty_slabs, &slab->in_empty);
    return false;
}

static void unspend(struct pool *pool, struct block *block)
{
    list_remove(&block->link);
    pool->budget->cached -= block->size;
}

static bool release_spent_unlocking(struct pool *pool, struct block *block)
{
    struct slab *slab = block->slab;
    unspend(pool, block);
    pool->budget->in_transit++;
    bool released = pool->backend->release_block_unlocking(pool, block);
    pool->budget->in_transit--;
    if (!released) {
        spend(pool, block);
        return false;
    }
    block->free_in = HEAP_HOLE;
    pool->reserved -= block->size;
    slab->missing += block->size;
    if (slab->missing ==
        slab->size) /* if this fails, only addresses stay, until the context ends */
        release_slab_unlocking(pool, slab);
    return true;
}

bool slabs_have_split_blocks(const struct pool *pool)
{
    for (struct link *link = pool->slabs.next; link != &pool->slabs; link = link->next) {
        const struct slab *slab = OWNER_OF(link, struct slab, in_pool);
        if (list_is_empty(&slab->in_empty) && !block_fills_slab(slab_lowest(slab)))
            return true;
    }
    return false;
}

static bool has_decayed(const struct pool *pool, const struct slab *slab)
{
    return pool->backend->now(pool->owner) - slab->empty_since >= pool->decay;
}

SLOW_PATH bool slabs_are_over_cap(const struct pool *pool)
{
    return !list_is_empty(&pool->empty_slabs) &&
           (pool->budget->cached > pool->budget->max_cached || !pool->decay);
}

SLOW_PATH bool slabs_are_overdue(const struct pool *pool)
{
    if (!list_is_empty(&pool->spent) || slabs_are_over_cap(pool))
        return true;
    return !list_is_empty(&pool->empty_slabs) &&
           has_decayed(pool, empty_slab_at(pool->empty_slabs.next));
}

uint64_t slabs_release_time(const struct pool *pool, uint64_t size)
{
    return pool->backing->release_time + (size >> 20) * pool->backing->release_time_a_mib;
}

static struct slab *first_chosen(struct pool *pool, struct slab_choice choice, uint64_t time_left)
{
    struct link *head = &pool->empty_slabs, *link = head->next;
    bool is_over_cap = slabs_are_over_cap(pool);
    if (choice.which == SLABS_OVER_CAP && !is_over_cap)
        return NULL;
    for (int seen = 0; link != head && seen < SLABS_PASSED_OVER; link = link->next, seen++) {
        struct slab *slab = empty_slab_at(link);
        if (choice.which == SLABS_OVERDUE && !is_over_cap && !has_decayed(pool, slab))
            return NULL;
        if (slabs_release_time(pool, slab->size) <= time_left &&
            (choice.which != SLABS_LARGE || slab->heap != &pool->heaps[SMALL]))
            return slab;
    }
    return NULL;
}

/* Returns the bytes of one spent block or one slab. */
static uint64_t release_next_unlocking(struct pool *pool, struct slab_choice choice,
                                       uint64_t time_left)
{
    if (!list_is_empty(&pool->spent)) {
        struct block *block = OWNER_OF(pool->spent.next, struct block, link);
        uint64_t size = block->size;
        if (slabs_release_time(pool, size) <= time_left)
            return release_spent_unlocking(pool, block) ? size : 0;
    }
    struct slab *slab = first_chosen(pool, choice, time_left);
    uint64_t size = slab ? slab->size : 0; /* NOLINT(*.Malloc): a released slab has left the list */
    return slab && release_empty_unlocking(pool, slab) ? size : 0;
}

SLOW_PATH uint64_t slabs_release_unlocking(struct pool *pool, struct slab_choice choice)
{
    /* Other threads may empty slabs as fast as these go; what is cached now bounds the work. */
    uint64_t at_most = smaller(pool->budget->cached, choice.bytes ? choice.bytes : UINT64_MAX);
    uint64_t released = 0, time_left = choice.time ? choice.time : UINT64_MAX;
    for (uint64_t size;
         released < at_most && (size = release_next_unlocking(pool, choice, time_left));) {
        released += size;
        time_left -= slabs_release_time(pool, size);
    }
    return released;
}

void slabs_abandon(struct pool *pool)
{
    while (!list_is_empty(&pool->spent))
        unspend(pool, OWNER_OF(pool->spent.next, struct block, link));
    while (!list_is_empty(&pool->slabs)) {
        struct slab *slab = OWNER_OF(list_pop(&pool->slabs), struct slab, in_pool);
        if (!list_is_empty(&slab->in_empty))
            uncache(pool, slab);
        pool->backend->slab_vanished(pool, slab);
        destroy(pool, slab);
    }
}
