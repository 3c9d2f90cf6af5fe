#include "pool/heap.h"

#include <stdlib.h>

/* How many blocks of a bin are compared. The bound is what keeps a fit constant in time. */
enum { CANDIDATES = 8 };

struct bin {
    unsigned row, column;
};

static struct bin bin_for(const struct heap *heap, uint64_t size)
{
    uint64_t granules = size >> heap->granule_bits;
    if (granules < HEAP_COLUMNS)
        return (struct bin){0, (unsigned)granules};
    unsigned dropped = 63 - (unsigned)__builtin_clzll(granules) - HEAP_COLUMN_BITS;
    return (struct bin){dropped + 1, (unsigned)(granules >> dropped) - HEAP_COLUMNS};
}

static uint32_t bits_above(uint32_t bits, unsigned index)
{
    return bits & (~1U << index);
}

static uint64_t in_whole_granules(const struct heap *heap, uint64_t size)
{
    return round_up(size, 1ULL << heap->granule_bits);
}

static void file(struct heap *heap, struct block *block)
{
    struct bin bin = bin_for(heap, block->size);
    list_prepend(&heap->bins[bin.row][bin.column], &block->link);
    heap->filled_columns[bin.row] |= 1U << bin.column;
    heap->filled_rows |= 1U << bin.row;
    block->free = true;
}

void heap_withdraw(struct heap *heap, struct block *block)
{
    struct bin bin = bin_for(heap, block->size);
    list_remove(&block->link);
    block->free = false;
    if (!list_is_empty(&heap->bins[bin.row][bin.column]))
        return;
    heap->filled_columns[bin.row] &= ~(1U << bin.column);
    if (!heap->filled_columns[bin.row])
        heap->filled_rows &= ~(1U << bin.row);
}

static struct block *best_in(struct heap *heap, struct bin bin, uint64_t size)
{
    struct link *head = &heap->bins[bin.row][bin.column], *link = head->next;
    struct block *best = NULL;
    for (int seen = 0; link != head && seen < CANDIDATES; link = link->next, seen++) {
        struct block *block = OWNER_OF(link, struct block, link);
        if (block->size == size || bin.row <= 1) /* these rows have one size to a bin */
            return block;
        if (block->size > size && (!best || block->size < best->size))
            best = block;
    }
    return best;
}

static struct block *find_fit(struct heap *heap, uint64_t size)
{
    struct bin bin = bin_for(heap, size);
    struct block *block = best_in(heap, bin, size);
    if (block)
        return block;

    uint32_t columns = bits_above(heap->filled_columns[bin.row], bin.column);
    if (!columns) {
        uint32_t rows = bits_above(heap->filled_rows, bin.row);
        if (!rows)
            return NULL;
        bin.row = (unsigned)__builtin_ctz(rows);
        columns = heap->filled_columns[bin.row];
    }
    bin.column = (unsigned)__builtin_ctz(columns);
    return best_in(heap, bin, size);
}

void heap_init(struct heap *heap, unsigned granule_bits)
{
    *heap = (struct heap){.granule_bits = granule_bits};
    for (int row = 0; row < HEAP_ROWS; row++)
        for (int column = 0; column < HEAP_COLUMNS; column++)
            list_init(&heap->bins[row][column]);
}

void heap_shrink(struct heap *heap, struct block *block, uint64_t size)
{
    size = in_whole_granules(heap, size);
    if (block->size == size)
        return;
    struct block *rest = malloc(sizeof *rest);
    if (!rest)
        return; /* an oversized block serves as well */
    *rest = (struct block){.address = block->address + size,
                           .size = block->size - size,
                           .slab = block->slab,
                           .below = block,
                           .above = block->above};
    if (rest->above)
        rest->above->below = rest;
    block->above = rest;
    block->size = size;
    heap_give(heap, rest);
}

struct block *heap_take(struct heap *heap, uint64_t size)
{
    if (size > (HEAP_MAX_GRANULES - 1) << heap->granule_bits)
        return NULL;
    struct block *block = find_fit(heap, in_whole_granules(heap, size));
    if (!block)
        return NULL;
    heap_withdraw(heap, block);
    heap_shrink(heap, block, size);
    return block;
}

static void absorb_above(struct block *block)
{
    struct block *above = block->above;
    block->size += above->size;
    block->above = above->above;
    if (block->above)
        block->above->below = block;
    free(above);
}

void heap_give(struct heap *heap, struct block *block)
{
    if (block->above && block->above->free) {
        heap_withdraw(heap, block->above);
        absorb_above(block);
    }
    if (block->below && block->below->free) {
        block = block->below;
        heap_withdraw(heap, block);
        absorb_above(block);
    }
    file(heap, block);
}
