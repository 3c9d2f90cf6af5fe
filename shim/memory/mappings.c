#include "memory/mappings.h"

#include "cache/decay.h"
#include "cache/handles.h"
#include "cache/kept_range.h"
#include "cache/managed_headroom.h"
#include "cache/out_of_memory.h"
#include "cache/spill.h"
#include "compact/permission.h"
#include "debug/audit.h"
#include "diagnostics/tracing.h"
#include "driver/quirks.h"
#include "memory/range_reuse.h"
#include "memory/record_end.h"
#include "movable/calls.h"
#include "sync/discovery.h"
#include "sync/fence.h"

#include <stdlib.h>

struct mapping {
    struct range range;
    CUmemGenericAllocationHandle handle;
    uint64_t record_id, reuse_number;
};

static struct range *mappings;

static void both_lock(void)
{
    mutex_take(MUTEX_MAPPINGS);
    state_lock();
}

static CUresult both_unlock(CUresult result)
{
    state_unlock();
    mutex_release(MUTEX_MAPPINGS);
    return result;
}

/* For the calls that may have cached something. */
static CUresult arm_decay_and_unlock(CUresult result)
{
    bool has_cached = false;
    FOR_EACH_CONTEXT (context)
        has_cached = has_cached || context->device->budget->cached;
    both_unlock(result);
    if (has_cached)
        decay_arm();
    return result;
}

static CUresult forward_unlocking(const struct call *call)
{
    CUresult result;
    UNLOCKED(result = movable_forward(call));
    return result;
}

/* Null for an imported handle, whose memory is another process's. */
static struct record *record_of(CUmemGenericAllocationHandle handle)
{
    return table_find_start(&state.table, KIND_MAPPED, handle);
}

/* A compacted slab is a mapped range, but the program has asked for memory that is none. */
static bool is_in_slab(CUdeviceptr address)
{
    bool is_in;
    LOCKED(is_in = table_find_slab(&state.table, address));
    return is_in;
}

static void drop_reference_unlocking(struct record *record)
{
    if (!record || --record->references)
        return;
    table_remove(&state.table, record);
    tracing_free(record, HOW_PLAIN, NULL);
    range_reuse_end_unlocking(record);
    record_end_free(record, NULL, CUDA_SUCCESS);
}

struct creation {
    const struct call *call;
    CUmemGenericAllocationHandle *handle;
    uint64_t size, shape;
    struct device *device;
    bool on_host, spills;
};

static CUresult create_at_driver_unlocking(const struct creation *creation)
{
    if (creation->spills) {
        CUresult result;
        UNLOCKED(result = movable_create(creation->handle, creation->size,
                                         call_pointer(creation->call, 2), true));
        return result;
    }
    if (!device_claim(creation->device, creation->size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = forward_unlocking(creation->call);
    device_unclaim(creation->device, creation->size);
    return result;
}

static CUresult create(const struct creation *creation)
{
    struct device *device = creation->device;
    both_lock();

    /* Reused memory must have a record, which is the only way to its range. */
    struct record *record = record_passed(&state.table, KIND_MAPPED, 0, creation->size, NULL,
                                          device ? device->ordinal : NO_DEVICE);
    if (!record) {
        CUresult result = both_unlock(create_at_driver_unlocking(creation));
        if (!result && creation->on_host)
            fence_forbid(WAIT_HOST_MEMORY, "an allocation that could not be recorded");
        return result;
    }
    uint64_t reused = range_reuse_create_unlocking(device, creation->size, creation->shape,
                                                   &record->span->mapped_at);
    CUresult result = reused ? CUDA_SUCCESS : create_at_driver_unlocking(creation);
    if (result) {
        record_destroy(&state.table, record);
        return both_unlock(result);
    }
    if (reused) {
        *creation->handle = reused;
        state.table.counters.pool_hits++;
    } else {
        state.table.counters.driver_allocs++;
    }
    record->address = record->span->range.base = *creation->handle;
    record->span->shape = creation->shape;
    record->references = 1;
    record->reach = creation->on_host ? REACH_MAPPED : REACH_NONE;
    table_insert(&state.table, record);
    tracing_alloc(record, NOT_POOLED, NULL, 0);
    return both_unlock(CUDA_SUCCESS);
}

static CUresult create_or_spill(struct creation *creation, struct remedies *remedies)
{
    CUresult result = WITH_REMEDIES(remedies, create(creation));
    creation->spills = result == CUDA_ERROR_OUT_OF_MEMORY && remedies->spilling &&
                       out_of_memory_allows_a_last_try() &&
                       creation->size <= spill_room(creation->device);
    if (creation->spills && !(result = create(creation)) && spill_tell())
        decay_arm();
    return result;
}

CUresult mappings_create(const struct call *call, CUmemGenericAllocationHandle *handle, size_t size,
                         const CUmemAllocationProp *properties, uint64_t flags)
{
    if (!properties || !handle)
        return driver_forward(call);
    if (state.moves_memory && permission_needs_review())
        permission_review();
    int ordinal = quirk_device_of(&properties->location);
    bool on_device = ordinal >= 0;
    struct device *device = discover_device(ordinal);
    struct creation creation = {
        call, handle, size, range_reuse_shape(properties, flags), device, .on_host = !on_device};
    struct remedies remedies = {.shortage.size = size,
                                .device = device,
                                .on_host = !on_device,
                                .spilling =
                                    movable_suits(properties, flags) ? SPILLS_WHOLE : SPILLS_NOT};
    struct site *site = NULL;
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    if (!state.audits || audit_admit(size, &site))
        result = create_or_spill(&creation, &remedies);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        audit_failure(KIND_MAPPED, size);
        tracing_failure(KIND_MAPPED, size, device);
    }
    if (!result && site)
        audit_enter(KIND_MAPPED, *handle, site, 0);
    if (!result && on_device)
        managed_review(true);
    if (!result && !on_device)
        fence_pay();
    return result;
}

CUresult mappings_retain(const struct call *call, CUmemGenericAllocationHandle *handle,
                         CUdeviceptr address)
{
    if (is_in_slab(address))
        return driver_forward_with(call, 1, NOWHERE);
    both_lock();
    CUresult result =
        range_reuse_retain_unlocking(address, handle) ? CUDA_SUCCESS : forward_unlocking(call);
    struct record *record = result ? NULL : record_of(*handle);
    if (record)
        record->references++;
    return both_unlock(result);
}

CUresult mappings_release(const struct call *call, CUmemGenericAllocationHandle handle)
{
    fence_pay();
    both_lock();
    struct record *record = record_of(handle);
    if (!record && handles_include(BACKING_MAPPED, handle))
        return both_unlock(CUDA_ERROR_INVALID_VALUE);
    CUresult result =
        range_reuse_release_unlocking(record) ? CUDA_SUCCESS : forward_unlocking(call);
    if (!result)
        drop_reference_unlocking(record_of(handle));
    return arm_decay_and_unlock(result);
}

static CUresult reserve(const struct call *call, CUdeviceptr *address, size_t size,
                        size_t alignment)
{
    both_lock();
    uint64_t reused = range_reuse_reserve_unlocking(size, alignment);
    CUresult result = reused ? CUDA_SUCCESS : forward_unlocking(call);
    if (reused)
        *address = reused;
    else if (!result && handles_may_be_reused(NULL))
        kept_range_add_unlocking(*address, size);
    return both_unlock(result);
}

/* A hint is often the address that was just freed, which a cached range would still have. */
static CUresult reserve_at(const struct call *call, CUdeviceptr hint, size_t size)
{
    both_lock();
    range_reuse_vacate_unlocking(hint, size);
    return both_unlock(forward_unlocking(call));
}

CUresult mappings_reserve(const struct call *call, CUdeviceptr *address, size_t size,
                          size_t alignment, CUdeviceptr hint, uint64_t flags)
{
    struct remedies remedies = {.on_host = true}; /* only addresses can be lacking */
    return WITH_REMEDIES(&remedies, hint || flags || !address
                                        ? reserve_at(call, hint, size)
                                        : reserve(call, address, size, alignment));
}

CUresult mappings_unreserve(const struct call *call, CUdeviceptr address, size_t size)
{
    fence_pay();
    both_lock();
    return both_unlock(range_reuse_unreserve_unlocking(address, size) ? CUDA_SUCCESS
                                                                      : forward_unlocking(call));
}

static void forget_mappings_unlocking(CUdeviceptr address, size_t size)
{
    for (struct range *range; (range = ranges_find(mappings, address, size));) {
        struct mapping *mapping = (struct mapping *)range;
        struct record *record = record_of(mapping->handle);
        ranges_remove(&mappings, range);
        if (record && record->id == mapping->record_id)
            drop_reference_unlocking(record);
        free(mapping);
    }
}

/* Without host memory for the mapping, the record ends early: at the handle's release. */
static CUresult map(const struct call *call, CUdeviceptr address, size_t size,
                    CUmemGenericAllocationHandle handle, bool is_plain)
{
    struct mapping *mapping = size ? malloc(sizeof *mapping) : NULL;
    is_plain = is_plain && mapping;
    both_lock();
    bool is_reused = range_reuse_map_unlocking(address, size, record_of(handle), is_plain);
    CUresult result = is_reused ? CUDA_SUCCESS : forward_unlocking(call);
    if (!result && !is_reused) {
        forget_mappings_unlocking(address, size);
        range_reuse_on_mapped_unlocking(address, size, is_plain ? record_of(handle) : NULL);
    }
    struct record *record = result ? NULL : record_of(handle);
    if (record && mapping) {
        *mapping =
            (struct mapping){{.base = address, .size = size},
                             handle,
                             record->id,
                             is_reused || handle_is_movable(handle) ? ++state.table.last_id : 0};
        ranges_insert(&mappings, &mapping->range);
        record->references++;
    } else {
        free(mapping);
    }
    return both_unlock(result);
}

CUresult mappings_map(const struct call *call, CUdeviceptr address, size_t size,
                      CUmemGenericAllocationHandle handle, bool is_plain)
{
    if (is_in_slab(address))
        return CUDA_ERROR_INVALID_VALUE;
    struct remedies remedies = {0};
    return WITH_REMEDIES(&remedies, map(call, address, size, handle, is_plain));
}

CUresult mappings_unmap(const struct call *call, CUdeviceptr address, size_t size)
{
    if (is_in_slab(address))
        return CUDA_ERROR_INVALID_VALUE;
    fence_pay();
    both_lock();
    CUresult result =
        range_reuse_unmap_unlocking(address, size) ? CUDA_SUCCESS : forward_unlocking(call);
    if (!result)
        forget_mappings_unlocking(address, size);
    return arm_decay_and_unlock(result);
}

/* Zero unless these only let devices read and write. */
static uint64_t devices_in(const CUmemAccessDesc *access, size_t count)
{
    uint64_t devices = 0;
    for (size_t i = 0; access && i < count; i++) {
        if (access[i].location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
            (unsigned)access[i].location.id >= MAX_DEVICES ||
            access[i].flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
            return 0;
        devices |= 1ULL << access[i].location.id;
    }
    return devices;
}

static CUresult set_access(const struct call *call, CUdeviceptr address, size_t size,
                           uint64_t devices)
{
    both_lock();
    if (range_reuse_grant_unlocking(address, size, devices))
        return both_unlock(CUDA_SUCCESS);
    CUresult result = forward_unlocking(call);
    if (!result)
        range_reuse_on_granted_unlocking(address, size, devices);
    return both_unlock(result);
}

CUresult mappings_set_access(const struct call *call, CUdeviceptr address, size_t size,
                             const CUmemAccessDesc *access, size_t count)
{
    if (is_in_slab(address))
        return CUDA_ERROR_INVALID_VALUE;
    fence_pay();
    struct remedies remedies = {0};
    return WITH_REMEDIES(&remedies, set_access(call, address, size, devices_in(access, count)));
}

CUresult mappings_ask(const struct call *call, CUdeviceptr address)
{
    both_lock();
    range_reuse_reveal_unlocking(address);
    return both_unlock(forward_unlocking(call));
}

uint64_t mappings_reuse_number(CUdeviceptr address)
{
    ASSERT_LOCKED();
    const struct mapping *mapping = (struct mapping *)ranges_find(mappings, address, 1);
    return mapping ? mapping->reuse_number : 0;
}
