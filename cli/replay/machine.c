#include "replay/machine.h"

#include "observe/clock.h"
#include "replay/work.h"

/* The library reads a clock that is about this coarse. */
#define CLOCK_STEP (4 * MILLISECOND)

void machine_set_device(struct machine *machine, int ordinal, uint64_t total, bool is_bounded)
{
    struct model_device *device = &machine->devices[ordinal];
    uint64_t limit = amount_of(machine->options->limit, total);
    device->total = total;
    device->room = is_bounded ? smaller(limit, total) : limit;
    device->budget.max_cached = amount_of(machine->options->max_cached, smaller(limit, total));
}

bool machine_reserve(struct machine *machine, int device, uint64_t size)
{
    if (machine->counters.reserved_bytes > 4 * TRACE_MOST_LIVE_BYTES)
        return false;
    if (device >= 0) {
        if (size > machine->devices[device].room)
            return false;
        machine->devices[device].room -= size;
    }
    counters_reserve(&machine->counters, size);
    return true;
}

void machine_unreserve(struct machine *machine, int device, uint64_t size)
{
    if (device >= 0)
        machine->devices[device].room += size;
    counters_reserve(&machine->counters, -size);
}

static void tell(const struct model_store *store, const struct slab *slab, enum event_type type)
{
    const struct machine *machine = store->machine;
    if (machine->on_slab)
        machine->on_slab(
            &(struct event){type, machine->time,
                            .block = {slab->base, slab->size, .context = store->context->number,
                                      .device = store->device,
                                      .kind = store->device < 0 ? KIND_PINNED : KIND_DEVICE}},
            machine->argument);
}

static bool get_slab(void *self, struct slab *slab)
{
    struct model_store *store = self;
    struct machine *machine = store->machine;
    if (!machine_reserve(machine, store->device, slab->size))
        return false;
    if (machine->next_address + slab->size + POOL_SLAB_STEP < machine->next_address)
        machine->next_address = 0;
    slab->base = machine->next_address;
    machine->next_address += round_up(slab->size, POOL_SLAB_STEP);
    machine->counters.driver_allocs++;
    tell(store, slab, EVENT_SLAB);
    return true;
}

static void lose_slab(struct model_store *store, const struct slab *slab)
{
    machine_unreserve(store->machine, store->device, slab->size);
    tell(store, slab, EVENT_SLAB_GONE);
}

static bool release_slab(void *self, struct slab *slab)
{
    lose_slab(self, slab);
    ((struct model_store *)self)->machine->counters.driver_frees++;
    return true;
}

static bool begin_quiet(void *self)
{
    const struct machine *machine = ((struct model_store *)self)->machine;
    return machine->is_hooked && machine->is_quiet;
}

static void end_quiet(void *self)
{
    (void)self;
}

static uint64_t now(void *self)
{
    uint64_t time = ((struct model_store *)self)->machine->time;
    return time - time % CLOCK_STEP;
}

static const struct pool_backend backend = {get_slab,    release_slab,    work_has_completed,
                                            begin_quiet, end_quiet,       now,
                                            work_mark,   work_drop_point, work_stash_closed};

static struct model_context *context_at(struct link *link)
{
    return OWNER_OF(link, struct model_context, link);
}

struct model_context *machine_find_context(struct machine *machine, uint32_t number)
{
    for (struct link *link = machine->contexts.next; link != &machine->contexts; link = link->next)
        if (context_at(link)->number == number)
            return context_at(link);
    return NULL;
}

static struct model_store *create_store(struct machine *machine, struct model_context *context,
                                        const struct allocation *block)
{
    struct model_store *store = allocate(sizeof *store);
    store->machine = machine;
    store->context = context;
    store->device = block->device;
    list_init(&store->kept);
    pool_init(&store->pool,
              variety_settings((unsigned)block->variety, machine->options, machine->is_hooked),
              block->device < 0 ? &machine->pinned : &machine->devices[block->device].budget,
              &backend, store);
    return context->stores[block->variety] = store;
}

struct model_store *machine_store(struct machine *machine, const struct allocation *block)
{
    struct model_context *context = machine_find_context(machine, block->context);
    if (!context) {
        if (machine->context_count == MOST_CONTEXTS)
            return NULL;
        context = allocate(sizeof *context);
        context->number = block->context;
        list_append(&machine->contexts, &context->link);
        machine->context_count++;
    }
    struct model_store *store = context->stores[block->variety];
    return store ? store : create_store(machine, context, block);
}

void machine_end_context(struct machine *machine, struct model_context *context)
{
    for (int variety = 0; variety < STORES; variety++) {
        struct model_store *store = context->stores[variety];
        if (!store)
            continue;
        for (struct link *link = store->pool.slabs.next; link != &store->pool.slabs;
             link = link->next)
            lose_slab(store, OWNER_OF(link, struct slab, in_pool));
        pool_abandon(&store->pool, free, free);
        free(store);
    }
    work_forget(context);
    list_remove(&context->link);
    machine->context_count--;
    free(context);
}

void machine_each_store(struct machine *machine, int device, void (*act)(struct model_store *store))
{
    for (struct link *link = machine->contexts.next; link != &machine->contexts; link = link->next)
        for (int variety = 0; variety < STORES; variety++) {
            struct model_store *store = context_at(link)->stores[variety];
            if (store && (device < 0 || store->device == device))
                act(store);
        }
}
