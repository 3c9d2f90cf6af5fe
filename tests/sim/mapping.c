/* Virtual memory management: physical memory, reserved addresses, and mappings between them. */
#include <sys/mman.h>

#include "entry.h"
#include "ledger.h"
#include "space.h"

struct physical {
    struct handle handle;
    int device;
    size_t size;
    char *bytes;
    unsigned references; /* the program's, and one for each mapping */
};

static struct handle_type physical_type = {"allocation handle", sizeof(struct physical), NULL};

static bool is_whole_granules(size_t size)
{
    return size && size % GRANULE == 0;
}

ENTRY(cuMemGetAllocationGranularity, 10020, PLAIN,
      (size_t * granularity, const CUmemAllocationProp *properties, int option),
      (granularity, properties, option))
{
    (void)option;
    *granularity = GRANULE;
    return device_check(properties->location.id);
}

ENTRY(cuMemCreate, 10020, PLAIN,
      (struct physical * *out, size_t size, const CUmemAllocationProp *properties,
       unsigned long long flags),
      (out, size, properties, flags))
{
    if (!is_whole_granules(size) || flags)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(device_check(properties->location.id));
    TRY(ledger_charge(properties->location.id, size));
    struct physical *physical = handle_new(&physical_type, NULL);
    physical->device = properties->location.id;
    physical->size = size;
    physical->bytes = map_pages(NULL, size, PROT_READ | PROT_WRITE, -1, 0);
    physical->references = 1;
    *out = physical;
    return CUDA_SUCCESS;
}

ENTRY(cuMemRelease, 10020, PLAIN, (struct physical * physical), (physical))
{
    TRY(handle_check(&physical_type, physical));
    if (--physical->references)
        return CUDA_SUCCESS;
    munmap(physical->bytes, physical->size);
    ledger_refund(physical->device, physical->size);
    handle_end(physical);
    return CUDA_SUCCESS;
}

ENTRY(cuMemRetainAllocationHandle, 11000, PLAIN, (struct physical * *out, void *address),
      (out, address))
{
    struct block *block = space_block_at((uintptr_t)address);
    if (!block || block->chunk->origin.kind != KIND_MAPPED)
        return CUDA_ERROR_INVALID_VALUE;
    *out = (struct physical *)block->chunk->source;
    (*out)->references++;
    return CUDA_SUCCESS;
}

ENTRY(cuMemAddressReserve, 10020, PLAIN,
      (CUdeviceptr * out, size_t size, size_t alignment, CUdeviceptr hint,
       unsigned long long flags),
      (out, size, alignment, hint, flags))
{
    (void)hint;
    if (!is_whole_granules(size) || alignment > GRANULE || flags)
        return CUDA_ERROR_INVALID_VALUE;
    struct range *reservation = space_reserve(size);
    if (!reservation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *out = reservation->start;
    return CUDA_SUCCESS;
}

ENTRY(cuMemAddressFree, 10020, PLAIN, (CUdeviceptr address, size_t size), (address, size))
{
    struct range *reservation = space_reservation_at(address);
    if (!reservation || reservation->start != address || reservation->size != size ||
        ranges_overlap(space_chunks(), address, size))
        return CUDA_ERROR_INVALID_VALUE;
    space_unreserve(reservation);
    return CUDA_SUCCESS;
}

static void drop_reference(struct chunk *chunk)
{
    do_cuMemRelease((struct physical *)chunk->source);
}

ENTRY(cuMemMap, 10020, PLAIN,
      (CUdeviceptr address, size_t size, size_t offset, struct physical *physical,
       unsigned long long flags),
      (address, size, offset, physical, flags))
{
    TRY(handle_check(&physical_type, physical));
    struct range *reservation = space_reservation_at(address);
    if (!reservation || size != physical->size || address + size > range_end(reservation) ||
        offset || flags || ranges_overlap(space_chunks(), address, size))
        return CUDA_ERROR_INVALID_VALUE;
    struct origin origin = {.kind = KIND_MAPPED, .device = physical->device};
    struct chunk *chunk = space_adopt(origin, address, size, physical->bytes);
    chunk->source = (uintptr_t)physical;
    chunk->release = drop_reference;
    chunk->forbidden = true;
    physical->references++;
    space_place(chunk, 0, size);
    return CUDA_SUCCESS;
}

/* The range must be exactly a run of whole mappings. */
static CUresult for_each_mapping(CUdeviceptr address, size_t size, void (*visit)(struct block *))
{
    for (CUdeviceptr end = address + size; address < end;) {
        struct block *block = space_block_starting(address, KIND_MAPPED);
        if (!block || range_end(&block->range) > end)
            return CUDA_ERROR_INVALID_VALUE;
        address += block->size;
        visit(block);
    }
    return CUDA_SUCCESS;
}

static void grant_access(struct block *block)
{
    block->chunk->forbidden = false;
}

ENTRY(cuMemSetAccess, 10020, PLAIN,
      (CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count),
      (address, size, access, count))
{
    return access && count ? for_each_mapping(address, size, grant_access)
                           : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(cuMemUnmap, 10020, PLAIN, (CUdeviceptr address, size_t size), (address, size))
{
    return for_each_mapping(address, size, space_free);
}
