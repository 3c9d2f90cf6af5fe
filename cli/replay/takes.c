#include "replay/takes.h"

#include "replay/work.h"

static struct early_search search_now(const struct event *event, struct model_store *store)
{
    const struct allocation *request = &event->block;
    uint64_t size = request->size + store->machine->options->guard;
    return (struct early_search){event->thread, size, store,
                                 request->ordered && request->variety == STORE_DEVICE
                                     ? work_reuse_for(store, request->stream, size)
                                     : pool_reuse(&store->pool, size)};
}

static struct early_search *find(struct takes *takes, uint64_t thread)
{
    for (struct early_search *search = takes->searches; search < takes->searches + takes->count;
         search++)
        if (search->thread == thread)
            return search;
    return NULL;
}

static struct early_search take_out(struct takes *takes, struct early_search *place)
{
    struct early_search search = *place;
    *place = takes->searches[--takes->count];
    return search;
}

static void put_back(struct early_search search)
{
    if (search.block)
        pool_give(&search.store->pool, search.block);
}

void takes_forget(struct takes *takes, uint64_t thread)
{
    struct early_search *place = find(takes, thread);
    if (place)
        put_back(take_out(takes, place));
}

void takes_forget_in(struct takes *takes, const struct model_context *context)
{
    for (unsigned i = takes->count; i--;)
        if (takes->searches[i].store->context == context)
            put_back(take_out(takes, &takes->searches[i]));
}

void takes_search(struct takes *takes, const struct event *event, struct model_store *store)
{
    takes_forget(takes, event->thread);
    if (takes->count < MOST_SEARCHES)
        takes->searches[takes->count++] = search_now(event, store);
}

struct block *takes_block(struct takes *takes, const struct event *event, struct model_store *store)
{
    struct early_search *earlier = find(takes, event->thread);
    bool is_ours = earlier && earlier->store == store &&
                   earlier->size == event->block.size + store->machine->options->guard;
    if (earlier && !is_ours)
        put_back(take_out(takes, earlier));
    struct early_search search = is_ours ? take_out(takes, earlier) : search_now(event, store);
    store->machine->counters.pool_hits += search.block && !event->block.returns;
    return search.block ? search.block : pool_grow(&store->pool, search.size);
}
