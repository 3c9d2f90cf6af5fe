#include "memory/range_reuse.h"

#include "cache/handles.h"
#include "cache/kept_range.h"

#include <string.h>

/* The range that this thread has last been given a part of, or has last emptied. */
static THREAD_LOCAL uint64_t in_hand;

uint64_t range_reuse_shape(const CUmemAllocationProp *properties, uint64_t flags)
{
    const unsigned char none[sizeof properties->allocFlags.reserved] = {0};
    uint64_t handle_types = (unsigned)properties->requestedHandleTypes;
    if (flags || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
        properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        properties->win32HandleMetaData || properties->allocFlags.usage ||
        memcmp(properties->allocFlags.reserved, none, sizeof none) != 0)
        return 0;
    return handle_types << 32 | (uint64_t)properties->allocFlags.compressionType << 16 |
           (uint64_t)properties->allocFlags.gpuDirectRDMACapable << 8 | 1;
}

static struct pool *pool_of(const struct slab *slab)
{
    return ((const struct span *)slab->tag)->context->pools.of[BACKING_MAPPED];
}

static void undo_unlocking(struct kept_range *kept)
{
    if (!kept->slab) {
        kept_range_undo_unlocking(kept);
        return;
    }
    struct budget *budget = pool_of(kept->slab)->budget;
    handles_discard(pool_of(kept->slab), kept->slab);
    budget->in_transit++;
    kept_range_undo_unlocking(kept);
    budget->in_transit--;
}

static void discard_oldest_unlocking(const struct pool *pool)
{
    undo_unlocking(kept_range_of(OWNER_OF(pool->empty_slabs.next, struct slab, in_empty)->tag));
}

/* Returns false, for a call that is not served. */
static bool undo_all_unlocking(uint64_t address, uint64_t size)
{
    for (struct kept_range *kept; (kept = kept_range_find_unlocking(address, size));)
        undo_unlocking(kept);
    return false;
}

static struct kept_range *find_exact_unlocking(uint64_t address, uint64_t size)
{
    struct kept_range *kept = kept_range_find_unlocking(address, size);
    bool is_exact = kept && kept->range.base == address && kept->range.size == size;
    return is_exact && handles_may_be_reused(NULL) ? kept : NULL;
}

static struct kept_range *find_for_record_unlocking(const struct record *record)
{
    struct kept_range *kept = record ? kept_range_find_unlocking(record->span->mapped_at, 1) : NULL;
    return kept && kept->handle == record->address ? kept : NULL;
}

static bool is_unclaimed_and_aligned(const struct slab *slab, uint64_t alignment)
{
    const struct kept_range *kept = kept_range_of(slab->tag);
    return !kept->is_reserved && !(kept->range.base & (alignment - 1));
}

static bool is_unclaimed_with_shape(const struct slab *slab, uint64_t shape)
{
    return slab->shape == shape && !kept_range_of(slab->tag)->is_reserved;
}

/* On any device if that is null. */
static struct kept_range *find_cached(const struct device *device, uint64_t size,
                                      slab_filter *suits, uint64_t argument)
{
    FOR_EACH_CONTEXT (context) {
        struct pool *pool = context->pools.of[BACKING_MAPPED];
        bool is_meant = pool && (!device || context->device == device);
        struct slab *slab = is_meant ? slabs_find_suiting(pool, size, suits, argument) : NULL;
        if (slab)
            return kept_range_of(slab->tag);
    }
    return NULL;
}

uint64_t range_reuse_reserve_unlocking(uint64_t size, uint64_t alignment)
{
    if (alignment & (alignment - 1) || !handles_may_be_reused(NULL))
        return 0;
    alignment = alignment ? alignment : 1;
    struct kept_range *kept = find_exact_unlocking(in_hand, size);
    if (!kept || kept->is_reserved || !kept->has_handle || kept->range.base & (alignment - 1))
        kept = find_cached(NULL, size, is_unclaimed_and_aligned, alignment);
    if (!kept)
        return 0;
    kept->is_reserved = true;
    return in_hand = kept->range.base;
}

/* Sizes that keep changing would otherwise fill the cache with ranges that never come back. */
static void keep_to_the_peak_unlocking(const struct device *device)
{
    enum { ALWAYS_FINE = 64 << 20, MOST_AT_ONCE = 8 };
    uint64_t most = state.table.counters.kinds[KIND_MAPPED].peak_live_bytes + ALWAYS_FINE;
    FOR_EACH_CONTEXT_IN_USE (context) {
        const struct pool *pool =
            context->device == device ? context->pools.of[BACKING_MAPPED] : NULL;
        for (int count = 0; pool && count < MOST_AT_ONCE && pool->reserved > most &&
                            !list_is_empty(&pool->empty_slabs);
             count++)
            discard_oldest_unlocking(pool);
    }
}

uint64_t range_reuse_create_unlocking(const struct device *device, uint64_t size, uint64_t shape,
                                      uint64_t *mapped_at)
{
    if (!shape || !device || !handles_may_be_reused(NULL))
        return 0;
    struct kept_range *kept = find_exact_unlocking(in_hand, size);
    const struct span *span = kept && kept->slab ? kept->slab->tag : NULL;
    if (!span || kept->slab->shape != shape || span->context->device != device)
        kept = find_cached(device, size, is_unclaimed_with_shape, shape);
    if (!kept) {
        keep_to_the_peak_unlocking(device);
        return 0;
    }
    kept->has_handle = true;
    *mapped_at = in_hand = kept->range.base;
    return handles_take(pool_of(kept->slab), kept->slab);
}

bool range_reuse_map_unlocking(uint64_t address, uint64_t size, const struct record *record,
                               bool is_plain)
{
    struct kept_range *kept = find_for_record_unlocking(record);
    if (kept && is_plain && kept->range.base == address && kept->range.size == size &&
        kept->is_reserved && kept->has_handle && !kept->is_mapped && handles_may_be_reused(NULL)) {
        kept->is_mapped = true;
        kept->believed_access = 0;
        return true;
    }
    if (kept)
        undo_unlocking(kept);
    kept = find_exact_unlocking(address, size);
    return kept && !kept->handle ? false : undo_all_unlocking(address, size);
}

void range_reuse_on_mapped_unlocking(uint64_t address, uint64_t size, struct record *record)
{
    struct kept_range *kept = find_exact_unlocking(address, size);
    if (!kept || !record || !record->span->shape || record->size != size ||
        record->references != 1) {
        undo_all_unlocking(address, size);
        return;
    }
    kept->handle = record->address;
    kept->is_mapped = kept->has_handle = true;
    record->span->mapped_at = address;
}

bool range_reuse_grant_unlocking(uint64_t address, uint64_t size, uint64_t devices)
{
    struct kept_range *kept = find_exact_unlocking(address, size);
    if (!kept || !kept->is_mapped || !devices)
        return undo_all_unlocking(address, size);
    if (devices & ~kept->access)
        return false;
    kept->believed_access |= devices;
    return true;
}

void range_reuse_on_granted_unlocking(uint64_t address, uint64_t size, uint64_t devices)
{
    struct kept_range *kept = kept_range_find_unlocking(address, size);
    if (kept) {
        kept->access |= devices;
        kept->believed_access |= devices;
    }
}

bool range_reuse_unmap_unlocking(uint64_t address, uint64_t size)
{
    struct kept_range *kept = find_exact_unlocking(address, size);
    if (!kept || !kept->is_mapped)
        return undo_all_unlocking(address, size);
    kept->is_mapped = false;
    return true;
}

bool range_reuse_unreserve_unlocking(uint64_t address, uint64_t size)
{
    struct kept_range *kept = find_exact_unlocking(address, size);
    if (!kept || !kept->is_reserved || kept->is_mapped || !(kept->has_handle || kept->slab))
        return undo_all_unlocking(address, size);
    kept->is_reserved = false;
    return true;
}

bool range_reuse_retain_unlocking(uint64_t address, CUmemGenericAllocationHandle *handle)
{
    struct kept_range *kept = kept_range_find_unlocking(address, 1);
    if (!kept || (kept->is_mapped && kept->has_handle))
        return false;
    if (!kept->is_mapped || !handle)
        return undo_all_unlocking(address, 1);
    kept->has_handle = true;
    *handle = kept->handle;
    return true;
}

/* Only the last of the program's references is held back. */
bool range_reuse_release_unlocking(const struct record *record)
{
    struct kept_range *kept = find_for_record_unlocking(record);
    if (!kept || record->references > 1U + kept->is_mapped)
        return false;
    if (!kept->has_handle || !handles_may_be_reused(NULL)) {
        undo_unlocking(kept);
        return false;
    }
    kept->has_handle = false;
    return true;
}

void range_reuse_vacate_unlocking(uint64_t address, uint64_t size)
{
    if (address)
        undo_all_unlocking(address, size);
}

void range_reuse_reveal_unlocking(uint64_t address)
{
    struct kept_range *kept = kept_range_find_unlocking(address, 1);
    if (kept && kept->handle && (!kept->is_mapped || kept->believed_access != kept->access))
        undo_unlocking(kept);
}

void range_reuse_end_unlocking(struct record *record)
{
    struct kept_range *kept = find_for_record_unlocking(record);
    if (!kept)
        return;
    FOR_EACH_CONTEXT (context)
        if (!kept->slab && context->device->ordinal == record->span->device &&
            handles_have_room(context, BACKING_MAPPED, record->size))
            kept->slab = handles_keep(context, BACKING_MAPPED, record);
    if (kept->slab)
        in_hand = kept->range.base;
    else
        kept_range_undo_unlocking(kept);
}

void range_reuse_leave_unlocking(struct context *context)
{
    const struct pool *pool = context->pools.of[BACKING_MAPPED];
    while (pool && !list_is_empty(&pool->empty_slabs))
        discard_oldest_unlocking(pool);
}
