/*
 * Fits, splits and coalesces blocks inside slabs, in constant time.
 *
 * Free blocks are filed in bins by size: a row for each power of two, cut into equal columns, with
 * a bitmap over each. All metadata is host memory; the addresses are never touched. The heap owns
 * the blocks, its caller owns the slabs and does the locking.
 */
#pragma once

#include "pool/list.h"
#include "pool/sizes.h"

#include <stdint.h>

enum { HEAP_COLUMN_BITS = 5, HEAP_COLUMNS = 1 << HEAP_COLUMN_BITS, HEAP_ROWS = 13 };

/* A slab holds fewer granules than this. */
#define HEAP_MAX_GRANULES ((uint64_t)HEAP_COLUMNS << (HEAP_ROWS - 1))

struct slab;

struct block {
    uint64_t address, size;
    struct slab *slab;
    struct block *below, *above; /* the neighbours in the slab */
    struct link link;            /* in a bin while free; the holder's to use otherwise */
    void *point;                 /* what a parked block waits for */
    bool free;
};

struct slab {
    uint64_t base, size;
    struct block *lowest;
    struct heap *heap; /* null for a slab that is never split */
    struct link in_pool, in_cache;
    uint64_t empty_since;
    void *tag; /* the back end's own */
};

struct heap {
    unsigned granule_bits;
    uint32_t filled_rows, filled_columns[HEAP_ROWS];
    struct link bins[HEAP_ROWS][HEAP_COLUMNS];
};

void heap_init(struct heap *heap, unsigned granule_bits);

/* Returns a held block of at least `size` bytes, or null if none fits. */
struct block *heap_take(struct heap *heap, uint64_t size);

/* Gives what a held block has beyond `size` bytes to the heap. */
void heap_shrink(struct heap *heap, struct block *block, uint64_t size);

/* Frees a held block and merges it with free neighbours. The pointer is invalid afterwards. */
void heap_give(struct heap *heap, struct block *block);

/* Turns a free block into a held one. */
void heap_withdraw(struct heap *heap, struct block *block);

static inline bool slab_is_empty(const struct slab *slab)
{
    return slab->lowest->free && !slab->lowest->above;
}
