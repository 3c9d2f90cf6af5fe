#include "state/table.h"

#include "base/hash.h"

#include <stdlib.h>

static bool has_address(const struct record *record)
{
    return kind_space(record->kind) == KINDS;
}

struct span *table_find_span(struct table *table, uint64_t base, uint64_t size)
{
    ASSERT(lock_is_mine(table->lock));
    return (struct span *)ranges_find(table->spans, base, size);
}

static size_t bucket_count(const struct table *table)
{
    return (size_t)1 << table->bucket_bits;
}

static struct record **bucket_for(struct table *table, uint64_t address)
{
    ASSERT(lock_is_mine(table->lock));
    return &table->buckets[hash_bits(address, table->bucket_bits)];
}

static void chain(struct table *table, struct record *record)
{
    struct record **bucket = bucket_for(table, record->address);
    record->next = *bucket;
    *bucket = record;
}

static void unchain(struct table *table, struct record *record)
{
    struct record **place = bucket_for(table, record->address);
    while (*place != record)
        place = &(*place)->next;
    *place = record->next;
}

/* Without host memory the chains just get longer. */
SLOW_PATH static void double_buckets(struct table *table)
{
    size_t count = bucket_count(table);
    struct record **old = table->buckets, **buckets = calloc(2 * count, sizeof *buckets);
    if (!buckets)
        return;
    table->buckets = buckets;
    table->bucket_bits++;
    for (size_t i = 0; i < count; i++) {
        for (struct record *record = old[i], *next; record; record = next) {
            next = record->next;
            chain(table, record);
        }
    }
    if (old != table->first_buckets)
        free(old);
}

/* `bytes` wraps around to subtract. */
static void count_reserved(struct table *table, const struct span *span, uint64_t bytes)
{
    counters_reserve(&table->counters, bytes);
    if (span->device == NO_DEVICE)
        return;
    struct device_usage *device = &table->devices[span->device];
    device->reserved += bytes;
    if (span->record && span->record->kind == KIND_ASYNC) {
        device->async += bytes;
        device->async_peak = larger(device->async_peak, device->async);
    }
}

/* `sign` wraps around to subtract. */
static void count_reach(struct table *table, const struct record *record, uint64_t sign)
{
    if (record->reach == REACH_NONE)
        return;
    if (record->reach == REACH_MAPPED)
        table->mapped_bytes += sign * record->size;
    else if (record->reach == REACH_STORED)
        table->stored_blocks += sign;
}

void table_set_reach(struct table *table, struct record *record, enum reach reach)
{
    ASSERT(lock_is_mine(table->lock));
    count_reach(table, record, -1ULL);
    record->reach = reach;
    count_reach(table, record, 1);
}

static bool is_ranged(const struct span *span)
{
    return span->record ? has_address(span->record) : !backing_has_shapes(&backings[span->backing]);
}

static bool is_adopted(const struct span *span)
{
    return span->record && span->record->kind == KIND_ADOPTED;
}

static void list_span(struct table *table, struct span *span)
{
    span->listed = true;
    if (is_adopted(span)) {
        ranges_insert(&table->adopted, &span->range);
        return;
    }
    if (is_ranged(span))
        ranges_insert(&table->spans, &span->range);
    table->bytes_ever_reserved += span->range.size;
    count_reserved(table, span, span->range.size - span->missing);
    if (!span->record)
        table->listener->on_slab(span);
}

static void unlist_span(struct table *table, struct span *span)
{
    ASSERT(lock_is_mine(table->lock) && span->listed);
    span->listed = false;
    if (is_adopted(span)) {
        ranges_remove(&table->adopted, &span->range);
        return;
    }
    if (is_ranged(span))
        ranges_remove(&table->spans, &span->range);
    count_reserved(table, span, span->missing - span->range.size);
    if (!span->record)
        table->listener->on_slab(span);
}

static void flip_start(const struct record *record)
{
    struct span *slab = record->span;
    uint64_t granule = (record->address - slab->range.base) >> slab->granule_bits;
    slab->starts[granule / 64] ^= 1ULL << granule % 64;
}

void table_remove(struct table *table, struct record *record)
{
    unchain(table, record);
    if (record->block)
        flip_start(record);
    else
        unlist_span(table, record->span);
    count_reach(table, record, -1ULL);
    counters_leave(&table->counters, record->kind, record->size);
}

static void discard(struct table *table, struct record *record)
{
    table_remove(table, record);
    table->listener->on_discard(record);
}

/* The last record of the slab that starts at or before `address`. */
static struct record *last_start(struct table *table, const struct span *slab, uint64_t address)
{
    uint64_t granule = (address - slab->range.base) >> slab->granule_bits, index = granule / 64;
    uint64_t bits = slab->starts[index] & UINT64_MAX >> (63 - granule % 64);
    while (!bits && index)
        bits = slab->starts[--index];
    if (!bits)
        return NULL;
    granule = index * 64 + 63 - (uint64_t)__builtin_clzll(bits);
    return table_find_start(table, KIND_DEVICE, slab->range.base + (granule << slab->granule_bits));
}

static void discard_span(struct table *table, struct span *span)
{
    if (span->record) {
        discard(table, span->record);
        return;
    }
    uint64_t last = span->range.base + span->range.size - 1;
    for (struct record *record; (record = last_start(table, span, last));) {
        last = record->address;
        discard(table, record);
    }
    unlist_span(table, span);
}

SLOW_PATH static void evict(struct table *table, struct span *stale)
{
    if (!table->contexts_ending)
        table->counters.stale_records++;
    if (!stale->record)
        table->listener->on_lost_slab(stale->context);
    discard_span(table, stale);
}

static void make_way_for(struct table *table, const struct span *span)
{
    if (is_ranged(span)) {
        for (struct span *stale;
             (stale = table_find_span(table, span->range.base, span->range.size));)
            evict(table, stale);
        return;
    }
    const struct record *record = span->record;
    struct record *stale = record ? table_find_start(table, record->kind, record->address) : NULL;
    if (stale)
        evict(table, stale->span);
}

void table_insert(struct table *table, struct record *record)
{
    if (record->block) {
        flip_start(record);
    } else {
        make_way_for(table, record->span);
        list_span(table, record->span);
    }
    if (table->counters.total.live_blocks + table->counters.kinds[KIND_ADOPTED].live_blocks >=
        bucket_count(table))
        double_buckets(table);
    chain(table, record);
    count_reach(table, record, 1);
    counters_enter(&table->counters, record->kind, record->size, !record->id);
    if (!record->id)
        record->id = ++table->last_id;
}

void table_add_slab(struct table *table, struct span *slab, uint64_t base)
{
    slab->range.base = base;
    make_way_for(table, slab);
    list_span(table, slab);
}

void table_set_missing(struct table *table, struct span *slab, uint64_t bytes)
{
    ASSERT(lock_is_mine(table->lock) && bytes <= slab->range.size);
    if (slab->listed)
        count_reserved(table, slab, slab->missing - bytes);
    slab->missing = bytes;
}

void table_remove_slab(struct table *table, struct span *slab)
{
    ASSERT(!last_start(table, slab, slab->range.base + slab->range.size - 1));
    if (slab->listed)
        unlist_span(table, slab);
}

/* The slabs of `context` among the spans that overlap [base, end). */
static void forget_slabs(struct table *table, const struct context *context, uint64_t base,
                         uint64_t end)
{
    for (struct span *span; base < end && (span = table_find_span(table, base, end - base));) {
        struct range range = span->range;
        if (span->context == context)
            unlist_span(table, span);
        forget_slabs(table, context, base, range.base);
        base = range.base + range.size;
    }
}

void table_forget_context(struct table *table, const struct context *context)
{
    for (size_t i = 0; i < bucket_count(table); i++) {
        for (struct record *record = table->buckets[i], *next; record; record = next) {
            next = record->next;
            if (record->span->context == context)
                discard(table, record);
        }
    }
    forget_slabs(table, context, 0, UINT64_MAX);
}

struct record *table_find_start(struct table *table, enum kind kind, uint64_t address)
{
    struct record *record = *bucket_for(table, address);
    while (record && (record->address != address || kind_space(record->kind) != kind_space(kind)))
        record = record->next;
    return record;
}

struct record *table_find_in(struct table *table, const struct span *span, uint64_t address)
{
    struct record *record = span->record ? span->record : last_start(table, span, address);
    return record && address - record->address < record->size ? record : NULL;
}

struct record *table_find(struct table *table, uint64_t address)
{
    const struct span *span = table_find_span(table, address, 1);
    return span ? table_find_in(table, span, address) : NULL;
}

struct span *table_find_slab(struct table *table, uint64_t address)
{
    struct span *span = table_find_span(table, address, 1);
    return span && !span->record ? span : NULL;
}

struct record *table_find_adopted(struct table *table, uint64_t base, uint64_t size)
{
    const struct span *span = (struct span *)ranges_find(table->adopted, base, size);
    return span ? span->record : NULL;
}

bool table_list_id(struct table *table, struct record *record)
{
    ASSERT(lock_is_mine(table->lock));
    struct extras *extras = record_extras(record);
    if (extras && !extras->by_id.size) {
        extras->by_id = (struct range){.base = record->id, .size = 1};
        ranges_insert(&table->by_id, &extras->by_id);
    }
    return extras;
}

struct record *table_find_id(struct table *table, uint64_t id)
{
    const struct extras *extras = (struct extras *)ranges_find(table->by_id, id, 1);
    struct record *record = extras ? extras->record : NULL;

    /* It is out of the table while another thread is freeing it. */
    return record && table_find_start(table, record->kind, record->address) == record ? record
                                                                                      : NULL;
}

void table_init(struct table *table, const struct table_listener *listener, const struct lock *lock)
{
    *table =
        (struct table){.listener = listener, .lock = lock, .bucket_bits = TABLE_FIRST_BUCKET_BITS};
    table->buckets = table->first_buckets;
}

struct span *span_for_slab(uint64_t size, unsigned granule_bits, struct context *context,
                           int device)
{
    size_t words = ((size - 1) >> granule_bits) / 64 + 1;
    struct span *slab = calloc(1, sizeof *slab + words * sizeof *slab->starts);
    if (slab)
        *slab = (struct span){
            .range.size = size, .context = context, .device = device, .granule_bits = granule_bits};
    return slab;
}

void span_destroy(struct span *slab)
{
    if (slab)
        free(slab->former);
    free(slab);
}

struct record *record_in_slab(struct table *table, enum kind kind, uint64_t address, uint64_t size,
                              struct span *slab, struct block *block)
{
    struct record *record = spares_take(&table->spare_records, sizeof *record);
    if (record)
        *record = (struct record){
            .address = address, .size = size, .span = slab, .block = block, .kind = kind};
    return record;
}

/* Its span lies right behind it. */
struct record *record_passed(struct table *table, enum kind kind, uint64_t address, uint64_t size,
                             struct context *context, int device)
{
    struct record *record = spares_take(&table->spare_passed, sizeof *record + sizeof(struct span));
    if (!record)
        return NULL;
    struct span *span = (struct span *)(record + 1);
    *span = (struct span){{.base = address, .size = size}, context, record, .device = device};
    *record = (struct record){.address = address, .size = size, .span = span, .kind = kind};
    return record;
}

struct extras *record_extras(struct record *record)
{
    if (!record->extras && (record->extras = calloc(1, sizeof *record->extras)))
        record->extras->record = record;
    return record->extras;
}

SLOW_PATH static void destroy_extras(struct table *table, struct extras *extras)
{
    ASSERT(!extras->users.count && !extras->origin);
    if (extras->by_id.size)
        ranges_remove(&table->by_id, &extras->by_id);
    for (struct range *range; (range = extras->prefetched); free(range))
        ranges_remove(&extras->prefetched, range);
    free(extras);
}

void record_destroy(struct table *table, struct record *record)
{
    ASSERT(table_find_start(table, record->kind, record->address) != record);
    if (record->extras)
        destroy_extras(table, record->extras);
    spares_give(record->block ? &table->spare_records : &table->spare_passed, record);
}
