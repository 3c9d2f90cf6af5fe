/* A sorted set of address ranges that do not overlap. The caller owns the ranges themselves. */
#pragma once

#include "base.h"

struct range {
    CUdeviceptr start;
    size_t size;
};

struct ranges {
    struct range **items;
    size_t count;
};

void ranges_insert(struct ranges *set, struct range *range);
void ranges_remove(struct ranges *set, const struct range *range);
/* The lowest range that shares a byte with the given one, or null. */
struct range *ranges_overlap(const struct ranges *set, CUdeviceptr start, size_t size);
/* The lowest address in `within` with `size` free bytes after it, or 0. */
CUdeviceptr ranges_first_gap(const struct ranges *set, struct range within, size_t size);

static inline CUdeviceptr range_end(const struct range *range)
{
    return range->start + range->size;
}
