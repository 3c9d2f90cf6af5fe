#include "replay/shapes.h"

static struct pool *pool_of_shape(struct machine *machine, const uint64_t *numbers)
{
    uint8_t device = (uint8_t)(numbers[0] >> 8), backing = (uint8_t)numbers[0];
    if (backing >= BACKINGS || !backing_has_shapes(&backings[backing]) ||
        !machine_device(machine, device) || numbers[1] - 1 >= TRACE_MOST_LIVE_BYTES)
        return NULL;
    return machine_pool(machine, &(struct allocation){.context = (uint32_t)(numbers[0] >> 16),
                                                      .device = (int16_t)(device - 1),
                                                      .backing = (int8_t)backing});
}

/* The free before it and the allocation after it count themselves as the driver's. */
void shapes_follow(struct machine *machine, const struct event *event)
{
    struct counters *counters = &machine->counters;
    struct pool *pool = pool_of_shape(machine, event->numbers);
    uint64_t size = event->numbers[1], shape = event->numbers[2];
    struct slab *slab = pool ? slabs_find_suiting(pool, size, slab_has_shape, shape) : NULL;
    if (pool && event->fact == FACT_SHED) {
        policy_begin_free_unlocking(pool, size, false);
    } else if (pool && event->fact == FACT_KEPT) {
        if (machine_adopt(pool, size, shape) && counters->driver_frees)
            counters->driver_frees--;
    } else if (slab && event->fact == FACT_TAKEN) {
        slabs_drop(pool, slab);
        counters->pool_hits++;
        counters->driver_allocs--;
    } else if (slab) {
        slabs_drop(pool, slab);
        counters->driver_frees++;
    }
}
