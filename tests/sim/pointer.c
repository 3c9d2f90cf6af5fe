/* What the driver answers about an address. */
#include <string.h>
#include <sys/mman.h>

#include "entry.h"
#include "pool.h"
#include "space.h"

/* The last attribute, which headers before CUDA 12.8 lack. */
enum { IS_HW_DECOMPRESS_CAPABLE = 21, PAGE = 4096 };

struct answer {
    uint64_t value;
    size_t width;
};

static bool is_on_host(const struct origin *origin)
{
    return origin->kind == KIND_PINNED || origin->kind == KIND_REGISTERED;
}

static struct range range_of(const struct block *block)
{
    if (block->chunk->origin.kind == KIND_MAPPED)
        return addresses_at(block->range.start)->range;
    return (struct range){block->range.start, block->size};
}

static struct answer answer_for(const struct block *block, int attribute, CUdeviceptr address)
{
    const struct origin *origin = &block->chunk->origin;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return (struct answer){(uintptr_t)origin->context, 8};
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return (struct answer){is_on_host(origin) || origin->host_chunk ? CU_MEMORYTYPE_HOST
                                                                        : CU_MEMORYTYPE_DEVICE,
                               4};
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return (struct answer){address, 8};
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return (struct answer){is_on_host(origin) || origin->managed ? address : 0, 8};
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        return (struct answer){block->sync_memops, 4};
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        return (struct answer){block->id, 8};
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return (struct answer){origin->managed, 4};
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return (struct answer){
            (uint64_t)(pool_is_on_host(origin->pool) ? CU_DEVICE_INVALID : origin->device), 4};
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        return (struct answer){origin->kind == KIND_DEVICE || origin->rdma, 4};
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case IS_HW_DECOMPRESS_CAPABLE:
        return (struct answer){origin->kind == KIND_DEVICE, 4};
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return (struct answer){range_of(block).start, 8};
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return (struct answer){range_of(block).size, 8};
    case CU_POINTER_ATTRIBUTE_MAPPED:
        return (struct answer){1, 4};
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        return (struct answer){0, 8};
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        return (struct answer){CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE, 4};
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        return (struct answer){(uintptr_t)origin->pool, 8};
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return (struct answer){block->chunk->range.size, 8};
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return (struct answer){block->chunk->range.start, 8};
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        return (struct answer){block->chunk->id, 8};
    default:
        return (struct answer){0, 0};
    }
}

static struct answer answer_for_nothing(int attribute, CUdeviceptr address)
{
    struct chunk no_chunk = {0};
    size_t width = answer_for(&(struct block){.chunk = &no_chunk}, attribute, 0).width;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return (struct answer){address, width};
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return (struct answer){(uint64_t)CU_DEVICE_INVALID, width};
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return (struct answer){0, 0};
    default:
        return (struct answer){0, width};
    }
}

ENTRY(cuPointerGetAttribute, 4000, PLAIN, (void *out, int attribute, CUdeviceptr address),
      (out, attribute, address))
{
    struct block *block = space_block_at(address);
    if (!block || !out)
        return CUDA_ERROR_INVALID_VALUE;
    if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS) {
        *(CUDA_POINTER_ATTRIBUTE_P2P_TOKENS *)out =
            (CUDA_POINTER_ATTRIBUTE_P2P_TOKENS){block->chunk->id, 1};
        return CUDA_SUCCESS;
    }
    struct answer answer = answer_for(block, attribute, address);
    if (!answer.width || (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && !answer.value))
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(out, &answer.value, answer.width);
    return CUDA_SUCCESS;
}

ENTRY(cuPointerGetAttributes, 7000, PLAIN,
      (unsigned count, const int *attributes, void **out, CUdeviceptr address),
      (count, attributes, out, address))
{
    if (!count || !attributes || !out)
        return CUDA_ERROR_INVALID_VALUE;
    struct block *block = space_block_at(address);
    for (unsigned i = 0; i < count; i++) {
        if (attributes[i] < 1 || attributes[i] > IS_HW_DECOMPRESS_CAPABLE)
            return CUDA_ERROR_INVALID_VALUE;
        struct answer answer = block ? answer_for(block, attributes[i], address)
                                     : answer_for_nothing(attributes[i], address);
        memcpy(out[i], &answer.value, answer.width);
    }
    return CUDA_SUCCESS;
}

ENTRY(cuPointerSetAttribute, 6000, PLAIN, (const int *value, int attribute, CUdeviceptr address),
      (value, attribute, address))
{
    struct block *block = space_block_at(address);
    if (!block || !value || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return CUDA_ERROR_INVALID_VALUE;
    if (block->chunk->origin.kind == KIND_MAPPED)
        return CUDA_ERROR_NOT_SUPPORTED;
    block->sync_memops = *value;
    return CUDA_SUCCESS;
}

ENTRY(cuMemGetAddressRange_v2, 3020, CONTEXT,
      (CUdeviceptr * base, size_t *size, CUdeviceptr address), (base, size, address))
{
    struct block *block = space_block_at(address);
    if (!block)
        return CUDA_ERROR_NOT_FOUND;
    if (base)
        *base = block->chunk->origin.host_chunk ? 0 : block->range.start;
    if (size)
        *size = block->size;
    return CUDA_SUCCESS;
}

ENTRY(cuMemHostGetFlags, 2030, CONTEXT, (unsigned *flags, void *pointer), (flags, pointer))
{
    struct block *block = space_block_at((uintptr_t)pointer);
    bool is_mapped = block && block->chunk->origin.kind == KIND_MAPPED;
    if (!flags || !block || !(is_mapped || is_on_host(&block->chunk->origin)))
        return CUDA_ERROR_INVALID_VALUE;
    *flags = is_mapped ? CU_MEMHOSTALLOC_DEVICEMAP : block->chunk->origin.host_flags;
    return CUDA_SUCCESS;
}

ENTRY(cuMemHostGetDevicePointer_v2, 3020, CONTEXT,
      (CUdeviceptr * out, void *pointer, unsigned flags), (out, pointer, flags))
{
    if (!out || flags)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(do_cuMemHostGetFlags(&flags, pointer));
    *out = (uintptr_t)pointer;
    return CUDA_SUCCESS;
}

ENTRY(cuMemGetHandleForAddressRange, 11070, CONTEXT,
      (int *file, CUdeviceptr address, size_t size, CUmemRangeHandleType type,
       unsigned long long flags),
      (file, address, size, type, flags))
{
    struct block *block = space_block_at(address);
    if (block && block->chunk->origin.managed && block->chunk->origin.pool)
        die("%#llx is from a managed pool, where a dma-buf probe can crash the driver", address);
    if (!block || block->chunk->origin.kind != KIND_DEVICE || address % PAGE || !size ||
        size % PAGE || size > round_up(block->range.start + block->size, PAGE) - address ||
        type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags)
        return CUDA_ERROR_INVALID_VALUE;
    *file = memfd_create("simcuda-dma-buf", MFD_CLOEXEC);
    return *file < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}
