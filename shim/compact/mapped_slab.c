#include "compact/mapped_slab.h"

#include "compact/former.h"
#include "compact/pieces.h"
#include "driver/own_call.h"
#include "movable/calls.h"

/* Spilled memory comes and goes in whole pieces, and a move holds other threads up. */
#define SPILLING_PIECE (64ULL << 20)

static CUresult add_piece(struct piece piece, CUdeviceptr base, const struct context *context)
{
    CUresult result = piece_create(&piece, context->device);
    if (!result)
        result = piece_map(&piece, base, context);
    piece_release(&piece);
    return result;
}

/* The driver refuses the last few pages that it calls free, so a little more may have to spill. */
static CUresult fill(const struct span *span, uint64_t on_device, CUdeviceptr base)
{
    uint64_t size = span->range.size, done = 0, retreat = POOL_PAGE;
    uint64_t most = options_spill(&state.options) ? SPILLING_PIECE : size;
    while (done < size) {
        uint64_t end = smaller(done < on_device ? on_device : size, done + most);
        struct piece piece = {done, end - done, .is_spilled = done >= on_device};
        CUresult result = add_piece(piece, base, span->context);
        if (!result) {
            done = end;
        } else if (result == CUDA_ERROR_OUT_OF_MEMORY && on_device < size && !piece.is_spilled) {
            on_device = end - smaller(retreat, piece.size);
            retreat *= 2;
        } else {
            if (done)
                PERSISTENTLY(movable_unmap(base, done));
            return result;
        }
    }
    return CUDA_SUCCESS;
}

static CUresult make(const struct span *span, uint64_t on_device, CUdeviceptr *base)
{
    uint64_t length = span->range.size + span->slack;
    CUresult result = DRIVER(cuMemAddressReserve)(base, length, 0, 0, 0);
    if (!result && (result = fill(span, on_device, *base)))
        PERSISTENTLY(DRIVER(cuMemAddressFree)(*base, length));
    return result;
}

/* The way back needs room for an anchor in the slab's last region. */
CUresult mapped_slab_make(struct span *span, uint64_t on_device, CUdeviceptr *base)
{
    static _Atomic uint64_t block_ids = 1ULL << 48; /* beyond the driver's */
    CUmemAllocationProp properties = piece_properties(span->context->device);
    if (!(span->former = malloc(sizeof *span->former)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    former_foresee(span->former, span->context, &properties, ++block_ids);
    span->is_mapped = true;
    span->slack = span->range.size % POOL_REGION ? 0 : POOL_PAGE;
    return OWN_CALL(NULL, make(span, on_device, base));
}

/* Addresses that cannot be given back are only lost. */
CUresult mapped_slab_end(const struct span *span)
{
    CUresult result = movable_unmap(span->range.base, span->range.size);
    if (!result)
        PERSISTENTLY(DRIVER(cuMemAddressFree)(span->range.base, span->range.size + span->slack));
    return result;
}
