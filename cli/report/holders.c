#include "report/holders.h"

#include "report/room.h"
#include "report/tally.h"

#define ORDER(first, second) (((first) > (second)) - ((first) < (second)))

enum { LEAST_ROOM = 16 };

struct holder holder_of(const struct allocation *block, struct scope_path *scopes)
{
    return (struct holder){.bytes = block->size,
                           .blocks = 1,
                           .block_bytes = block->site ? 0 : block->size,
                           .scopes = scopes,
                           .site = block->site,
                           .device = block->device,
                           .kind = block->kind};
}

static int by_identity(const void *first, const void *second)
{
    const struct holder *one = first, *other = second;
    if (one->site != other->site)
        return ORDER(one->site, other->site);
    if (one->block_bytes != other->block_bytes)
        return ORDER(one->block_bytes, other->block_bytes);
    if (one->kind != other->kind)
        return ORDER(one->kind, other->kind);
    if (one->device != other->device)
        return ORDER(one->device, other->device);
    return scope_path_compare(one->scopes, other->scopes);
}

static int by_bytes(const void *first, const void *second)
{
    const struct holder *one = first, *other = second;
    return one->bytes != other->bytes ? ORDER(other->bytes, one->bytes) : by_identity(one, other);
}

static void merge_equals(struct holders *holders)
{
    if (!holders->count)
        return;
    qsort(holders->each, holders->count, sizeof *holders->each, by_identity);
    struct holder *last = holders->each;
    for (struct holder *next = last + 1; next < holders->each + holders->count; next++) {
        if (by_identity(last, next)) {
            *++last = *next;
            continue;
        }
        last->bytes = capped_sum(last->bytes, next->bytes);
        last->blocks += next->blocks;
        scope_path_drop(next->scopes);
    }
    holders->count = (size_t)(last + 1 - holders->each);
}

/* Merging whenever the array is full keeps it in proportion to the holders, not the blocks. */
void holders_add(struct holders *holders, struct holder holder)
{
    if (holders->count == holders->room) {
        merge_equals(holders);
        holders->each = room_for(holders->each, &holders->room, 2 * holders->count + LEAST_ROOM,
                                 sizeof *holders->each);
    }
    scope_path_keep(holder.scopes);
    holders->each[holders->count++] = holder;
    holders->bytes = capped_sum(holders->bytes, holder.bytes);
    holders->blocks += holder.blocks;
}

void holders_rank(struct holders *holders)
{
    merge_equals(holders);
    if (holders->count)
        qsort(holders->each, holders->count, sizeof *holders->each, by_bytes);
}
