#include "movable/registry.h"

#include "diagnostics/tracing.h"
#include "driver/own_call.h"

#include <stdlib.h>

struct link registry_all = {&registry_all, &registry_all};

static struct {
    struct range *by_handle, *views;
    uint64_t handles_made;
    uint64_t bytes[MAX_DEVICES][WHEREABOUTS];
    bool has_changed; /* in what is not on a device */
    const char *_Atomic obstacle;
} registry;

void registry_open(void)
{
    mutex_take(MUTEX_MOVABLE);
}

static void update_accounts(void)
{
    uint64_t sleeping = registry_bytes(NULL, ASLEEP), spilled = registry_bytes(NULL, SPILLED);
    state_lock();
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        state.devices[ordinal].sleeping = registry.bytes[ordinal][ASLEEP];
        state.devices[ordinal].spilled = registry.bytes[ordinal][SPILLED];
    }
    counters_set_away(&state.table.counters, sleeping, spilled);
    tracing_fact(FACT_AWAY, sleeping, spilled, 0);
    state_unlock();
}

void registry_close(void)
{
    if (registry.has_changed)
        update_accounts();
    registry.has_changed = false;
    mutex_release(MUTEX_MOVABLE);
}

void registry_stop(const char *cause)
{
    const char *none = NULL;
    atomic_compare_exchange_strong(&registry.obstacle, &none, cause);
}

const char *registry_obstacle(void)
{
    return registry.obstacle;
}

bool registry_takes(const struct device *device)
{
    return state.moves_memory && !registry.obstacle && device && device->can_map &&
           !device->budget->integrated;
}

/* `bytes` wraps around to subtract. */
static void count(const struct movable *memory, uint64_t bytes)
{
    registry.bytes[memory->device->ordinal][memory->whereabouts] += bytes;
    registry.has_changed |= memory->whereabouts != ON_DEVICE;
}

void registry_add(struct movable *memory)
{
    memory->by_handle = (struct range){.base = (1ULL << 62) + ++registry.handles_made, .size = 1};
    memory->references = 1;
    list_init(&memory->views);
    list_append(&registry_all, &memory->link);
    ranges_insert(&registry.by_handle, &memory->by_handle);
    count(memory, memory->size);
}

void registry_end_if_unused(struct movable *memory)
{
    if (memory->references || !list_is_empty(&memory->views))
        return;
    if (memory->real)
        PERSISTENTLY(DRIVER(cuMemRelease)(memory->real));
    count(memory, -memory->size);
    ranges_remove(&registry.by_handle, &memory->by_handle);
    list_remove(&memory->link);
    free(memory);
}

void registry_set(struct movable *memory, enum whereabouts whereabouts)
{
    count(memory, -memory->size);
    memory->whereabouts = whereabouts;
    count(memory, memory->size);
}

struct movable *registry_find(CUmemGenericAllocationHandle handle)
{
    return (struct movable *)ranges_find(registry.by_handle, handle, 1);
}

void registry_add_view(struct view *view)
{
    list_append(&view->memory->views, &view->link);
    ranges_insert(&registry.views, &view->range);
}

void registry_end_view(struct view *view)
{
    struct movable *memory = view->memory;
    ranges_remove(&registry.views, &view->range);
    list_remove(&view->link);
    free(view);
    registry_end_if_unused(memory);
}

struct view *registry_find_view(uint64_t address, uint64_t size)
{
    size = smaller(size, UINT64_MAX - address);
    return size ? (struct view *)ranges_find(registry.views, address, size) : NULL;
}

struct view *registry_first_view(uint64_t address, uint64_t end)
{
    struct view *first = address < end ? registry_find_view(address, end - address) : NULL, *lower;
    while (first && first->range.base > address &&
           (lower = registry_find_view(address, first->range.base - address)))
        first = lower;
    return first;
}

uint64_t registry_bytes(const struct device *device, enum whereabouts whereabouts)
{
    if (device)
        return registry.bytes[device->ordinal][whereabouts];
    uint64_t bytes = 0;
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        bytes += registry.bytes[ordinal][whereabouts];
    return bytes;
}

uint64_t registry_room_to_spill(void)
{
    uint64_t most = amount_of(state.options.spill, state.budgets.pinned.total);
    return most - smaller(most, registry_bytes(NULL, SPILLED));
}
