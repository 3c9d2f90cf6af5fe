#include "replay/work.h"

#include "observe/clock.h"

#define GUESSED_LAG MILLISECOND

/* It is remembered while a point or its stash needs it. */
struct model_stream {
    struct range by_handle;
    struct machine *machine;
    struct model_context *context;
    struct stash *stash;
    uint64_t done, last_free, last_free_time;
    unsigned references;
};

struct model_point {
    struct model_stream *stream;
    uint64_t frees, time;
};

/* A range cannot hold the last address. */
static uint64_t key_of(uint64_t handle)
{
    return smaller(handle, UINT64_MAX - 1);
}

static struct model_stream *find(const struct model_context *context, uint64_t handle)
{
    return (struct model_stream *)ranges_find(context->streams, key_of(handle), 1);
}

static struct model_stream *stream_for_free(const struct model_store *store, uint64_t handle)
{
    struct model_stream *stream = find(store->context, handle);
    if (!stream) {
        stream = allocate(sizeof *stream);
        stream->by_handle = (struct range){.base = key_of(handle), .size = 1};
        stream->machine = store->machine;
        stream->machine->stream_count++;
        stream->context = store->context;
        ranges_insert(&store->context->streams, &stream->by_handle);
    }
    stream->last_free = store->machine->frees;
    stream->last_free_time = store->machine->time;
    return stream;
}

static void forget(struct model_stream *stream)
{
    stream->machine->stream_count--;
    ranges_remove(&stream->context->streams, &stream->by_handle);
    if (stream->stash)
        stash_end(stream->stash);
    free(stream->stash);
    free(stream);
}

static void forget_if_unused(struct model_stream *stream)
{
    if (!stream->references && !(stream->stash && stash_is_open(stream->stash)))
        forget(stream);
}

static void drop(struct model_stream *stream)
{
    stream->references--;
    forget_if_unused(stream);
}

static struct model_point *point_behind(struct model_stream *stream)
{
    struct model_point *point = allocate(sizeof *point);
    *point = (struct model_point){stream, stream->last_free, stream->last_free_time};
    stream->references++;
    return point;
}

/* A pool that misses asks every stream, so any beyond the limit go with the whole context. */
static bool is_one_too_many(const struct model_store *store, uint64_t handle)
{
    return store->machine->stream_count >= MOST_STREAMS && !find(store->context, handle);
}

void work_park(struct model_store *store, struct block *block, uint64_t stream)
{
    if (is_one_too_many(store, stream))
        stream = 0;
    pool_park(&store->pool, block, stream, point_behind(stream_for_free(store, stream)));
}

void work_stash(struct model_store *store, struct block *block, uint64_t handle)
{
    if (is_one_too_many(store, handle)) {
        work_park(store, block, 0);
        return;
    }
    struct model_stream *stream = stream_for_free(store, handle);
    if (!stream->stash) {
        stream->stash = allocate(sizeof *stream->stash);
        stash_init(stream->stash, &store->pool, stream);
    }
    store->pool.last_ticket = store->machine->frees - 1; /* so a ticket is a count of frees */
    pool_stash(&store->pool, stream->stash, block);
}

struct block *work_reuse_for(struct model_store *store, uint64_t handle, uint64_t size)
{
    struct model_stream *stream = find(store->context, handle);
    if (!stream || !stream->stash)
        return pool_reuse(&store->pool, size);
    stream->references++; /* the search may close its stash */
    struct block *block = pool_reuse_for(&store->pool, stream->stash, size);
    drop(stream);
    return block;
}

void work_note_done(struct machine *machine, uint64_t handle, uint64_t frees)
{
    if (!handle) {
        machine->all_done = larger(machine->all_done, frees);
        return;
    }
    for (struct link *link = machine->contexts.next; link != &machine->contexts;
         link = link->next) {
        struct model_stream *stream = find(OWNER_OF(link, struct model_context, link), handle);
        if (stream)
            stream->done = larger(stream->done, frees);
        if (stream && stream->stash)
            pool_mark(&stream->context->stores[STORE_DEVICE]->pool, stream->stash, frees, NULL);
    }
}

void work_forget(struct model_context *context)
{
    while (context->streams)
        forget((struct model_stream *)context->streams); /* NOLINT(*.Malloc): it leaves the set */
}

bool work_has_completed(void *store, void *behind, bool wait)
{
    const struct machine *machine = ((struct model_store *)store)->machine;
    const struct model_point *point = behind;
    if (!wait && larger(point->stream->done, machine->all_done) < point->frees &&
        !(machine->guesses_done && machine->time - point->time >= GUESSED_LAG))
        return false;
    work_drop_point(store, behind);
    return true;
}

void work_mark(void *store, struct stash *stash)
{
    pool_mark(&((struct model_store *)store)->pool, stash, stash->newest, point_behind(stash->tag));
}

void work_drop_point(void *store, void *point)
{
    (void)store;
    drop(((struct model_point *)point)->stream);
    free(point);
}

void work_stash_closed(void *store, struct stash *stash)
{
    (void)store;
    forget_if_unused(stash->tag);
}
