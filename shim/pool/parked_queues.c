#include "pool/parked_queues.h"

#include <stdlib.h>

static struct parked_queue *queue_at(struct link *link)
{
    return OWNER_OF(link, struct parked_queue, in_pool);
}

static struct block *oldest_in(struct parked_queue *queue)
{
    return OWNER_OF(queue->blocks.next, struct block, link);
}

static struct parked_queue *queue_for(struct pool *pool, uint64_t key)
{
    for (struct link *link = pool->queues.previous; link != &pool->queues; link = link->previous)
        if (queue_at(link)->key == key)
            return queue_at(link);

    /* Sharing a queue only delays reuse, since each block has an event of its own. */
    struct parked_queue *queue = malloc(sizeof *queue);
    if (!queue && !list_is_empty(&pool->queues))
        return queue_at(pool->queues.previous);
    if (!queue)
        queue = &pool->spare_queue;
    *queue = (struct parked_queue){.key = key};
    list_init(&queue->blocks);
    list_append(&pool->queues, &queue->in_pool);
    return queue;
}

static void close_queue(struct pool *pool, struct parked_queue *queue)
{
    list_remove(&queue->in_pool);
    if (queue != &pool->spare_queue)
        free(queue);
}

static void unpark(struct pool *pool, struct block *block)
{
    list_remove(&block->link);
    pool->budget->parked -= block->size;
}

/* Returns the queue after this one, which other threads may have changed meanwhile. */
static struct link *collect_queue_unlocking(struct pool *pool, struct parked_queue *queue,
                                            bool wait)
{
    if (queue->busy)
        return queue->in_pool.next;

    /* Blocks parked from now on are left, or a busy stream could keep us here for ever. */
    struct block *newest = OWNER_OF(queue->blocks.previous, struct block, link);
    queue->busy = true;
    pool->budget->in_transit++;
    for (bool more = true; more;) {
        struct block *block = oldest_in(queue);
        if (!pool->backend->has_completed_unlocking(block->event, wait))
            break;
        more = block != newest;
        unpark(pool, block);
        slabs_give(pool, block);
    }
    pool->budget->in_transit--;
    queue->busy = false;

    struct link *next = queue->in_pool.next;
    if (list_is_empty(&queue->blocks))
        close_queue(pool, queue);
    return next;
}

void queues_park(struct pool *pool, struct block *block, uint64_t key, void *event)
{
    ASSERT(event && block->free_in == HEAP_NONE);
    block->event = event;
    list_append(&queue_for(pool, key)->blocks, &block->link);
    pool->budget->parked += block->size;
}

SLOW_PATH void queues_collect_unlocking(struct pool *pool, bool wait)
{
    for (struct link *link = pool->queues.next; link != &pool->queues;)
        link = collect_queue_unlocking(pool, queue_at(link), wait);
}

SLOW_PATH void queues_collect_next_unlocking(struct pool *pool)
{
    ASSERT(!list_is_empty(&pool->queues));
    /* Moving a queue while another thread walks the list would make that thread skip some. */
    if (pool->budget->in_transit)
        return;
    struct link *link = pool->queues.next;
    list_remove(link);
    list_append(&pool->queues, link);
    collect_queue_unlocking(pool, queue_at(link), false);
}

uint64_t queues_bytes(struct pool *pool)
{
    uint64_t bytes = 0;
    for (struct link *link = pool->queues.next; link != &pool->queues; link = link->next) {
        const struct link *blocks = &queue_at(link)->blocks;
        for (struct link *at = blocks->next; at != blocks; at = at->next)
            bytes += OWNER_OF(at, struct block, link)->size;
    }
    return bytes;
}

void queues_abandon(struct pool *pool)
{
    for (struct link *link = pool->queues.next; link != &pool->queues;) {
        struct parked_queue *queue = queue_at(link);
        link = link->next;
        while (!list_is_empty(&queue->blocks)) {
            pool->backend->drop_event(oldest_in(queue)->event);
            unpark(pool, oldest_in(queue));
        }
        close_queue(pool, queue);
    }
}
