/* Copies and memsets: where in each its stream and its addresses are, and how far it reaches. */
#include "hooks/hooks.h"

#include "cache/decay.h"
#include "copy/staging.h"
#include "memory/bounds.h"
#include "waits/visible_memory.h"
#include "waits/visible_work.h"

/* A struct or a table of pointers is searched; bulk data is not. */
enum { LARGEST_SEARCHED_UPLOAD = 1024 };

#define OUT_OF_BOUNDS CUDA_ERROR_INVALID_VALUE

/* Which of a call's arguments are which, from one; zero for one that it lacks. */
struct shape {
    uint8_t to, from, count, pitch, rows;
    uint8_t unit;      /* the bytes of what is counted */
    uint8_t direction; /* in which it may be staged */
    bool is_async;
};

/* clang-format off */
#define BLOCKING(name, ...) [CALL_##name] = {__VA_ARGS__}, [CALL_##name##_ptds] = {__VA_ARGS__}
#define ASYNC(name, ...) \
    [CALL_##name] = {__VA_ARGS__, .is_async = true}, \
    [CALL_##name##_ptsz] = {__VA_ARGS__, .is_async = true}
#define COPY .to = 1, .from = 2, .count = 3, .unit = 1
#define EITHER COPY, .direction = DIRECTION_EITHER
#define UP COPY, .direction = DIRECTION_UP
#define DOWN COPY, .direction = DIRECTION_DOWN
#define PEER_COPY .to = 1, .from = 3, .count = 5, .unit = 1
#define TO_ARRAY .from = 3, .count = 4, .unit = 1
#define FROM_ARRAY .to = 1, .count = 4, .unit = 1
#define SET(bytes) .to = 1, .count = 3, .unit = (bytes)
#define SET_2D(bytes) .to = 1, .pitch = 2, .count = 4, .rows = 5, .unit = (bytes)

static const struct shape shapes[CALLS] = {
    BLOCKING(cuMemcpy, EITHER),             ASYNC(cuMemcpyAsync, EITHER),
    BLOCKING(cuMemcpyHtoD_v2, UP),          ASYNC(cuMemcpyHtoDAsync_v2, UP),
    BLOCKING(cuMemcpyDtoH_v2, DOWN),        ASYNC(cuMemcpyDtoHAsync_v2, DOWN),
    BLOCKING(cuMemcpyDtoD_v2, COPY),        ASYNC(cuMemcpyDtoDAsync_v2, COPY),
    BLOCKING(cuMemcpyPeer, PEER_COPY),      ASYNC(cuMemcpyPeerAsync, PEER_COPY),
    BLOCKING(cuMemcpyHtoA_v2, TO_ARRAY),    ASYNC(cuMemcpyHtoAAsync_v2, TO_ARRAY),
    BLOCKING(cuMemcpyAtoH_v2, FROM_ARRAY),  ASYNC(cuMemcpyAtoHAsync_v2, FROM_ARRAY),
    BLOCKING(cuMemcpyDtoA_v2, TO_ARRAY),    BLOCKING(cuMemcpyAtoD_v2, FROM_ARRAY),
    BLOCKING(cuMemsetD8_v2, SET(1)),        ASYNC(cuMemsetD8Async, SET(1)),
    BLOCKING(cuMemsetD16_v2, SET(2)),       ASYNC(cuMemsetD16Async, SET(2)),
    BLOCKING(cuMemsetD32_v2, SET(4)),       ASYNC(cuMemsetD32Async, SET(4)),
    BLOCKING(cuMemsetD2D8_v2, SET_2D(1)),   ASYNC(cuMemsetD2D8Async, SET_2D(1)),
    BLOCKING(cuMemsetD2D16_v2, SET_2D(2)),  ASYNC(cuMemsetD2D16Async, SET_2D(2)),
    BLOCKING(cuMemsetD2D32_v2, SET_2D(4)),  ASYNC(cuMemsetD2D32Async, SET_2D(4)),
};
/* clang-format on */

static uint64_t argument(const struct call *call, unsigned number)
{
    return call->word[number - 1];
}

static bool is_in_bounds(const struct call *call)
{
    const struct shape *shape = &shapes[call->id];
    ASSERT(call->id < CALLS && shape->count);
    uint64_t size = argument(call, shape->count) * shape->unit;
    if (shape->rows && !argument(call, shape->rows))
        return true;
    if (shape->rows && size)
        size += (argument(call, shape->rows) - 1) * argument(call, shape->pitch);
    return (!shape->to || bounds_allow(argument(call, shape->to), size)) &&
           (!shape->from || bounds_allow(argument(call, shape->from), size));
}

static uint64_t address_or_none(const struct call *call, unsigned number)
{
    return number ? argument(call, number) : 0;
}

__attribute__((noinline)) static CUresult stage_and_send(const struct call *call, hook *send)
{
    const struct shape *shape = &shapes[call->id];
    uint64_t done = staging_copy(call, shape->direction, shape->is_async);
    if (done)
        decay_arm(); /* for the ring */
    return done == call->word[2] ? CUDA_SUCCESS : send(call);
}

/* `send` gets the whole call unless all is staged: the driver judges a copy by its first byte. */
static CUresult check_and_send(const struct call *call, hook *send)
{
    if (!is_in_bounds(call))
        return OUT_OF_BOUNDS;
    bool is_large = shapes[call->id].direction && call->word[2] >= PACE_LEAST_COPY;
    return is_large ? stage_and_send(call, send) : send(call);
}

static CUresult touch(const struct call *call, CUstream stream)
{
    const struct shape *shape = &shapes[call->id];
    uint64_t ends[] = {address_or_none(call, shape->to), address_or_none(call, shape->from)};
    return visible_work_touch(call, stream, ends, sizeof ends);
}

CUresult hook_touch(const struct call *call)
{
    return is_in_bounds(call) ? touch(call, NULL) : OUT_OF_BOUNDS;
}

static CUresult touch_on_stream(const struct call *call)
{
    return touch(call, call_stream(call, 3));
}

CUresult hook_touch_on_stream(const struct call *call)
{
    return check_and_send(call, touch_on_stream);
}

/* A synchronous copy is done with the host's side when it returns. */
CUresult hook_copy_with_host(const struct call *call)
{
    return check_and_send(call, hook_submit);
}

static CUresult uploaded(const struct call *call, CUresult result)
{
    if (!result && call->word[2] <= LARGEST_SEARCHED_UPLOAD && visible_work_matters())
        visible_on_upload(call->word[1], call->word[2]);
    return result;
}

CUresult hook_copy(const struct call *call)
{
    return uploaded(call, hook_copy_with_host(call));
}

/* Its target is taken for device memory, even if it is pinned. */
static CUresult touch_target(const struct call *call)
{
    return visible_work_touch(call, NULL, call->word, sizeof *call->word);
}

CUresult hook_upload(const struct call *call)
{
    return uploaded(call, check_and_send(call, touch_target));
}

CUresult hook_upload_async(const struct call *call)
{
    return uploaded(call, hook_touch_on_stream(call));
}

/* One side of a 2D or 3D copy. Only part of a pitched buffer may be registered. */
struct box_side {
    bool is_array;
    uint64_t corner, pitch, rows_in_a_slice;
};

#define BOX_SIDE(copy, side, rows_before, rows)                                                    \
    {                                                                                              \
        (copy)->side##MemoryType == CU_MEMORYTYPE_ARRAY,                                           \
            ((copy)->side##MemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)(copy)->side##Host        \
                                                            : (copy)->side##Device) +              \
                (rows_before) * (copy)->side##Pitch + (copy)->side##XInBytes,                      \
            (copy)->side##Pitch, (rows)                                                            \
    }

struct box {
    uint64_t width, height, depth;
    struct box_side from, to;
};

static bool side_is_in_bounds(const struct box *box, struct box_side side)
{
    if (side.is_array || !box->width || !box->height || !box->depth)
        return true;
    uint64_t last_row = (box->depth - 1) * side.rows_in_a_slice + box->height - 1;
    return bounds_allow(side.corner, last_row * side.pitch + box->width);
}

static CUresult copy_box(const struct call *call, CUstream stream, const struct box *box)
{
    if (!side_is_in_bounds(box, box->from) || !side_is_in_bounds(box, box->to))
        return OUT_OF_BOUNDS;
    uint64_t corners[] = {box->from.corner, box->to.corner};
    return visible_work_touch(call, stream, corners, sizeof corners);
}

static CUresult copy_2d(const struct call *call, CUstream stream)
{
    const CUDA_MEMCPY2D *copy = call_pointer(call, 0);
    if (!copy)
        return hook_submit(call);
    struct box box = {copy->WidthInBytes, copy->Height, 1, BOX_SIDE(copy, src, copy->srcY, 0),
                      BOX_SIDE(copy, dst, copy->dstY, 0)};
    return copy_box(call, stream, &box);
}

_Static_assert(offsetof(CUDA_MEMCPY3D, dstHeight) == offsetof(CUDA_MEMCPY3D_PEER, dstHeight) &&
                   offsetof(CUDA_MEMCPY3D, Depth) == offsetof(CUDA_MEMCPY3D_PEER, Depth),
               "one hook serves both");

static CUresult copy_3d(const struct call *call, CUstream stream)
{
    const CUDA_MEMCPY3D *copy = call_pointer(call, 0);
    if (!copy)
        return hook_submit(call);
    struct box box = {
        copy->WidthInBytes, copy->Height, copy->Depth,
        BOX_SIDE(copy, src, copy->srcZ * copy->srcHeight + copy->srcY, copy->srcHeight),
        BOX_SIDE(copy, dst, copy->dstZ * copy->dstHeight + copy->dstY, copy->dstHeight)};
    return copy_box(call, stream, &box);
}

CUresult hook_copy_2d(const struct call *call)
{
    return copy_2d(call, NULL);
}

CUresult hook_copy_2d_async(const struct call *call)
{
    return copy_2d(call, call_stream(call, 1));
}

CUresult hook_copy_3d(const struct call *call)
{
    return copy_3d(call, NULL);
}

CUresult hook_copy_3d_async(const struct call *call)
{
    return copy_3d(call, call_stream(call, 1));
}

/* The driver refuses a batch with no attributes, and need not have read its arrays then. */
CUresult hook_copy_batch(const struct call *call)
{
    const CUdeviceptr *to = call_pointer(call, 0), *from = call_pointer(call, 1);
    const size_t *sizes = call_pointer(call, 2);
    size_t count = to && from && sizes && call_pointer(call, 4) ? call->word[3] : 0;
    for (size_t i = 0; i < count; i++)
        if (!bounds_allow(to[i], sizes[i]) || !bounds_allow(from[i], sizes[i]))
            return OUT_OF_BOUNDS;
    return hook_submit_batch(call);
}

#define ENDS_OF_BOX(copy, depth)                                                                   \
    (struct copy_ends)                                                                             \
    {                                                                                              \
        BOX_START(copy, dst), BOX_START(copy, src), (copy)->WidthInBytes *(copy)->Height *(depth)  \
    }
#define BOX_START(copy, side)                                                                      \
    ((copy)->side##MemoryType == CU_MEMORYTYPE_HOST      ? (uintptr_t)(copy)->side##Host           \
     : (copy)->side##MemoryType == CU_MEMORYTYPE_UNIFIED ? (copy)->side##Device                    \
                                                         : 0)

struct copy_ends copies_ends(const struct call *call, hook *handle)
{
    const CUDA_MEMCPY2D *flat = call_pointer(call, 0);
    const CUDA_MEMCPY3D *deep = call_pointer(call, 0);
    if (flat && (handle == hook_copy_2d || handle == hook_copy_2d_async))
        return ENDS_OF_BOX(flat, 1);
    if (deep && (handle == hook_copy_3d || handle == hook_copy_3d_async))
        return ENDS_OF_BOX(deep, deep->Depth);
    const struct shape *shape = &shapes[call->id];
    if (!shape->count)
        return (struct copy_ends){0};
    return (struct copy_ends){address_or_none(call, shape->to), address_or_none(call, shape->from),
                              argument(call, shape->count)};
}
