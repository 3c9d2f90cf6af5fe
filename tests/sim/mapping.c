#include "mapping.h"

#include <sys/mman.h>

#include "entry.h"
#include "ledger.h"
#include "space.h"
#include "store.h"

struct physical {
    struct handle handle;
    struct origin origin;
    CUmemAllocationProp properties;
    size_t size, store_offset;
    unsigned references; /* the program's, and one for each mapping */
};

static struct handle_type physical_type = {"allocation handle", sizeof(struct physical), NULL};

static bool is_whole_granules(size_t size)
{
    return size && size % GRANULE == 0;
}

size_t mapping_count_physical(void)
{
    size_t count = 0;
    for (void *physical = NULL; (physical = handle_next(&physical_type, physical));)
        count++;
    return count;
}

/* A locality domain has its device in the id's first byte, and takes that device's memory. */
static CUmemLocation without_domain(CUmemLocation location)
{
    enum { LOCALITY_DOMAIN = 6 };
    if ((int)location.type == LOCALITY_DOMAIN) {
        location.type = CU_MEM_LOCATION_TYPE_DEVICE;
        location.id &= UINT8_MAX;
    }
    return location;
}

/* The host has one NUMA node. */
static CUresult check_location(CUmemLocation location)
{
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        return device_check(location.id);
    bool on_host = location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA && settings()->version >= 12020;
    return on_host && !location.id ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(cuMemGetAllocationGranularity, 10020, MAPPING,
      (size_t * granularity, const CUmemAllocationProp *properties, int option),
      (granularity, properties, option))
{
    (void)option;
    *granularity = GRANULE;
    return check_location(properties->location);
}

ENTRY(cuMemCreate, 10020, MAPPING,
      (struct physical * *out, size_t size, const CUmemAllocationProp *properties,
       unsigned long long flags),
      (out, size, properties, flags))
{
    if (!is_whole_granules(size) || flags)
        return CUDA_ERROR_INVALID_VALUE;
    CUmemLocation location = without_domain(properties->location);
    TRY(check_location(location));
    struct origin origin = {
        .kind = KIND_MAPPED,
        .device = location.id,
        .host_chunk = location.type != CU_MEM_LOCATION_TYPE_DEVICE,
        .rdma = properties->allocFlags.gpuDirectRDMACapable,
    };
    if (!origin.host_chunk)
        TRY(ledger_charge(origin.device, size));
    else if (size > settings()->host_memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct physical *physical = handle_new(&physical_type, NULL);
    physical->origin = origin;
    physical->properties = *properties;
    physical->size = size;
    physical->store_offset = store_extend(size);
    physical->references = 1;
    *out = physical;
    return CUDA_SUCCESS;
}

ENTRY(cuMemRelease, 10020, MAPPING, (struct physical * physical), (physical))
{
    TRY(handle_check(&physical_type, physical));
    if (--physical->references)
        return CUDA_SUCCESS;
    store_discard(physical->store_offset, physical->size);
    if (!physical->origin.host_chunk)
        ledger_refund(physical->origin.device, physical->size);
    handle_end(physical);
    return CUDA_SUCCESS;
}

ENTRY(cuMemGetAllocationPropertiesFromHandle, 10020, MAPPING,
      (CUmemAllocationProp * out, struct physical *physical), (out, physical))
{
    TRY(handle_check(&physical_type, physical));
    *out = physical->properties;
    return CUDA_SUCCESS;
}

ENTRY(cuMemExportToShareableHandle, 10020, MAPPING,
      (int *out, struct physical *physical, int type, unsigned long long flags),
      (out, physical, type, flags))
{
    TRY(handle_check(&physical_type, physical));
    if (flags || type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
        !(physical->properties.requestedHandleTypes & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR))
        return CUDA_ERROR_INVALID_VALUE;
    *out = memfd_create("exported", MFD_CLOEXEC);
    return CUDA_SUCCESS;
}

ENTRY(cuMemRetainAllocationHandle, 11000, MAPPING, (struct physical * *out, void *address),
      (out, address))
{
    struct block *block = space_block_at((uintptr_t)address);
    if (!block || block->chunk->origin.kind != KIND_MAPPED)
        return CUDA_ERROR_INVALID_VALUE;
    *out = (struct physical *)block->chunk->source;
    (*out)->references++;
    return CUDA_SUCCESS;
}

ENTRY(cuMemAddressReserve, 10020, MAPPING,
      (CUdeviceptr * out, size_t size, size_t alignment, CUdeviceptr hint,
       unsigned long long flags),
      (out, size, alignment, hint, flags))
{
    if (!is_whole_granules(size) || alignment > GRANULE || flags)
        return CUDA_ERROR_INVALID_VALUE;
    struct reservation *reservation = addresses_reserve(size, hint);
    if (!reservation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *out = reservation->range.start;
    return CUDA_SUCCESS;
}

/* The range that the program has reserved around these addresses, if none of them is mapped. */
static struct reservation *vacant_reservation(CUdeviceptr address, size_t size)
{
    struct reservation *reservation = addresses_at(address);
    if (!reservation || reservation->holder != HOLDER_PROGRAM ||
        size > range_end(&reservation->range) - address ||
        ranges_overlap(space_chunks(), address, size))
        return NULL;
    return reservation;
}

ENTRY(cuMemAddressFree, 10020, MAPPING, (CUdeviceptr address, size_t size), (address, size))
{
    struct reservation *reservation = vacant_reservation(address, size);
    if (!reservation || reservation->range.size != size)
        return CUDA_ERROR_INVALID_VALUE;
    if (reservation->bytes)
        munmap(reservation->bytes, size);
    addresses_free(reservation);
    return CUDA_SUCCESS;
}

static void end_mapping(struct chunk *chunk)
{
    map_pages(chunk->bytes, chunk->range.size, PROT_NONE, -1, 0);
    do_cuMemRelease((struct physical *)chunk->source);
}

ENTRY(cuMemMap, 10020, MAPPING,
      (CUdeviceptr address, size_t size, size_t offset, struct physical *physical,
       unsigned long long flags),
      (address, size, offset, physical, flags))
{
    TRY(handle_check(&physical_type, physical));
    struct reservation *reservation = vacant_reservation(address, size);
    if (!reservation || size != physical->size || address % GRANULE || offset || flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (!reservation->bytes)
        reservation->bytes = map_pages(NULL, reservation->range.size, PROT_NONE, -1, 0);
    char *bytes = map_pages(reservation->bytes + (address - reservation->range.start), size,
                            PROT_READ | PROT_WRITE, store_file(), physical->store_offset);
    struct chunk *chunk = space_adopt(physical->origin, address, size, bytes);
    chunk->source = (uintptr_t)physical;
    chunk->release = end_mapping;
    chunk->stored = true;
    chunk->store_offset = physical->store_offset;
    physical->references++;
    space_place(chunk, 0, size);
    return CUDA_SUCCESS;
}

/* The range must be exactly a run of whole mappings. */
static CUresult check_mappings(CUdeviceptr address, size_t size)
{
    for (CUdeviceptr end = address + size; address < end;) {
        const struct block *block = space_block_starting(address, KIND_MAPPED);
        if (!block || range_end(&block->range) > end)
            return CUDA_ERROR_INVALID_VALUE;
        address += block->size;
    }
    return CUDA_SUCCESS;
}

static void set_access(struct chunk *chunk, const CUmemAccessDesc *access)
{
    if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE)
        chunk->granted &= ~(1u << access->location.id);
    else
        chunk->granted |= 1u << access->location.id;
}

ENTRY(cuMemSetAccess, 10020, MAPPING,
      (CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count),
      (address, size, access, count))
{
    if (!access || !count)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(check_mappings(address, size));
    for (size_t i = 0; i < count; i++) {
        if (access[i].location.type != CU_MEM_LOCATION_TYPE_DEVICE)
            return CUDA_ERROR_NOT_SUPPORTED;
        TRY(device_check(access[i].location.id));
    }
    for (CUdeviceptr at = address; at < address + size; at += space_block_at(at)->size)
        for (size_t i = 0; i < count; i++)
            set_access(space_block_at(at)->chunk, &access[i]);
    return CUDA_SUCCESS;
}

ENTRY(cuMemGetAccess, 10020, MAPPING,
      (unsigned long long *flags, const CUmemLocation *location, CUdeviceptr address),
      (flags, location, address))
{
    const struct block *block = space_block_at(address);
    if (!block || block->chunk->origin.kind != KIND_MAPPED)
        return CUDA_ERROR_INVALID_VALUE;
    *flags = block->chunk->granted >> location->id & 1 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : 0;
    return CUDA_SUCCESS;
}

ENTRY(cuMemUnmap, 10020, MAPPING, (CUdeviceptr address, size_t size), (address, size))
{
    TRY(check_mappings(address, size));
    for (CUdeviceptr end = address + size; address < end;) {
        struct block *block = space_block_at(address);
        address += block->size;
        space_free(block);
    }
    return CUDA_SUCCESS;
}
