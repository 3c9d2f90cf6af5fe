/* Arrays that grow. */
#pragma once

#include "base/text.h"

#include <string.h>

/* The array, with at least `wanted` items. New ones are zero. */
static inline void *room_for(void *items, size_t *room, size_t wanted, size_t item_size)
{
    if (wanted <= *room)
        return items;
    size_t grown = wanted > 2 * *room ? wanted : 2 * *room;
    void *moved = allocate(grown * item_size);
    if (items)
        memcpy(moved, items, *room * item_size);
    free(items);
    *room = grown;
    return moved;
}
