#include "waits/visible_memory.h"

#include "base/pointer_scan.h"
#include "movable/calls.h"
#include "sync/fence.h"

#include <string.h>

/* How far outside its block a pointer may be and still count: arrays that start at 1, and so on. */
#define MARGIN 4096

/* Libraries map a word or two for error flags, which they read only after a sync of their own. */
#define FEW_WORDS 64

static struct {
    atomic_bool may_be_live;
    struct pointer_scan scan;
} visible;

void visible_add(const struct record *record)
{
    ASSERT_LOCKED();
    if (record->reach == REACH_UNREAD)
        return;
    scan_add(&visible.scan, record->address - smaller(record->address, MARGIN),
             record->address + record->size + MARGIN);
    if (!visible.may_be_live)
        visible.may_be_live = true;
}

bool visible_may_be_live(void)
{
    return visible.may_be_live;
}

bool visible_is_live(void)
{
    const struct usage *kinds = state.table.counters.kinds;
    if (kinds[KIND_PINNED].live_blocks || kinds[KIND_REGISTERED].live_blocks)
        return true;
    if (visible.may_be_live)
        visible.may_be_live = false;
    return false;
}

static bool is_visible(const struct span *span)
{
    return kind_is_visible(span_kind(span));
}

static bool any_visible_in(uint64_t base, uint64_t end)
{
    const struct span *span = base < end ? table_find_span(&state.table, base, end - base) : NULL;
    return span && (is_visible(span) || any_visible_in(base, span->range.base) ||
                    any_visible_in(span->range.base + span->range.size, end));
}

static bool is_read_by_host(const struct record *record)
{
    return record && kind_is_visible(record->kind) && record->reach != REACH_UNREAD;
}

/* The driver lays allocations end to end, so just beside one is often inside another. */
__attribute__((noinline)) static bool is_in_or_beside(uint64_t address)
{
    const struct span *span = table_find_span(&state.table, address, 1);
    if (!span)
        return any_visible_in(address - smaller(address, MARGIN), address + MARGIN);
    if (is_visible(span)) {
        const struct record *record = table_find(&state.table, address);
        return !record || is_read_by_host(record) ||
               is_read_by_host(table_find(&state.table, address - 1));
    }
    if (address == span->range.base && is_read_by_host(table_find(&state.table, address - 1)))
        return true;
    return any_visible_in(span->range.base + span->range.size, address + MARGIN);
}

bool visible_among(const void *bytes, size_t size)
{
    return scan_search(&visible.scan, bytes, size, is_in_or_beside);
}

bool visible_is_reachable(void)
{
    return state.table.mapped_bytes > FEW_WORDS || state.table.stored_blocks ||
           (state.driver_version > NEWEST_KNOWN_DRIVER && visible_is_live());
}

static void widen(uint64_t address, enum reach reach)
{
    struct record *record = table_find(&state.table, address);
    if (record && kind_is_visible(record->kind) && record->reach < reach)
        table_set_reach(&state.table, record, reach);
}

void visible_on_mapped(uint64_t address)
{
    state_lock();
    widen(address, REACH_MAPPED);
    bool reachable = visible_is_reachable();
    state_unlock();
    if (reachable)
        fence_pay();
}

static bool mark_stored(uint64_t address)
{
    widen(address, REACH_STORED);
    return false;
}

void visible_on_stored(const void *bytes, size_t size)
{
    LOCKED(scan_search(&visible.scan, bytes, size, mark_stored));
}

static bool host_can_read(uint64_t address)
{
    unsigned type = 0;
    CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    return !DRIVER(cuPointerGetAttributes)(1, &asked, &(void *){&type}, address) &&
           (!type || (type == CU_MEMORYTYPE_HOST && !movable_overlaps(address, 1)));
}

/* A graph's allocation that is being captured may look like host memory. */
void visible_on_upload(uint64_t source, size_t size)
{
    if (visible.may_be_live && size >= sizeof(uint64_t) && !capture_is_open() &&
        host_can_read(source))
        visible_on_stored((const void *)source, size);
}

SLOW_PATH bool visible_any_pageable(const void *addresses, size_t size)
{
    for (size_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
        uint64_t address;
        memcpy(&address, (const char *)addresses + at, sizeof address);
        bool is_known;
        LOCKED(is_known = !address || table_find_span(&state.table, address, 1));
        if (!is_known && (capture_is_open() || host_can_read(address)))
            return true;
    }
    return false;
}
