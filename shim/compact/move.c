#include "compact/move.h"

#include "compact/addresses.h"
#include "driver/own_call.h"
#include "movable/calls.h"
#include "observe/host.h"

/* Where the pieces are mapped meanwhile, and what keeps the slab's addresses. */
struct scaffold {
    struct range aside;
    size_t mapped;
    struct anchors anchors;
};

/* The host's killer of processes may strike before the driver says that memory has run out. */
static CUresult create_aside(struct piece *piece, const struct device *device)
{
    if (!piece->is_on_host && !piece_create(piece, device))
        return CUDA_SUCCESS;
    piece->is_on_host = true;
    return piece->size < host_free_memory("") / 2 ? piece_create(piece, device)
                                                  : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult retain(struct piece *piece, CUdeviceptr base)
{
    CUresult result = movable_retain(&piece->handle, base + piece->offset);
    if (result)
        piece->handle = 0;
    return result;
}

static CUresult put_up(struct scaffold *scaffold, const struct move *move, bool pieces_exist)
{
    CUdeviceptr aside;
    CUresult result = DRIVER(cuMemAddressReserve)(&aside, move->slab.size, 0, 0, 0);
    if (result)
        return result;
    scaffold->aside = (struct range){.base = aside, .size = move->slab.size};
    for (; scaffold->mapped < move->count; scaffold->mapped++) {
        struct piece *piece = &move->pieces[scaffold->mapped];
        result = pieces_exist ? retain(piece, move->slab.base)
                              : create_aside(piece, move->context->device);
        if (result || (result = piece_map(piece, aside, move->context)))
            return result;
    }
    return CUDA_SUCCESS;
}

static enum move_outcome take_down(const struct scaffold *scaffold, const struct move *move,
                                   enum move_outcome outcome)
{
    for (size_t i = 0; i < move->count; i++) {
        struct piece *piece = &move->pieces[i];
        if (i < scaffold->mapped)
            PERSISTENTLY(movable_unmap(scaffold->aside.base + piece->offset, piece->size));
        piece_release(piece);
    }
    if (scaffold->aside.size)
        PERSISTENTLY(DRIVER(cuMemAddressFree)(scaffold->aside.base, scaffold->aside.size));
    addresses_lift(&scaffold->anchors);
    return outcome;
}

/* Puts a copy of a piece that is on the host in the slab, in the room that the slab has left. */
static CUresult bring_back(const struct move *move, struct piece piece, CUdeviceptr aside)
{
    piece.is_on_host = false;
    CUresult result = piece_create(&piece, move->context->device);
    if (!result)
        result = piece_map(&piece, move->slab.base, move->context);
    if (!result && (result = pieces_copy(&piece, 1, move->slab.base, aside, move->context)))
        PERSISTENTLY(movable_unmap(move->slab.base + piece.offset, piece.size));
    piece_release(&piece);
    return result;
}

/* Another process may have taken that room already. The piece then stays where it is. */
static CUresult map_in_slab(struct move *move, size_t count, CUdeviceptr aside)
{
    for (const struct piece *piece = move->pieces; piece < move->pieces + count; piece++) {
        if (piece->is_on_host && !PERSISTENTLY(bring_back(move, *piece, aside)))
            continue;
        CUresult result = PERSISTENTLY(piece_map(piece, move->slab.base, move->context));
        if (result)
            return result;
        if (piece->is_on_host)
            move->bytes_on_host += piece->size;
    }
    return CUDA_SUCCESS;
}

static CUresult free_slab(struct scaffold *scaffold, const struct move *move)
{
    if (move->is_mapped)
        return movable_unmap(move->slab.base, move->slab.size);
    CUresult result = addresses_anchor(&scaffold->anchors, move->slab, scaffold->aside);
    return result ? result : driver_free_listed_slab(move->slab.base);
}

static enum move_outcome try_pieces(struct move *move)
{
    struct scaffold scaffold = {0};
    if ((move->cause = put_up(&scaffold, move, false)) ||
        (move->cause = pieces_copy(move->pieces, move->count, scaffold.aside.base, move->slab.base,
                                   move->context)) ||
        (move->cause = free_slab(&scaffold, move)))
        return take_down(&scaffold, move, MOVE_NOT_MADE);

    if (move->is_mapped || !(move->cause = addresses_reserve(move->slab)))
        move->cause = map_in_slab(move, move->count, scaffold.aside.base);
    return take_down(&scaffold, move, move->cause ? MOVE_LOST : MOVE_DONE);
}

static uint64_t bytes_of_pieces(const struct move *move)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < move->count; i++)
        bytes += move->pieces[i].size;
    return bytes;
}

/* False if they are all there already, or the host lacks the room. */
static bool send_all_to_host(const struct move *move)
{
    bool was_on_device = false;
    if (bytes_of_pieces(move) >= host_free_memory("") / 2)
        return false;
    for (struct piece *piece = move->pieces; piece < move->pieces + move->count; piece++) {
        was_on_device |= !piece->is_on_host;
        piece->is_on_host = true;
    }
    return was_on_device;
}

/* Pieces may take the device's last pages, and mapping them needs some of those too. */
enum move_outcome move_to_pieces(struct move *move)
{
    enum move_outcome outcome = try_pieces(move);
    bool lacked_room = outcome == MOVE_NOT_MADE && move->cause == CUDA_ERROR_OUT_OF_MEMORY;
    return lacked_room && send_all_to_host(move) ? try_pieces(move) : outcome;
}

/* With no room for the slab beside its pieces, those wait on the host and give it theirs. */
static CUresult step_aside(struct scaffold *scaffold, const struct move *move)
{
    size_t available, total;
    uint64_t size = move->slab.size;
    CUresult result = DRIVER(cuMemGetInfo_v2)(&available, &total);
    if (result)
        return result;
    if (available >= size + MOVE_LAST_PAGES || available + bytes_of_pieces(move) < size ||
        movable_spilled_in(move->slab.base, size) || !send_all_to_host(move))
        return available < size ? CUDA_ERROR_OUT_OF_MEMORY : put_up(scaffold, move, true);
    result = put_up(scaffold, move, false);
    return result ? result
                  : pieces_copy(move->pieces, move->count, scaffold->aside.base, move->slab.base,
                                move->context);
}

/* Unmaps the pieces and frees the reservation, as far as it gets. */
static CUresult vacate(const struct move *move, size_t *unmapped)
{
    for (; *unmapped < move->count; ++*unmapped) {
        const struct piece *piece = &move->pieces[*unmapped];
        CUresult result = movable_unmap(move->slab.base + piece->offset, piece->size);
        if (result)
            return result;
    }
    return DRIVER(cuMemAddressFree)(move->slab.base, move->slab.size);
}

static CUresult allocate_and_fill(const struct move *move, CUdeviceptr aside)
{
    CUresult result = addresses_allocate(move->slab);
    if (!result &&
        (result = pieces_copy(move->pieces, move->count, move->slab.base, aside, move->context)))
        PERSISTENTLY(driver_free_listed_slab(move->slab.base));
    return result;
}

enum move_outcome move_to_allocation(struct move *move)
{
    struct scaffold scaffold = {0};
    if ((move->cause = step_aside(&scaffold, move)) ||
        (move->cause = addresses_anchor(&scaffold.anchors, move->slab, scaffold.aside)))
        return take_down(&scaffold, move, MOVE_NOT_MADE);

    size_t unmapped = 0;
    CUresult undone = CUDA_SUCCESS;
    if (!(move->cause = vacate(move, &unmapped))) {
        if (!(move->cause = allocate_and_fill(move, scaffold.aside.base)))
            return take_down(&scaffold, move, MOVE_DONE);
        undone = addresses_reserve(move->slab);
    }
    if (!undone)
        undone = map_in_slab(move, unmapped, scaffold.aside.base);
    if (undone)
        move->cause = undone;
    return take_down(&scaffold, move, undone ? MOVE_LOST : MOVE_NOT_MADE);
}
