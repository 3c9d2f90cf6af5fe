#include "memory/bounds.h"

#include "cache/kept_range.h"
#include "state/context.h"

/*
 * The driver takes freed pinned memory for pageable memory, and knows a device block that was freed
 * on a stream until the next sync.
 */
static bool allows_vacancy(const struct span *slab)
{
    enum kind kind = backings[slab->backing].kind;
    return kind == KIND_PINNED || (kind == KIND_DEVICE && slab->context->device->budget->parked);
}

static bool allows(uint64_t address, uint64_t size)
{
    const struct span *slab = table_find_slab(&state.table, address);
    if (!slab)
        return !kept_range_hides(address);
    const struct record *record = table_find_in(&state.table, slab, address);
    if (!record)
        return allows_vacancy(slab);

    /* The C API's blocks were never the driver's to check. */
    return size <= record->address + record->size - address || record->has_home || record->captured;
}

/* Guard bytes are there to be overrun, and the report then says by whom. */
bool bounds_allow(uint64_t address, uint64_t size)
{
    bool is_allowed = !size || !state.may_have_slabs || state.options.guard;
    if (!is_allowed)
        LOCKED(is_allowed = allows(address, size));
    return is_allowed;
}
