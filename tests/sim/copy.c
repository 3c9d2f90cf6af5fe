/* Copies, memsets and stream memory operations, each as early or as late as its memory's kind
 * allows. */
#include <stdlib.h>
#include <string.h>

#include "entry.h"
#include "settings.h"
#include "space.h"
#include "stream.h"
#include "texture.h"

struct side {
    CUdeviceptr address;
    size_t pitch, slice;
};

struct transfer {
    struct side to, from;
    size_t width, height, depth;
    uint64_t pattern;
    size_t pattern_size; /* nonzero for a memset, which has no `from` */
};

_Static_assert(sizeof(struct transfer) <= sizeof((struct job){0}.payload), "a job holds it");

enum timing { BLOCKING, ASYNC };

static size_t extent(const struct transfer *transfer, struct side side)
{
    return (transfer->depth - 1) * side.slice + (transfer->height - 1) * side.pitch +
           transfer->width;
}

static char *bytes_of(const struct transfer *transfer, struct side side)
{
    return space_is_pageable(side.address)
               ? (char *)side.address
               : space_bytes(side.address, extent(transfer, side), NULL);
}

static void fill_row(char *row, const struct transfer *transfer)
{
    if (transfer->pattern_size == 1)
        memset(row, (int)transfer->pattern, transfer->width);
    else
        for (size_t x = 0; x < transfer->width; x += transfer->pattern_size)
            memcpy(row + x, &transfer->pattern, transfer->pattern_size);
}

static CUresult run_transfer(const struct job *job)
{
    struct transfer transfer;
    memcpy(&transfer, job->payload, sizeof transfer);
    char *to = bytes_of(&transfer, transfer.to);
    const char *from = transfer.pattern_size ? to : bytes_of(&transfer, transfer.from);
    if (!to || !from || (transfer.pattern_size && !space_touch(transfer.to.address)))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (!transfer.pattern_size && transfer.height * transfer.depth == 1 && transfer.width > MIB &&
        space_copy_stored(transfer.to.address, transfer.from.address, transfer.width))
        return CUDA_SUCCESS;
    for (size_t z = 0; z < transfer.depth; z++) {
        for (size_t y = 0; y < transfer.height; y++) {
            char *row = to + z * transfer.to.slice + y * transfer.to.pitch;
            if (transfer.pattern_size)
                fill_row(row, &transfer);
            else
                memmove(row, from + z * transfer.from.slice + y * transfer.from.pitch,
                        transfer.width);
        }
    }
    return CUDA_SUCCESS;
}

static bool is_in_bounds(const struct transfer *transfer, struct side side, bool may_be_pageable)
{
    size_t room = space_room_at(side.address);
    if (!room)
        return may_be_pageable && side.address && space_is_pageable(side.address);
    return extent(transfer, side) <= room;
}

static bool is_pinned(CUdeviceptr address)
{
    const struct block *block = space_block_at(address);
    return block && block->chunk->origin.host_flags;
}

static CUresult submit(struct transfer transfer, CUstream name, enum timing timing)
{
    struct stream *stream;
    TRY(stream_find(name, &stream));
    if (!transfer.width || !transfer.height || !transfer.depth)
        return CUDA_SUCCESS;
    bool copies = !transfer.pattern_size;
    if (!is_in_bounds(&transfer, transfer.to, copies) ||
        (copies && !is_in_bounds(&transfer, transfer.from, true)))
        return CUDA_ERROR_INVALID_VALUE;

    /* A GPU that reaches pageable memory may treat it as it does pinned memory. */
    bool stages = timing == BLOCKING || !settings()->pageable;
    bool waits = (stages && space_is_pageable(transfer.to.address)) ||
                 (timing == BLOCKING &&
                  (is_pinned(transfer.to.address) || is_pinned(transfer.from.address)));
    struct job job = {.run = run_transfer,
                      .type = copies ? CU_GRAPH_NODE_TYPE_MEMCPY : CU_GRAPH_NODE_TYPE_MEMSET};
    /* A pageable source is staged: the call returns before the bytes have reached the device. */
    if (copies && stages && space_is_pageable(transfer.from.address) && !stream->capture) {
        size_t size = extent(&transfer, transfer.from);
        if (timing == BLOCKING || size > settings()->upload_buffer)
            TRY(stream_sync(stream));
        job.owned = memcpy(resized(NULL, size), (void *)transfer.from.address, size);
        transfer.from.address = (uintptr_t)job.owned;
    }
    memcpy(job.payload, &transfer, sizeof transfer);
    CUresult result = stream_submit(stream, &job);
    if (result != CUDA_SUCCESS) {
        free(job.owned);
        return result;
    }
    return waits && !stream->capture ? stream_sync(stream) : CUDA_SUCCESS;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream name,
                     enum timing timing)
{
    struct transfer transfer = {
        .to.address = to, .from.address = from, .width = size, .height = 1, .depth = 1};
    return submit(transfer, name, timing);
}

/* Host and device pointers are passed alike, so the linear copies differ only in name. */
#define LINEAR_COPY(blocking, async, since)                                                        \
    STREAM_ENTRY(blocking, _ptds, since, CONTEXT | HELD,                                           \
                 (CUdeviceptr to, CUdeviceptr from, size_t size), (to, from, size))                \
    {                                                                                              \
        return copy(to, from, size, NULL, BLOCKING);                                               \
    }                                                                                              \
    STREAM_ENTRY(async, _ptsz, since, HELD,                                                        \
                 (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream name),                   \
                 (to, from, size, name))                                                           \
    {                                                                                              \
        return copy(to, from, size, name, ASYNC);                                                  \
    }

LINEAR_COPY(cuMemcpy, cuMemcpyAsync, 4000)
LINEAR_COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, 3020)
LINEAR_COPY(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, 3020)
LINEAR_COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, 3020)

STREAM_ENTRY(cuMemcpyPeerAsync, _ptsz, 4000, HELD,
             (CUdeviceptr to, struct context *to_context, CUdeviceptr from,
              struct context *from_context, size_t size, CUstream name),
             (to, to_context, from, from_context, size, name))
{
    TRY(context_check(to_context));
    TRY(context_check(from_context));
    return copy(to, from, size, name, ASYNC);
}

STREAM_ENTRY(cuMemcpyBatchAsync_v2, _ptsz, 13000, HELD,
             (const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes, size_t count,
              const void *attributes, const size_t *indices, size_t attribute_count, CUstream name),
             (to, from, sizes, count, attributes, indices, attribute_count, name))
{
    if (!attributes || !indices || !attribute_count || !name)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < count; i++)
        TRY(copy(to[i], from[i], sizes[i], name, ASYNC));
    return CUDA_SUCCESS;
}

static CUresult locate(struct side *side, CUmemorytype type, const void *host, CUarray array,
                       size_t rows)
{
    if (type == CU_MEMORYTYPE_HOST)
        side->address = (uintptr_t)host;
    else if (type == CU_MEMORYTYPE_ARRAY)
        TRY(array_storage(array, &side->address, &side->pitch));
    side->slice = side->pitch * rows;
    return CUDA_SUCCESS;
}

static CUresult copy_3d(const CUDA_MEMCPY3D *box, CUstream name, enum timing timing)
{
    struct side to = {box->dstDevice, box->dstPitch, 0}, from = {box->srcDevice, box->srcPitch, 0};
    TRY(locate(&to, box->dstMemoryType, box->dstHost, box->dstArray, box->dstHeight));
    TRY(locate(&from, box->srcMemoryType, box->srcHost, box->srcArray, box->srcHeight));
    to.address += box->dstZ * to.slice + box->dstY * to.pitch + box->dstXInBytes;
    from.address += box->srcZ * from.slice + box->srcY * from.pitch + box->srcXInBytes;
    return submit((struct transfer){to, from, box->WidthInBytes, box->Height, box->Depth, 0, 0},
                  name, timing);
}

static CUresult copy_2d(const CUDA_MEMCPY2D *area, CUstream name, enum timing timing)
{
    CUDA_MEMCPY3D box = {
        .srcXInBytes = area->srcXInBytes,
        .srcY = area->srcY,
        .srcMemoryType = area->srcMemoryType,
        .srcHost = area->srcHost,
        .srcDevice = area->srcDevice,
        .srcArray = area->srcArray,
        .srcPitch = area->srcPitch,
        .dstXInBytes = area->dstXInBytes,
        .dstY = area->dstY,
        .dstMemoryType = area->dstMemoryType,
        .dstHost = area->dstHost,
        .dstDevice = area->dstDevice,
        .dstArray = area->dstArray,
        .dstPitch = area->dstPitch,
        .WidthInBytes = area->WidthInBytes,
        .Height = area->Height,
        .Depth = 1,
    };
    return copy_3d(&box, name, timing);
}

STREAM_ENTRY(cuMemcpy2D_v2, _ptds, 3020, CONTEXT | HELD, (const CUDA_MEMCPY2D *area), (area))
{
    return copy_2d(area, NULL, BLOCKING);
}

STREAM_ENTRY(cuMemcpy2DAsync_v2, _ptsz, 3020, HELD, (const CUDA_MEMCPY2D *area, CUstream name),
             (area, name))
{
    return copy_2d(area, name, ASYNC);
}

STREAM_ENTRY(cuMemcpy3D_v2, _ptds, 3020, CONTEXT | HELD, (const CUDA_MEMCPY3D *box), (box))
{
    return copy_3d(box, NULL, BLOCKING);
}

STREAM_ENTRY(cuMemcpy3DAsync_v2, _ptsz, 3020, HELD, (const CUDA_MEMCPY3D *box, CUstream name),
             (box, name))
{
    return copy_3d(box, name, ASYNC);
}

static CUresult fill(CUdeviceptr to, uint64_t pattern, size_t pattern_size, size_t count,
                     CUstream name, enum timing timing)
{
    if (to % pattern_size)
        return CUDA_ERROR_INVALID_VALUE;
    struct transfer transfer = {{to, 0, 0}, {0}, count * pattern_size, 1, 1, pattern, pattern_size};
    return submit(transfer, name, timing);
}

#define MEMSET(blocking, async, type)                                                              \
    STREAM_ENTRY(blocking, _ptds, 3020, CONTEXT | HELD,                                            \
                 (CUdeviceptr to, type value, size_t count), (to, value, count))                   \
    {                                                                                              \
        return fill(to, value, sizeof value, count, NULL, BLOCKING);                               \
    }                                                                                              \
    STREAM_ENTRY(async, _ptsz, 3020, HELD,                                                         \
                 (CUdeviceptr to, type value, size_t count, CUstream name),                        \
                 (to, value, count, name))                                                         \
    {                                                                                              \
        return fill(to, value, sizeof value, count, name, ASYNC);                                  \
    }

MEMSET(cuMemsetD8_v2, cuMemsetD8Async, uint8_t)
MEMSET(cuMemsetD16_v2, cuMemsetD16Async, uint16_t)
MEMSET(cuMemsetD32_v2, cuMemsetD32Async, uint32_t)

STREAM_ENTRY(cuMemsetD2D32Async, _ptsz, 3020, HELD,
             (CUdeviceptr to, size_t pitch, uint32_t value, size_t width, size_t height,
              CUstream name),
             (to, pitch, value, width, height, name))
{
    struct transfer rows = {{to, pitch, 0}, {0},         width * sizeof value, height, 1,
                            value,          sizeof value};
    return submit(rows, name, ASYNC);
}

STREAM_ENTRY(cuStreamWriteValue32_v2, _ptsz, 11070, HELD,
             (CUstream name, CUdeviceptr to, uint32_t value, unsigned flags),
             (name, to, value, flags))
{
    (void)flags;
    return fill(to, value, sizeof value, 1, name, ASYNC);
}

STREAM_ENTRY(cuStreamWriteValue64_v2, _ptsz, 11070, HELD,
             (CUstream name, CUdeviceptr to, uint64_t value, unsigned flags),
             (name, to, value, flags))
{
    (void)flags;
    return fill(to, value, sizeof value, 1, name, ASYNC);
}

static CUresult run_wait(const struct job *job)
{
    const uint32_t *word = (uint32_t *)space_bytes(job->payload[0], sizeof *word, NULL);
    if (!word)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    return __atomic_load_n(word, __ATOMIC_ACQUIRE) == job->payload[1] ? CUDA_SUCCESS
                                                                      : CUDA_ERROR_NOT_READY;
}

STREAM_ENTRY(cuStreamWaitValue32_v2, _ptsz, 11070, HELD,
             (CUstream name, CUdeviceptr address, uint32_t value, unsigned flags),
             (name, address, value, flags))
{
    struct stream *stream;
    TRY(stream_find(name, &stream));
    if (flags != CU_STREAM_WAIT_VALUE_EQ)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct job job = {
        .run = run_wait, .type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .payload = {address, value}};
    return stream_submit(stream, &job);
}

STREAM_ENTRY(cuStreamBatchMemOp_v2, _ptsz, 11070, HELD,
             (CUstream name, unsigned count, const CUstreamBatchMemOpParams *operations,
              unsigned flags),
             (name, count, operations, flags))
{
    if (!count || count > 256 || !operations || flags)
        return CUDA_ERROR_INVALID_VALUE;
    for (const CUstreamBatchMemOpParams *at = operations; at < operations + count; at++) {
        if (at->operation != CU_STREAM_MEM_OP_WRITE_VALUE_32)
            return CUDA_ERROR_NOT_SUPPORTED;
        TRY(do_cuStreamWriteValue32_v2(name, at->writeValue.address, at->writeValue.value, 0));
    }
    return CUDA_SUCCESS;
}
