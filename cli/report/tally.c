#include "report/tally.h"

#include "pool/slabs.h"

#include <string.h>

enum { SCOPES_IN_PATH = 8 };

struct device_tally *tally_device(struct tally *tally, int device)
{
    return REACH(tally->devices, device < 0 ? 0 : (size_t)device + 1);
}

static void change(struct tally *tally, int device, struct level by)
{
    level_add(&tally->level, by);
    level_add(&tally_device(tally, device)->level, by);
}

static struct slab_use *slab_at(const struct tally *tally, uint64_t address)
{
    return (struct slab_use *)ranges_find(tally->slabs, address, 1);
}

static struct level level_of(const struct allocation *block)
{
    return (struct level){.live = block->size, .reserved = block->in_slab ? 0 : block->size};
}

static uint64_t padding_of(const struct allocation *block)
{
    return block->in_slab && block->size > POOL_SMALL_BLOCK ? -block->size % POOL_PAGE : 0;
}

static void add_block(struct tally *tally, const struct allocation *block)
{
    tally->blocks++;
    tally_device(tally, block->device)->padding += padding_of(block);
    change(tally, block->device, level_of(block));
    struct slab_use *slab = block->in_slab ? slab_at(tally, block->address) : NULL;
    if (!slab)
        return;
    slab->used += block->size;
    if (!slab->blocks++)
        change(tally, slab->device, (struct level){.cached = -slab_use_size(slab)});
}

static void remove_block(struct tally *tally, const struct allocation *block)
{
    tally->blocks--;
    tally_device(tally, block->device)->padding -= padding_of(block);
    change(tally, block->device, level_negated(level_of(block)));
    struct slab_use *slab = block->in_slab ? slab_at(tally, block->address) : NULL;
    if (!slab || !slab->blocks || slab->used < block->size) /* it came after the block */
        return;
    slab->used -= block->size;
    if (!--slab->blocks)
        change(tally, slab->device, (struct level){.cached = slab_use_size(slab)});
}

/*
 * A slab that overlaps another is reserved, but cannot be told from it by address. That of an array
 * or a mapped range has no address, and is empty for as long as it exists.
 */
static void add_slab(struct tally *tally, const struct allocation *memory)
{
    bool is_handle = kind_has_handles(memory->kind);
    change(tally, memory->device,
           (struct level){.reserved = memory->size, .cached = is_handle ? memory->size : 0});
    if (is_handle || !memory->size || ranges_find(tally->slabs, memory->address, memory->size))
        return;
    struct slab_use *slab = allocate(sizeof *slab);
    *slab = (struct slab_use){.range = {.base = memory->address, .size = memory->size},
                              .device = memory->device,
                              .kind = memory->kind};
    ranges_insert(&tally->slabs, &slab->range);
    change(tally, slab->device, (struct level){.cached = memory->size});
}

static void forget_slab(struct tally *tally, struct slab_use *slab)
{
    ranges_remove(&tally->slabs, &slab->range);
    free(slab);
}

static void set_missing(struct tally *tally, uint64_t base, uint64_t missing)
{
    struct slab_use *slab = slab_at(tally, base);
    if (!slab || slab->range.base != base || missing > slab->range.size - slab->used)
        return;
    uint64_t growth = slab->missing - missing;
    slab->missing = missing;
    change(tally, slab->device,
           (struct level){.reserved = growth, .cached = slab->blocks ? 0 : growth});
}

static void remove_slab(struct tally *tally, const struct allocation *memory)
{
    if (kind_has_handles(memory->kind)) {
        change(tally, memory->device,
               (struct level){.reserved = -memory->size, .cached = -memory->size});
        return;
    }
    set_missing(tally, memory->address, 0);
    change(tally, memory->device, (struct level){.reserved = -memory->size});
    struct slab_use *slab = slab_at(tally, memory->address);
    if (!slab || slab->range.base != memory->address)
        return;
    if (!slab->blocks)
        change(tally, slab->device, (struct level){.cached = -slab_use_size(slab)});
    forget_slab(tally, slab);
}

static void take_scope(struct tally *tally, const struct event *event)
{
    json_decref(tally->path);
    tally->path = NULL;
    if (event->type == EVENT_SCOPE_BEGIN) {
        tally->scope = ++tally->scopes_begun;
        *APPEND(tally->scopes) = (struct open_scope){text("%s", event->name), tally->scope};
        return;
    }
    for (size_t i = tally->scopes.count; i--;) {
        struct open_scope *scope = &tally->scopes.at[i];
        if (!strcmp(scope->name, event->name)) {
            tally->scope = scope->number;
            free(scope->name);
            memmove(scope, scope + 1, (--tally->scopes.count - i) * sizeof *scope);
            return;
        }
    }
}

json_t *tally_scopes(struct tally *tally)
{
    size_t count = tally->scopes.count;
    if (count && !tally->path) {
        tally->path = json_array();
        for (size_t i = count > SCOPES_IN_PATH ? count - SCOPES_IN_PATH : 0; i < count; i++) {
            char *name = text_of_name(tally->scopes.at[i].name);
            json_array_append_new(tally->path, json_string(name));
            free(name);
        }
    }
    return json_incref(tally->path);
}

bool tally_take(struct tally *tally, const struct event *event)
{
    const struct allocation *block = &event->block;
    if (event->type == EVENT_DEVICE)
        tally_device(tally, block->device)->capacity = block->size;
    if (event->type == EVENT_SCOPE_BEGIN || event->type == EVENT_SCOPE_END)
        take_scope(tally, event);
    if (event->type == EVENT_ALLOC && block->kind != KIND_ADOPTED)
        add_block(tally, block);
    else if (event->type == EVENT_FREE && block->kind != KIND_ADOPTED)
        remove_block(tally, block);
    else if (event->type == EVENT_SLAB)
        add_slab(tally, block);
    else if (event->type == EVENT_SLAB_GONE)
        remove_slab(tally, block);
    else if (event->type == EVENT_FACT && event->fact == FACT_MISSING)
        set_missing(tally, event->numbers[0], event->numbers[1]);
    else
        return false;
    return true;
}

void tally_clear(struct tally *tally)
{
    while (tally->slabs)
        forget_slab(tally, (struct slab_use *)tally->slabs);
    FOR_EACH (scope, tally->scopes)
        free(scope->name);
    free(tally->scopes.at);
    json_decref(tally->path);
    free(tally->devices.at);
}
