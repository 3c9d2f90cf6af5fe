#include "core/mappings.h"

#include "core/audit.h"
#include "core/exposure.h"
#include "core/fence.h"
#include "core/managed.h"
#include "core/pressure.h"
#include "core/ties.h"
#include "core/tracing.h"

#include <stdlib.h>

struct mapping {
    struct range range;
    CUmemGenericAllocationHandle handle;
    uint64_t record_id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct range *mappings;

/* Returns with both locks taken. */
static CUresult forward_and_lock(const struct call *call)
{
    pthread_mutex_lock(&lock);
    CUresult result = driver_forward(call);
    books_lock();
    return result;
}

static CUresult unlock(CUresult result)
{
    books_unlock();
    pthread_mutex_unlock(&lock);
    return result;
}

/* Null for an imported handle, whose memory is another process's. */
static struct record *record_of(CUmemGenericAllocationHandle handle)
{
    return table_find_start(&books.table, KIND_MAPPED, handle);
}

static void drop_reference(struct record *record)
{
    if (!record || --record->references)
        return;
    table_remove(&books.table, record);
    tracing_free(record, HOW_PLAIN, NULL);
    books.table.counters.driver_frees++;
    ties_cut(record);
    record_destroy(&books.table, record);
}

static CUresult create(const struct call *call, const CUmemGenericAllocationHandle *handle,
                       size_t size, struct device *device)
{
    books_lock();
    bool allowed = device_claim(device, size);
    books_unlock();
    if (!allowed)
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = forward_and_lock(call);
    device_unclaim(device, size);
    int ordinal = device ? device->ordinal : NO_DEVICE;
    struct record *record =
        result ? NULL : record_passed(&books.table, KIND_MAPPED, *handle, size, NULL, ordinal);
    if (record) {
        record->references = 1;
        table_insert(&books.table, record);
        tracing_alloc(record, NOT_POOLED, NULL, 0);
        books.table.counters.driver_allocs++;
    }
    return unlock(result);
}

CUresult mappings_create(const struct call *call, CUmemGenericAllocationHandle *handle, size_t size,
                         const CUmemAllocationProp *properties)
{
    if (!properties)
        return driver_forward(call);
    bool on_device = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    struct device *device = on_device ? device_get(properties->location.id) : NULL;
    struct pressure pressure = {.size = size, .device = device, .on_host = !on_device};
    struct site *site = NULL;
    if (books.audits && !audit_admit(KIND_MAPPED, size, &site))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result;
    do
        result = create(call, handle, size, device);
    while (result == CUDA_ERROR_OUT_OF_MEMORY && pressure_relieve(&pressure));
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        tracing_failure(KIND_MAPPED, size, device ? device->ordinal : NO_DEVICE);
    if (!result && site)
        audit_enter(KIND_MAPPED, *handle, site, 0);
    if (!result && on_device)
        managed_review(true);
    if (!result && !on_device)
        exposure_begin(WAIT_HOST_MEMORY, "cuMemCreate memory on the host");
    return result;
}

CUresult mappings_retain(const struct call *call, const CUmemGenericAllocationHandle *handle)
{
    CUresult result = forward_and_lock(call);
    struct record *record = result ? NULL : record_of(*handle);
    if (record)
        record->references++;
    return unlock(result);
}

CUresult mappings_release(const struct call *call, CUmemGenericAllocationHandle handle)
{
    fence_pay();
    CUresult result = forward_and_lock(call);
    if (!result)
        drop_reference(record_of(handle));
    return unlock(result);
}

static void forget_mappings(CUdeviceptr address, size_t size)
{
    for (struct range *range; (range = ranges_find(mappings, address, size));) {
        struct mapping *mapping = (struct mapping *)range;
        struct record *record = record_of(mapping->handle);
        if (record && record->id == mapping->record_id)
            drop_reference(record);
        ranges_remove(&mappings, range);
        free(mapping);
    }
}

/* Without host memory for the mapping, the record ends early: at the handle's release. */
static CUresult map(const struct call *call, CUdeviceptr address, size_t size,
                    CUmemGenericAllocationHandle handle)
{
    CUresult result = forward_and_lock(call);
    if (result)
        return unlock(result);
    forget_mappings(address, size);
    struct record *record = record_of(handle);
    struct mapping *mapping = record && size ? malloc(sizeof *mapping) : NULL;
    if (mapping) {
        *mapping = (struct mapping){{.base = address, .size = size}, handle, record->id};
        ranges_insert(&mappings, &mapping->range);
        record->references++;
    }
    return unlock(result);
}

CUresult mappings_map(const struct call *call, CUdeviceptr address, size_t size,
                      CUmemGenericAllocationHandle handle)
{
    struct pressure pressure = {0};
    CUresult result;
    do
        result = map(call, address, size, handle);
    while (result == CUDA_ERROR_OUT_OF_MEMORY && pressure_relieve(&pressure));
    return result;
}

CUresult mappings_unmap(const struct call *call, CUdeviceptr address, size_t size)
{
    fence_pay();
    CUresult result = forward_and_lock(call);
    if (!result)
        forget_mappings(address, size);
    return unlock(result);
}
