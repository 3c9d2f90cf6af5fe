#include "memory/managed.h"

#include "debug/fill.h"
#include "driver/own_call.h"
#include "streams/event.h"
#include "sync/wait.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CLASSES = 64,
    LONGEST_PAUSE = 64, /* frees of a class that does not pay, between two measurements */
    VOUCHED_FOR = 2,
};

#define ROOM_TO_SPARE (64ULL << 20)

static struct {
    _Atomic uint64_t classes_that_pay;
    atomic_bool is_stopped;
    unsigned frees[CLASSES], vouched_for[CLASSES];
} managed;

/* Smaller blocks share the driver's pages, and clearing one would move its neighbours. */
static bool may_be_pooled(uint64_t size)
{
    return size > POOL_SMALL_BLOCK && !managed.is_stopped;
}

static unsigned class_of(uint64_t size)
{
    return slabs_class_of(round_up(smaller(size, POOL_MAX_SPLIT_SLAB), POOL_PAGE));
}

static bool class_pays(uint64_t size)
{
    return managed.classes_that_pay >> class_of(size) & 1;
}

enum backing_id managed_backing_for(uint64_t size, unsigned flags)
{
    if (!may_be_pooled(size) || !class_pays(size))
        return NOT_POOLED;
    if (flags == CU_MEM_ATTACH_GLOBAL)
        return BACKING_MANAGED;
    return flags == CU_MEM_ATTACH_HOST ? BACKING_MANAGED_FOR_HOST : NOT_POOLED;
}

/* On some hosts, touching any managed memory while a block is being cleared would crash. */
static bool allows_reuse(const struct context *context)
{
    const struct device *device = context ? context->device : NULL;
    return device && state.pooling && !state.abilities.is_watched && !capture_is_open() &&
           device->shares_managed_memory && !device->budget->integrated &&
           device->budget->limit == VALUE_UNLIMITED && !context->ending && !context->dead;
}

bool managed_is_worth_measuring(const struct record *record)
{
    if (!may_be_pooled(record->size) || !allows_reuse(record->span->context) || record->is_marked)
        return false;
    unsigned class = class_of(record->size);
    if (class_pays(record->size))
        return record->block && !record->span->was_cleared && !managed.vouched_for[class];
    unsigned frees = ++managed.frees[class];
    return !(frees & (frees - 1)) || frees % LONGEST_PAUSE == 0;
}

/* Zero if the driver does not say. */
uint64_t managed_room_unlocking(const struct context *context)
{
    size_t available, total;
    CUresult result;
    UNLOCKED(result = OWN_CALL(context->handle, DRIVER(cuMemGetInfo_v2)(&available, &total)));
    return result ? 0 : available;
}

void managed_learn(uint64_t size, uint64_t room_before, uint64_t room_after)
{
    unsigned class = class_of(size);
    if (room_before && room_after > room_before + size / 2) {
        managed.classes_that_pay |= 1ULL << class;
        managed.vouched_for[class] = VOUCHED_FOR;
    } else {
        managed.classes_that_pay &= ~(1ULL << class);
    }
}

/* Linux knows which pages the host has. Asking about all of them takes 4 µs for each MiB. */
static bool is_much_on_the_host(uint64_t address, uint64_t size)
{
    enum { SAMPLES = 4 };
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), step = size / SAMPLES;
    int found = 0;
    for (uint64_t sample = 0; sample < SAMPLES; sample++) {
        unsigned char is_there;
        void *at = (void *)round_down(address + step / 2 + sample * step, page);
        found += mincore(at, page, &is_there) || is_there & 1;
    }
    return found > 1;
}

/* It may be untouched all the same, and clearing it on a full device would be a kernel's fault. */
static bool may_clear_for_the_first_time_unlocking(const struct record *record)
{
    const struct pool *pool = record_pool(record);
    uint64_t peak = state.table.counters.kinds[KIND_MANAGED].peak_live_bytes;
    unsigned *vouched_for = &managed.vouched_for[class_of(record->size)];
    if (!*vouched_for || pool->reserved > 2 * peak + ROOM_TO_SPARE)
        return false;
    --*vouched_for;
    return managed_room_unlocking(pool->owner) >= record->block->size + ROOM_TO_SPARE;
}

bool managed_may_stay_unlocking(const struct record *record)
{
    bool is_on_the_host;
    UNLOCKED(is_on_the_host = is_much_on_the_host(record->address, record->size));
    return !is_on_the_host && !record->is_marked && !record->captured && !managed.is_stopped &&
           allows_reuse(record->span->context) &&
           policy_may_keep(record_pool(record), record->block->size) &&
           (record->span->was_cleared || may_clear_for_the_first_time_unlocking(record));
}

/* The free does not wait for the clearing, which another thread's kernel could hold up for good. */
bool managed_clear_and_park_unlocking(const struct record *record)
{
    struct context *context = record->span->context;
    uint64_t size = record->block->size;
    CUstream stream = NULL;
    struct event *event;
    CUresult result;
    UNLOCKED(result = own_stream(context, OWN_FOR_CLEARING, &stream));
    if (!result)
        UNLOCKED(result = OWN_CALL(NULL, fill_with(0, KIND_ASYNC, record->address, size, stream)));
    if (result || event_record_unlocking(context, stream, &event))
        return false;
    record->span->was_cleared = true;
    event_park(record, QUEUES_OF_CONTEXTS | context->number, event);
    return true;
}

void managed_stop_reuse(void)
{
    managed.is_stopped = true;
}

static bool is_pooled(const struct record *record)
{
    return record && record->block && record->kind == KIND_MANAGED;
}

static struct record *pooled_block_at(uint64_t address)
{
    struct record *record = table_find(&state.table, address);
    return is_pooled(record) ? record : NULL;
}

uint64_t managed_mark(uint64_t address)
{
    state_lock();
    struct record *record = table_find(&state.table, address);
    if (record)
        record->is_marked = true;
    uint64_t size = is_pooled(record) ? record->size : 0;
    state_unlock();
    return size;
}

/* The driver goes by whole pages of the host. */
static struct range pages_of(uint64_t address, uint64_t size)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), base = round_down(address, page);
    return (struct range){.base = base, .size = round_up(address + size, page) - base};
}

static bool was_prefetched(const struct record *record, struct range pages)
{
    const struct range *around =
        record->extras ? ranges_find(record->extras->prefetched, pages.base, 1) : NULL;
    return around && pages.base + pages.size <= around->base + around->size;
}

/* It swallows those that it overlaps or touches. */
static bool add_prefetched(struct record *record, struct range pages)
{
    struct extras *extras = record_extras(record);
    struct range *added = extras ? malloc(sizeof *added) : NULL;
    if (!added)
        return false;
    uint64_t base = pages.base, end = base + pages.size;
    for (struct range *other; (other = ranges_find(extras->prefetched, base - 1, end - base + 2));
         free(other)) {
        end = larger(end, other->base + other->size);
        base = smaller(base, other->base);
        ranges_remove(&extras->prefetched, other);
    }
    *added = (struct range){.base = base, .size = end - base};
    ranges_insert(&extras->prefetched, added);
    return true;
}

void managed_on_prefetch(uint64_t address, uint64_t size)
{
    struct range pages = pages_of(address, size);
    state_lock();
    struct record *record = size ? pooled_block_at(address) : NULL;
    if (record && !was_prefetched(record, pages) && !add_prefetched(record, pages))
        managed_stop_reuse();
    state_unlock();
}

void managed_correct(uint64_t address, uint64_t size, CUmem_range_attribute attribute, void *value)
{
    int none = CU_DEVICE_INVALID;
    if (attribute == CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE)
        none = CU_MEM_LOCATION_TYPE_INVALID;
    else if (attribute != CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION &&
             attribute != CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID)
        return;
    struct range pages = pages_of(address, size);
    state_lock();
    const struct record *record = pooled_block_at(address);
    bool is_stale = record && !managed.is_stopped && !was_prefetched(record, pages);
    state_unlock();
    if (is_stale)
        memcpy(value, &none, sizeof none);
}
