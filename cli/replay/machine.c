#include "replay/machine.h"

uint64_t machine_room(const struct machine *machine, int device)
{
    if (machine->counters.reserved_bytes > 4 * TRACE_MOST_LIVE_BYTES)
        return 0;
    if (device == NO_DEVICE || machine->follows_run)
        return UINT64_MAX;
    uint64_t capacity = machine->devices[device].capacity;
    return capacity - smaller(machine->devices[device].reserved, capacity);
}

bool machine_reserve(struct machine *machine, int device, uint64_t size)
{
    if (size > machine_room(machine, device))
        return false;
    if (device != NO_DEVICE)
        machine->devices[device].reserved += size;
    counters_reserve(&machine->counters, size);
    return true;
}

void machine_unreserve(struct machine *machine, int device, uint64_t size)
{
    if (device != NO_DEVICE)
        machine->devices[device].reserved -= size;
    counters_reserve(&machine->counters, -size);
}

static int16_t device_of(const struct pool *pool)
{
    return (int16_t)(backing_is_limited(pool->backing) ? context_of(pool)->device : NO_DEVICE);
}

static void tell(const struct pool *pool, const struct slab *slab, enum event_type type)
{
    const struct machine *machine = context_of(pool)->machine;
    if (machine->on_slab)
        machine->on_slab(
            &(struct event){type, machine->time,
                            .block = {slab->base, slab->size, .context = context_of(pool)->number,
                                      .device = device_of(pool), .kind = pool->backing->kind}},
            machine->argument);
}

/* Gives the slab addresses and a tag. */
static bool place(struct pool *pool, struct slab *slab)
{
    struct machine *machine = context_of(pool)->machine;
    if (!machine_reserve(machine, device_of(pool), slab->size))
        return false;
    if (machine->next_address + slab->size + POOL_PAGE < machine->next_address)
        machine->next_address = 0;
    slab->base = machine->next_address;
    slab->tag = pool;
    machine->next_address += round_up(slab->size, POOL_PAGE);
    tell(pool, slab, EVENT_SLAB);
    return true;
}

static bool get_slab(struct pool *pool, struct slab *slab)
{
    struct machine *machine = context_of(pool)->machine;
    if ((machine->refused_size && slab->size >= machine->refused_size) || !place(pool, slab))
        return false;
    machine->counters.driver_allocs++;
    return true;
}

bool machine_adopt(struct pool *pool, uint64_t size, uint64_t shape)
{
    struct slab like = {.size = size, .shape = shape};
    if (!policy_may_keep(pool, size) || !place(pool, &like))
        return false;
    if (!slabs_adopt(pool, &like))
        die("out of memory");
    return true;
}

static void slab_vanished(struct pool *pool, struct slab *slab)
{
    machine_unreserve(context_of(pool)->machine, device_of(pool), slab->size - slab->missing);
    tell(pool, slab, EVENT_SLAB_GONE);
}

static bool release_slab(struct pool *pool, struct slab *slab)
{
    slab_vanished(pool, slab);
    context_of(pool)->machine->counters.driver_frees++;
    return true;
}

static void set_missing(const struct pool *pool, const struct slab *slab, uint64_t bytes)
{
    struct machine *machine = context_of(pool)->machine;
    machine_unreserve(machine, device_of(pool), bytes - slab->missing);
    if (machine->on_slab)
        machine->on_slab(&(struct event){EVENT_FACT, machine->time, .fact = FACT_MISSING,
                                         .numbers = {slab->base, bytes}},
                         machine->argument);
}

static bool compact(struct pool *pool, struct slab *slab, uint64_t holes)
{
    set_missing(pool, slab, holes);
    context_of(pool)->machine->counters.compactions++;
    return true;
}

static bool restore(struct pool *pool, struct slab *slab)
{
    set_missing(pool, slab, 0);
    return true;
}

static bool release_block(struct pool *pool, const struct block *block)
{
    set_missing(pool, block->slab, block->slab->missing + block->size);
    return true;
}

/* A trace has no launches, so a program that makes no call is taken for a quiet one. */
static bool is_quiet(void *context)
{
    const struct machine *machine = ((struct model_context *)context)->machine;
    return machine->follows_run
               ? machine->is_quiet
               : machine->time - machine->last_call >= machine->budgets.options->decay;
}

static bool begin_idle(void *context)
{
    struct machine *machine = ((struct model_context *)context)->machine;
    if (!machine->follows_run)
        return machine->is_hooked;
    bool is_idle = machine->idle_spells;
    machine->idle_spells -= is_idle;
    return is_idle;
}

static void end_idle(void *context)
{
    (void)context;
}

static uint64_t now(void *context)
{
    const struct machine *machine = ((struct model_context *)context)->machine;
    uint64_t time = machine->follows_run ? machine->clock : machine->time;
    return time - time % POLICY_CLOCK_STEP;
}

static const struct pool_backend backend = {
    .get_slab_unlocking = get_slab,
    .release_slab_unlocking = release_slab,
    .slab_vanished = slab_vanished,
    .compact_unlocking = compact,
    .restore_unlocking = restore,
    .release_block_unlocking = release_block,
    .begin_idle_unlocking = begin_idle,
    .end_idle_unlocking = end_idle,
    .is_quiet = is_quiet,
    .now = now,
    .has_completed_unlocking = work_has_completed,
    .drop_event = work_drop_event,
    .cover_unlocking = work_cover,
    .cache_closed = work_on_cache_closed,
};

struct budget *machine_device(struct machine *machine, uint64_t number)
{
    struct budget *device = number - 1 < MAX_DEVICES ? &machine->budgets.devices[number - 1] : NULL;
    return device && device->total ? device : NULL;
}

struct model_context *machine_find_context(struct machine *machine, uint64_t number)
{
    FOR_EACH_MODEL_CONTEXT (context, machine)
        if (context->number == number)
            return context;
    return NULL;
}

static struct model_context *create_context(struct machine *machine, uint32_t number)
{
    struct model_context *context = allocate(sizeof *context);
    context->machine = machine;
    context->number = number;
    context->device = NO_DEVICE;
    context->pools = (struct pools){.backend = &backend,
                                    .owner = context,
                                    .abilities = &machine->abilities,
                                    .budgets = &machine->budgets,
                                    .device = &machine->budgets.devices[machine->last_device]};
    list_init(&context->kept);
    list_append(&machine->contexts, &context->link);
    machine->context_count++;
    return context;
}

struct pool *machine_pool(struct machine *machine, const struct allocation *block)
{
    struct model_context *context = machine_find_context(machine, block->context);
    if (!context && machine->context_count == MOST_CONTEXTS)
        return NULL;
    if (!context)
        context = create_context(machine, block->context);
    if (context->pools.of[block->backing])
        return context->pools.of[block->backing];

    const struct backing *backing = &backings[block->backing];
    if (backing->on_device && context->device == NO_DEVICE && block->device != NO_DEVICE) {
        context->device = block->device;
        context->pools.device = &machine->budgets.devices[block->device];
    }
    struct pool *pool = policy_create_pool(&context->pools, block->backing);
    if (!pool)
        die("out of memory");
    return pool;
}

void machine_end_context(struct model_context *context)
{
    policy_abandon(&context->pools);
    work_forget(context);
    list_remove(&context->link);
    context->machine->context_count--;
    free(context);
}
