#include "space.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ledger.h"

enum { ALIGNMENT = 512, DIRT = 0xdd, DIRTY_BYTES = 4096 };
#define POOL_GRANULE (32 * MIB)

static struct range arena;
static struct ranges reservations, chunks, blocks;
static int file;

static void open_arena(void)
{
    size_t device_memory = settings()->memory * (size_t)settings()->devices;
    arena.size = round_up(2 * (device_memory + settings()->host_memory), GIB);
    arena.start =
        round_up((uintptr_t)map_pages(NULL, arena.size + GRANULE, PROT_NONE, -1, 0), GRANULE);
    file = memfd_create("simcuda-memory", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)arena.size) != 0)
        die("cannot make the device memory's file: %s", strerror(errno));
}

const struct ranges *space_chunks(void)
{
    return &chunks;
}

const struct ranges *space_blocks(void)
{
    return &blocks;
}

int space_file(void)
{
    return file;
}

size_t space_file_offset(const struct chunk *chunk)
{
    return chunk->range.start - arena.start;
}

struct origin origin_here(enum kind kind)
{
    struct context *context = context_current()->owner;
    return (struct origin){.kind = kind,
                           .context = context,
                           .device = context->device,
                           .managed = kind == KIND_MANAGED};
}

static bool origins_equal(const struct origin *a, const struct origin *b)
{
    return a->kind == b->kind && a->context == b->context && a->pool == b->pool &&
           a->host_flags == b->host_flags;
}

static bool is_host_visible(const struct origin *origin)
{
    return origin->managed || origin->kind == KIND_PINNED || origin->kind == KIND_REGISTERED;
}

struct range *space_reserve(size_t size)
{
    if (!arena.size)
        open_arena();
    size = round_up(size, GRANULE);
    CUdeviceptr start = ranges_first_gap(&reservations, arena, size);
    if (!start)
        return NULL;
    struct range *reservation = zeroed(sizeof *reservation);
    *reservation = (struct range){start, size};
    ranges_insert(&reservations, reservation);
    return reservation;
}

void space_unreserve(struct range *reservation)
{
    ranges_remove(&reservations, reservation);
    free(reservation);
}

struct range *space_reservation_at(CUdeviceptr address)
{
    return ranges_overlap(&reservations, address, 1);
}

struct chunk *space_adopt(struct origin origin, CUdeviceptr address, size_t size, char *bytes)
{
    struct chunk *chunk = zeroed(sizeof *chunk);
    if (!address) {
        chunk->reservation = space_reserve(size);
        if (!chunk->reservation)
            die("the address space is used up");
        address = chunk->reservation->start;
    }
    chunk->range = (struct range){address, size};
    chunk->origin = origin;
    chunk->id = next_id();
    chunk->bytes = bytes;
    ranges_insert(&chunks, &chunk->range);
    return chunk;
}

void space_release(struct chunk *chunk)
{
    if (chunk->release)
        chunk->release(chunk);
    ranges_remove(&chunks, &chunk->range);
    if (chunk->reservation)
        space_unreserve(chunk->reservation);
    free(chunk);
}

static void release_own_bytes(struct chunk *chunk)
{
    if (chunk->charged)
        ledger_refund(chunk->origin.device, chunk->range.size);
    if (chunk->origin.kind == KIND_DEVICE)
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)space_file_offset(chunk),
                  (off_t)chunk->range.size);
    if (is_host_visible(&chunk->origin))
        map_pages(chunk->bytes, chunk->range.size, PROT_NONE, -1, 0);
    else
        munmap(chunk->bytes, chunk->range.size);
}

static CUresult new_chunk(struct origin origin, size_t size, struct chunk **out)
{
    bool charged = !is_host_visible(&origin);
    if (charged)
        TRY(ledger_charge(origin.device, size));
    struct chunk *chunk = space_adopt(origin, 0, size, NULL);
    chunk->charged = charged;
    void *address = is_host_visible(&origin) ? (void *)chunk->range.start : NULL;
    bool in_file = origin.kind == KIND_DEVICE;
    chunk->bytes = map_pages(address, size, PROT_READ | PROT_WRITE, in_file ? file : -1,
                             in_file ? space_file_offset(chunk) : 0);
    chunk->release = release_own_bytes;
    *out = chunk;
    return CUDA_SUCCESS;
}

static struct block *new_block(struct chunk *chunk, struct range range, size_t size)
{
    struct block *block = zeroed(sizeof *block);
    *block = (struct block){.range = range, .size = size, .chunk = chunk, .id = next_id()};
    ranges_insert(&blocks, &block->range);
    chunk->blocks++;
    return block;
}

struct block *space_place(struct chunk *chunk, size_t offset, size_t size)
{
    struct range range = {chunk->range.start + offset, size};
    return ranges_overlap(&blocks, range.start, size) ? NULL : new_block(chunk, range, size);
}

static struct chunk *chunk_with_room(const struct origin *origin, struct range *room)
{
    for (size_t i = 0; i < chunks.count; i++) {
        struct chunk *chunk = (struct chunk *)chunks.items[i];
        if (!chunk->takes_more_blocks || !origins_equal(&chunk->origin, origin))
            continue;
        room->start = ranges_first_gap(&blocks, chunk->range, room->size);
        if (room->start)
            return chunk;
    }
    return NULL;
}

CUresult space_allocate(struct origin origin, size_t size, struct block **block)
{
    if (size > (origin.kind == KIND_PINNED ? settings()->host_memory : settings()->memory))
        return CUDA_ERROR_OUT_OF_MEMORY;
    bool shares = origin.pool || size <= MIB;
    struct range room = {0, round_up(size, ALIGNMENT)};
    struct chunk *chunk = shares ? chunk_with_room(&origin, &room) : NULL;
    if (!chunk) {
        TRY(new_chunk(origin, round_up(size, origin.pool ? POOL_GRANULE : GRANULE), &chunk));
        chunk->takes_more_blocks = shares;
        room.start = chunk->range.start;
    }
    *block = new_block(chunk, room, size);
    memset(chunk->bytes + (room.start - chunk->range.start), DIRT,
           size < DIRTY_BYTES ? size : DIRTY_BYTES);
    return CUDA_SUCCESS;
}

void space_free(struct block *block)
{
    struct chunk *chunk = block->chunk;
    ranges_remove(&blocks, &block->range);
    mark_clear(&block->freed);
    free(block);
    if (!--chunk->blocks && !chunk->origin.pool)
        space_release(chunk);
}

void space_end_context(const struct context *context)
{
    for (size_t i = blocks.count; i--;) {
        struct block *block = (struct block *)blocks.items[i];
        if (block->chunk->origin.context == context)
            space_free(block);
    }
}

struct block *space_block_at(CUdeviceptr address)
{
    struct block *block = (struct block *)ranges_overlap(&blocks, address, 1);
    if (!block || address - block->range.start >= block->size)
        return NULL;
    /* A cuMemAlloc block that was freed async still answers until a sync. */
    return block->freed_on && block->chunk->origin.pool ? NULL : block;
}

struct block *space_block_starting(CUdeviceptr address, enum kind kind)
{
    struct block *block = space_block_at(address);
    bool matches = block && block->range.start == address && block->chunk->origin.kind == kind;
    return matches && !block->variable ? block : NULL;
}

bool space_is_pageable(CUdeviceptr address)
{
    return address - arena.start >= arena.size && !ranges_overlap(&chunks, address, 1);
}

static bool may_touch(const struct context *user, const struct origin *origin)
{
    if (is_host_visible(origin) || origin->context == user)
        return true;
    return origin->device == user->device ? !origin->context : user->peers & 1u << origin->device;
}

char *space_bytes(CUdeviceptr address, size_t size, const struct context *user)
{
    struct chunk *chunk = (struct chunk *)ranges_overlap(&chunks, address, 1);
    if (!chunk || chunk->forbidden || size > range_end(&chunk->range) - address ||
        (user && !may_touch(user, &chunk->origin)))
        return NULL;
    if (user && chunk->origin.managed && !chunk->charged) {
        if (ledger_charge(chunk->origin.device, chunk->range.size))
            return NULL;
        chunk->charged = true;
    }
    return chunk->bytes + (address - chunk->range.start);
}
