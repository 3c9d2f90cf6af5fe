/*
 * Fits, splits and coalesces blocks inside slabs, in constant time.
 *
 * Free blocks are filed in bins by size: a row for each power of two, cut into equal columns, with
 * a bitmap over each. All metadata is host memory; the addresses are never touched. The heap owns
 * the blocks, its caller owns the slabs and does the locking.
 */
#pragma once

#include "base/compiler.h"
#include "base/list.h"
#include "base/sizes.h"
#include "base/spares.h"

#include <stdint.h>

enum {
    HEAP_COLUMN_BITS = 5,
    HEAP_COLUMNS = 1 << HEAP_COLUMN_BITS,
    HEAP_ROWS = 13,
    HEAP_BINS = HEAP_ROWS * HEAP_COLUMNS
};

/*
 * Several heaps may share a slab, and tell their free blocks apart by a number. A hole that has no
 * memory under it is in none.
 */
enum { HEAP_NONE, HEAP_COMMON, HEAP_HOLE, HEAP_FIRST_CACHE };

/* A slab holds fewer granules than this. */
#define HEAP_MAX_GRANULES ((uint64_t)HEAP_COLUMNS << (HEAP_ROWS - 1))

struct slab;

struct block {
    uint64_t address, size;
    struct slab *slab;
    struct block *below, *above; /* the neighbours in the slab, or its rim */
    struct link link;            /* in a bin while free; the holder's to use otherwise */
    union {
        void *event;     /* what a parked block waits for */
        uint64_t ticket; /* the same in a stream cache; both halves of a split block have it */
    };
    uint32_t free_in; /* a heap's number, or HEAP_NONE while the block is held */
    uint16_t bin;
};

struct slab {
    uint64_t base, size;
    struct block rim;  /* never free; above the highest block and below the lowest */
    struct heap *heap; /* the common one; null for a slab that is not split */
    struct link in_pool, in_empty;
    uint64_t number, empty_since;
    uint64_t shape;   /* all that its next user must ask for alike, if its backing has shapes */
    uint64_t missing; /* the bytes with no memory under them; zero unless it is compacted */
    uint64_t gain;    /* for holes.c, while it chooses */
    bool is_mixed;    /* see placement.c */
    bool is_fixed;    /* something outside the process knows its memory, which must not move */
    void *tag;        /* the back end's own */
};

struct heap {
    unsigned granule_bits;
    uint32_t number, filled_rows, filled_columns[HEAP_ROWS];
    struct spares spares;
    struct link bins[HEAP_BINS];
};

void heap_init(struct heap *heap, unsigned granule_bits, uint32_t number);

/* Frees the heap's own host memory, but not its blocks. */
void heap_end(struct heap *heap);

/* The free block that best fits `size` bytes, which a slab could hold; or null. */
struct block *heap_find(struct heap *heap, uint64_t size);

/* The free blocks, roughly by size, from those that are about `size` bytes; then null. */
struct block *heap_first_from(struct heap *heap, uint64_t size);
struct block *heap_next(struct heap *heap, const struct block *block);

/* Turns a free block into a held one. */
void heap_withdraw(struct heap *heap, struct block *block);

/* Gives what a held block with no free neighbour has beyond `size` bytes to the heap. */
void heap_shrink(struct heap *heap, struct block *block, uint64_t size);

/* Both of those. */
void heap_carve(struct heap *heap, struct block *block, uint64_t size);

/* Frees a held block, merges it with this heap's free neighbours, and returns the result. */
struct block *heap_give(struct heap *heap, struct block *block);

/* Makes `block` a held one that fills the slab, whose base and size are set. */
static inline void slab_fill(struct slab *slab, struct block *block)
{
    *block = (struct block){slab->base, slab->size, slab, .below = &slab->rim, .above = &slab->rim};
    slab->rim = (struct block){.below = block, .above = block};
}

static inline struct block *slab_lowest(const struct slab *slab)
{
    return slab->rim.above;
}

static inline bool block_fills_slab(const struct block *block)
{
    return block->below == block->above;
}
