#include "cache/kept_range.h"

#include "driver/own_call.h"
#include "movable/calls.h"

#include <stdlib.h>

static struct range *ranges;

static struct kept_range *find(uint64_t address, uint64_t size)
{
    ASSERT_LOCKED();
    return size ? (struct kept_range *)ranges_find(ranges, address, size) : NULL;
}

struct kept_range *kept_range_find_unlocking(uint64_t address, uint64_t size)
{
    struct kept_range *kept;
    UNLOCKED_UNTIL(!(kept = find(address, size)) || !kept->is_being_undone);
    return kept;
}

/* One that is in the way had its addresses freed unseen, so nothing can be known of these. */
void kept_range_add_unlocking(uint64_t address, uint64_t size)
{
    struct kept_range *kept =
        kept_range_find_unlocking(address, size) ? NULL : malloc(sizeof *kept);
    if (!kept)
        return;
    *kept = (struct kept_range){{.base = address, .size = size}, .is_reserved = true};
    ranges_insert(&ranges, &kept->range);
}

struct kept_range *kept_range_of(const struct span *slab)
{
    return find(slab->mapped_at, 1);
}

bool kept_range_hides(uint64_t address)
{
    const struct kept_range *kept = find(address, 1);
    return kept && kept->handle && !kept->is_mapped && !kept->is_being_undone;
}

static void revoke_access(const struct kept_range *kept)
{
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        CUmemAccessDesc none = {.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal}};
        if ((kept->access & ~kept->believed_access) >> ordinal & 1)
            PERSISTENTLY(movable_set_access(kept->range.base, kept->range.size, &none, 1));
    }
}

/* The program has been told that these succeeded. */
static CUresult make_held_back_calls(const struct kept_range *kept)
{
    if (kept->is_mapped)
        revoke_access(kept);
    else
        PERSISTENTLY(movable_unmap(kept->range.base, kept->range.size));
    if (!kept->has_handle)
        PERSISTENTLY(movable_release(kept->handle));
    if (!kept->is_reserved)
        PERSISTENTLY(DRIVER(cuMemAddressFree)(kept->range.base, kept->range.size));
    return CUDA_SUCCESS;
}

void kept_range_undo_unlocking(struct kept_range *kept)
{
    ASSERT(!kept->is_being_undone);
    kept->is_being_undone = true;
    if (kept->handle)
        UNLOCKED(OWN_CALL(NULL, make_held_back_calls(kept)));
    ranges_remove(&ranges, &kept->range);
    free(kept);
}
