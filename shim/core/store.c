#include "core/store.h"

#include "core/gate.h"
#include "core/ipc.h"
#include "core/point.h"
#include "core/stream_points.h"
#include "core/token.h"
#include "core/tracing.h"
#include "core/visible.h"
#include "driver/scope.h"
#include "observe/clock.h"

#include <stdlib.h>

enum { UNSPLIT_GRANULE_BITS = 63 };

static bool is_device(const struct store *store)
{
    return store->variety == STORE_DEVICE;
}

static CUresult allocate(const struct store *store, uint64_t size, CUdeviceptr *base)
{
    if (is_device(store))
        return DRIVER(cuMemAlloc_v2)(base, size);
    void *host = NULL;
    CUresult result = store->variety == STORE_ALLOC_HOST
                          ? DRIVER(cuMemAllocHost_v2)(&host, size)
                          : DRIVER(cuMemHostAlloc)(&host, size, store->variety);
    *base = (uintptr_t)host;
    return result;
}

static CUresult deallocate(const struct store *store, CUdeviceptr base)
{
    CUstreamCaptureMode mode = scope_relax();
    CUresult result =
        is_device(store) ? DRIVER(cuMemFree_v2)(base) : DRIVER(cuMemFreeHost)((void *)base);
    scope_unrelax(mode);
    return result;
}

static bool get_slab(void *self, struct slab *slab)
{
    struct store *store = self;
    struct device *device = is_device(store) ? store->context->device : NULL;
    unsigned granule_bits = slab->heap ? slab->heap->granule_bits : UNSPLIT_GRANULE_BITS;
    struct span *span = span_for_slab(slab->size, granule_bits, store->context,
                                      device ? device->ordinal : NO_DEVICE);
    if (!span || store->refused || !device_claim(device, slab->size)) {
        free(span);
        return false;
    }

    books_unlock();
    CUdeviceptr base;
    CUresult result = allocate(store, slab->size, &base);
    bool refused = !result && !device && !visible_has_one_address(base);
    if (refused)
        deallocate(store, base);
    if (!device || device->integrated)
        devices_follow_host();
    books_lock();

    device_unclaim(device, slab->size);
    store->refused |= refused;
    if (result || refused || store->context->dead) {
        free(span);
        return false;
    }
    span->variety = store->variety;
    table_add_slab(&books.table, span, base);
    books.table.counters.driver_allocs++;
    slab->base = base;
    slab->tag = span;
    return true;
}

static bool release_slab(void *self, struct slab *slab)
{
    struct store *store = self;
    if (store->context->lost || !context_begin_chore(store->context))
        return false;

    /* It leaves the table first, because the driver may hand the address out at once. */
    table_remove_slab(&books.table, slab->tag);
    books_unlock();
    CUresult result = deallocate(store, slab->base);
    books_lock();
    context_end_chore(store->context);

    if (result) {
        table_add_slab(&books.table, slab->tag, slab->base);
        store->context->release_failure = result;
        return false;
    }
    books.table.counters.driver_frees++;
    free(slab->tag);
    return true;
}

static bool has_completed(void *self, void *point, bool wait)
{
    (void)self;
    return point_has_completed(point, wait);
}

static bool begin_quiet(void *self)
{
    struct store *store = self;
    books_unlock();
    bool quiet = gate_close_for_growth(store->context);
    books_lock();
    tracing_mark(TRACE_QUIET, quiet);
    return quiet;
}

static void end_quiet(void *self)
{
    gate_open(((struct store *)self)->context);
}

static uint64_t now(void *self)
{
    (void)self;
    return clock_roughly_now();
}

static void mark(void *self, struct stash *stash)
{
    stream_mark(stash->tag, &((struct store *)self)->pool);
}

static void drop_point(void *self, void *point)
{
    (void)self;
    point_drop(point);
}

static void stash_closed(void *self, struct stash *stash)
{
    (void)self;
    stream_forget_if_unused(stash->tag);
}

static const struct pool_backend backend = {get_slab,    release_slab, has_completed,
                                            begin_quiet, end_quiet,    now,
                                            mark,        drop_point,   stash_closed};

SLOW_PATH static struct store *create(struct context *context, unsigned variety)
{
    bool on_device = variety == STORE_DEVICE;
    struct pool_settings settings =
        variety_settings(variety, &books.options, !driver_is_reached_unseen);
    bool narrows_handles = settings.split || books.options.guard;
    if (on_device && narrows_handles && !driver_is_reached_unseen) { /* else exports are too */
        books_unlock();
        enum ipc_layout layout = ipc_check_layout(context);
        books_lock();
        if (layout == IPC_UNCHECKED || context->stores[variety])
            return context->stores[variety];
        settings.split &= layout != IPC_UNFAMILIAR;
    }

    struct store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    store->context = context;
    store->variety = variety;
    pool_init(&store->pool, settings, on_device ? &context->device->budget : &books.pinned,
              &backend, store);
    return context->stores[variety] = store;
}

struct store *store_get(struct context *context, unsigned variety)
{
    return context->stores[variety] ? context->stores[variety] : create(context, variety);
}

void store_park(const struct record *record, uint64_t lane, struct point *points)
{
    struct pool *pool = &store_of(record)->pool;
    if (!points) {
        pool_give(pool, record->block);
        tracing_order(OUTCOME_GIVEN);
        return;
    }
    pool_park(pool, record->block, lane, points);
    books.table.counters.parks++;
    if (tracing_is_on())
        tracing_park(lane, points);
}

void stores_collect(struct context *context, bool wait)
{
    for (int variety = 0; variety < STORES; variety++)
        if (context->stores[variety])
            pool_collect(&context->stores[variety]->pool, wait);
}

static void collect(struct context *context, void *unused)
{
    (void)unused;
    stores_collect(context, false);
}

void stores_collect_all(void)
{
    contexts_each(collect, NULL);
}

bool stores_are_overdue(const struct context *context)
{
    for (int variety = 0; variety < STORES; variety++)
        if (context->stores[variety] && pool_is_overdue(&context->stores[variety]->pool))
            return !context->lost;
    return false;
}

uint64_t stores_trim(struct context *context, enum trim which)
{
    uint64_t released = 0;
    for (int variety = which == TRIM_DEVICE ? STORE_DEVICE : 0; variety < STORES; variety++)
        if (context->stores[variety])
            released += pool_trim(&context->stores[variety]->pool, which != TRIM_OVERDUE);
    if (context->token) {
        books_unlock();
        token_release(context);
        books_lock();
    }
    return released;
}

SLOW_PATH bool stores_trim_if_idle(struct context *context, enum trim which, uint64_t patience)
{
    books_unlock();
    bool idle = gate_close_when_idle(context, patience);
    books_lock();
    if (idle) {
        stores_trim(context, which);
        gate_open(context);
    }
    return idle;
}

void stores_settle(void)
{
    while (devices_total().in_transit || books.pinned.in_transit)
        books_yield();
}
