/* Advice, prefetches and attachment of managed memory, and which of its pages the host has. */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "entry.h"
#include "space.h"
#include "stream.h"

#undef cuMemAdvise
#undef cuMemPrefetchAsync

enum { PAGE = 4096, NEVER_PREFETCHED = 0, FROM_LOCATION = -CU_DEVICE_INVALID };

static CUresult find(CUdeviceptr address, size_t size, struct block **block)
{
    *block = space_block_at(address);
    bool is_inside = *block && size && size <= space_room_at(address);
    return is_inside && (*block)->chunk->origin.managed ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static size_t page_of(const struct block *block, CUdeviceptr address)
{
    return address / PAGE - block->range.start / PAGE;
}

/* Only this advice is modelled, and it holds for the whole block. */
ENTRY(cuMemAdvise, 8000, CONTEXT, (CUdeviceptr address, size_t size, int advice, CUdevice device),
      (address, size, advice, device))
{
    (void)device;
    struct block *block;
    TRY(find(address, size, &block));
    block->is_read_mostly = advice == CU_MEM_ADVISE_SET_READ_MOSTLY;
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuMemPrefetchAsync, _ptsz, 8000, CONTEXT,
             (CUdeviceptr address, size_t size, CUdevice device, CUstream name),
             (address, size, device, name))
{
    struct stream *stream;
    struct block *block;
    TRY(stream_find(name, &stream));
    TRY(find(address, size, &block));
    if (device == CU_DEVICE_CPU)
        block->chunk->is_on_host = true;
    else if (!space_touch(address))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (!block->prefetches)
        block->prefetches = zeroed(page_of(block, range_end(&block->range)) + 1);
    size_t first = page_of(block, address), last = page_of(block, address + size - 1);
    memset(block->prefetches + first, device + FROM_LOCATION, last - first + 1);
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuMemDiscardBatchAsync, _ptsz, 13000, CONTEXT,
             (CUdeviceptr * addresses, size_t *sizes, size_t count, unsigned long long flags,
              CUstream name),
             (addresses, sizes, count, flags, name))
{
    struct stream *stream;
    struct block *block;
    TRY(stream_find(name, &stream));
    for (size_t i = 0; i < count; i++)
        TRY(find(addresses[i], sizes[i], &block));
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

STREAM_ENTRY(cuStreamAttachMemAsync, _ptsz, 6000, CONTEXT,
             (CUstream name, CUdeviceptr address, size_t size, unsigned flags),
             (name, address, size, flags))
{
    (void)flags;
    struct stream *stream;
    TRY(stream_find(name, &stream));
    const struct block *block = space_block_starting(address, KIND_MANAGED);
    return block && (!size || size == block->size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static int last_prefetch(const struct block *block, CUdeviceptr address, size_t size)
{
    size_t first = page_of(block, address), last = page_of(block, address + size - 1);
    for (size_t page = first; block->prefetches && page <= last; page++)
        if (block->prefetches[page] != block->prefetches[first])
            return CU_DEVICE_INVALID;
    return (block->prefetches ? block->prefetches[first] : NEVER_PREFETCHED) - FROM_LOCATION;
}

ENTRY(cuMemRangeGetAttribute, 8000, CONTEXT,
      (int *out, size_t width, int attribute, CUdeviceptr address, size_t size),
      (out, width, attribute, address, size))
{
    struct block *block;
    TRY(find(address, size, &block));
    if (!out || width != sizeof *out)
        return CUDA_ERROR_INVALID_VALUE;
    if (attribute == CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY)
        *out = block->is_read_mostly;
    else if (attribute == CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION)
        *out = last_prefetch(block, address, size);
    else
        return CUDA_ERROR_NOT_SUPPORTED;
    return CUDA_SUCCESS;
}

ENTRY(cuMemRangeGetAttributes, 8000, CONTEXT,
      (int **out, const size_t *widths, const int *attributes, size_t count, CUdeviceptr address,
       size_t size),
      (out, widths, attributes, count, address, size))
{
    for (size_t i = 0; i < count; i++)
        TRY(do_cuMemRangeGetAttribute(out[i], widths[i], attributes[i], address, size));
    return CUDA_SUCCESS;
}

/* Managed memory is ordinary host memory here, so Linux would say that the host has all of it. */
__attribute__((visibility("default"))) int mincore(void *start, size_t len, unsigned char *vec)
{
    static struct entry entry = {.name = "mincore", .needs = ANYTIME};
    entry_begin(&entry);
    const struct block *block = space_block_at((uintptr_t)start);
    bool is_managed = block && block->chunk->origin.managed;
    if (is_managed)
        memset(vec, block->chunk->is_on_host, (len + PAGE - 1) / PAGE);
    entry_end(&entry);
    return is_managed ? 0 : (int)syscall(SYS_mincore, start, len, vec);
}
