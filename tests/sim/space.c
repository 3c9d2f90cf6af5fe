#include "space.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "ledger.h"
#include "store.h"

enum { ALIGNMENT = 512, DIRT = 0xdd, DIRTY_BYTES = 4096 };
#define POOL_GRANULE (32 * MIB)

static struct ranges chunks, blocks;

const struct ranges *space_chunks(void)
{
    return &chunks;
}

const struct ranges *space_blocks(void)
{
    return &blocks;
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

struct chunk *space_adopt(struct origin origin, CUdeviceptr address, size_t size, char *bytes)
{
    struct chunk *chunk = zeroed(sizeof *chunk);
    if (!address) {
        chunk->reservation = origin.pool ? addresses_take_regions(size) : addresses_take(size);
        if (!chunk->reservation)
            die("the address space is used up");
        address = chunk->reservation->range.start;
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
        addresses_free(chunk->reservation);
    free(chunk);
}

static void release_own_bytes(struct chunk *chunk)
{
    if (chunk->charged)
        ledger_refund(chunk->origin.device, chunk->range.size);
    if (chunk->stored)
        store_discard(chunk->store_offset, chunk->range.size);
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
    chunk->stored = origin.kind == KIND_DEVICE;
    if (chunk->stored)
        chunk->store_offset = chunk->range.start - addresses_arena().start;
    int no_file = origin.kind == KIND_PINNED ? SHARED_WITH_CHILDREN : -1;
    chunk->bytes = map_pages(address, size, PROT_READ | PROT_WRITE,
                             chunk->stored ? store_file() : no_file, chunk->store_offset);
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
        chunk->takes_more_blocks = shares || (origin.kind == KIND_DEVICE && size < GRANULE);
        room.start = chunk->range.start;
    }
    *block = new_block(chunk, room, size);
    if (shares || origin.kind != KIND_MANAGED)
        memset(chunk->bytes + (room.start - chunk->range.start), DIRT,
               size < DIRTY_BYTES ? size : DIRTY_BYTES);
    return CUDA_SUCCESS;
}

void space_free(struct block *block)
{
    struct chunk *chunk = block->chunk;
    ranges_remove(&blocks, &block->range);
    mark_clear(&block->freed);
    free(block->prefetches);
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
    return !addresses_are_ours(address) && !ranges_overlap(&chunks, address, 1);
}

static struct chunk *chunk_at(CUdeviceptr address)
{
    return (struct chunk *)ranges_overlap(&chunks, address, 1);
}

/* The mapping that goes on where this one ends, in the same reservation, or null. */
static struct chunk *next_in_run(const struct chunk *chunk)
{
    CUdeviceptr end = range_end(&chunk->range);
    if (chunk->origin.kind != KIND_MAPPED || addresses_at(end) != addresses_at(chunk->range.start))
        return NULL;
    return chunk_at(end);
}

size_t space_room_at(CUdeviceptr address)
{
    const struct block *block = space_block_at(address);
    if (!block)
        return 0;
    CUdeviceptr end = block->range.start + block->size;
    for (const struct chunk *chunk = block->chunk; (chunk = next_in_run(chunk));)
        end = range_end(&chunk->range);
    return end - address;
}

static bool may_touch(const struct context *user, const struct chunk *chunk)
{
    const struct origin *origin = &chunk->origin;
    if (origin->kind == KIND_MAPPED)
        return user ? chunk->granted & 1u << user->device : chunk->granted;
    if (!user || is_host_visible(origin) || origin->context == user)
        return true;
    return origin->device == user->device ? !origin->context : user->peers & 1u << origin->device;
}

static bool may_touch_up_to(const struct context *user, const struct chunk *chunk, CUdeviceptr end)
{
    for (; chunk && may_touch(user, chunk); chunk = next_in_run(chunk))
        if (end <= range_end(&chunk->range))
            return true;
    return false;
}

bool space_touch(CUdeviceptr address)
{
    struct chunk *chunk = chunk_at(address);
    if (!chunk || !chunk->origin.managed)
        return true;
    chunk->is_on_host = false;
    chunk->charged = chunk->charged || !ledger_charge(chunk->origin.device, chunk->range.size);
    return chunk->charged;
}

char *space_bytes(CUdeviceptr address, size_t size, const struct context *user)
{
    struct chunk *chunk = chunk_at(address);
    if (address + size < address || !may_touch_up_to(user, chunk, address + size) ||
        (user && !space_touch(address)))
        return NULL;
    return chunk->bytes + (address - chunk->range.start);
}

/* Also cuts `size` down to what the chunk holds from there. */
static struct stored stored_at(CUdeviceptr address, size_t *size)
{
    const struct chunk *chunk = chunk_at(address);
    size_t offset = address - chunk->range.start;
    if (*size > chunk->range.size - offset)
        *size = chunk->range.size - offset;
    return (struct stored){chunk->bytes + offset, chunk->store_offset + offset};
}

bool space_copy_stored(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    const struct chunk *target = chunk_at(to), *source = chunk_at(from);
    if (!target || !source || !target->stored || !source->stored)
        return false;
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = size - done;
        struct stored into = stored_at(to + done, &piece), out_of = stored_at(from + done, &piece);
        store_copy(into, out_of, piece);
    }
    return true;
}
