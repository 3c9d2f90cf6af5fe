#include "ranges.h"

#include <string.h>

static size_t first_ending_after(const struct ranges *set, CUdeviceptr address)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (range_end(set->items[middle]) > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void ranges_insert(struct ranges *set, struct range *range)
{
    size_t at = first_ending_after(set, range->start);
    set->items = resized(set->items, (set->count + 1) * sizeof *set->items);
    memmove(set->items + at + 1, set->items + at, (set->count++ - at) * sizeof *set->items);
    set->items[at] = range;
}

void ranges_remove(struct ranges *set, const struct range *range)
{
    size_t at = first_ending_after(set, range->start);
    memmove(set->items + at, set->items + at + 1, (--set->count - at) * sizeof *set->items);
}

struct range *ranges_overlap(const struct ranges *set, CUdeviceptr start, size_t size)
{
    size_t at = first_ending_after(set, start);
    return at < set->count && set->items[at]->start < start + size ? set->items[at] : NULL;
}

CUdeviceptr ranges_first_gap(const struct ranges *set, struct range within, size_t size)
{
    CUdeviceptr gap = within.start;
    for (size_t at = first_ending_after(set, gap);
         at < set->count && set->items[at]->start < gap + size; at++)
        gap = range_end(set->items[at]);
    return gap + size <= range_end(&within) ? gap : 0;
}
