#include "sleep/store.h"

#include "copy/pin.h"
#include "observe/host.h"
#include "sync/hold.h"

#include <sys/mman.h>

/* Unregistering waits for all work and holds up launches, for about a millisecond with this. */
#define PART (64ULL << 20)

static struct {
    char *base;
    uint64_t size;
    uint64_t pinned;       /* from the start. The rest is copied as pageable memory. */
    struct context *owner; /* of the pinning, which ends with it; a reference */
    bool cannot_pin;
} store;

static uint64_t last_part(void)
{
    return round_down(store.size - 1, PART);
}

/* During a hold. */
static bool unpin_last_part(void)
{
    if (store.pinned <= last_part())
        return true;
    bool is_gone;
    LOCKED(is_gone = store.owner->dead);
    if (!is_gone &&
        OWN_CALL(store.owner->handle, DRIVER(cuMemHostUnregister)(store.base + last_part())))
        return false;
    store.pinned = last_part();
    return true;
}

static void drop_last_part(void)
{
    uint64_t start = last_part();
    munmap(store.base + start, store.size - start);
    store.size = start;
    if (store.size)
        return;
    LOCKED(context_drop(store.owner));
    store.owner = NULL;
    store.cannot_pin = false;
}

static bool has_lost_its_pinning(void)
{
    bool is_lost;
    LOCKED(is_lost = store.cannot_pin || (store.owner && store.owner->dead));
    return is_lost;
}

bool store_prepare(uint64_t size)
{
    if (size <= store.size && !has_lost_its_pinning())
        return true;
    while (store.size && unpin_last_part())
        drop_last_part();
    if (store.size)
        return size <= store.size;
    if (size > host_memory_to_spare("") || !(store.base = pin_pages(size)))
        return !size;
    store.size = size;
    return true;
}

static void pin_up_to(const struct lane *lane, uint64_t end)
{
    if (!store.owner && lane->context)
        LOCKED(store.owner = context_hold(lane->context));
    while (store.owner && store.pinned < end && !store.cannot_pin) {
        uint64_t size = smaller(PART, store.size - store.pinned);
        store.cannot_pin = OWN_CALL(store.owner->handle,
                                    DRIVER(cuMemHostRegister_v2)(store.base + store.pinned, size,
                                                                 CU_MEMHOSTREGISTER_PORTABLE));
        if (!store.cannot_pin)
            store.pinned += size;
    }
}

/* No copy may span two registrations. */
static CUresult copy(const struct lane *lane, const struct movable *memory, CUdeviceptr address,
                     bool is_saving)
{
    CUresult result = CUDA_SUCCESS;
    for (uint64_t done = 0, size; !result && done < memory->size; done += size) {
        uint64_t at = memory->saved_at + done;
        size = smaller(memory->size - done, PART - at % PART);
        if (is_saving) {
            pin_up_to(lane, at + size);
            result =
                DRIVER(cuMemcpyDtoHAsync_v2)(store.base + at, address + done, size, lane->stream);
        } else {
            result =
                DRIVER(cuMemcpyHtoDAsync_v2)(address + done, store.base + at, size, lane->stream);
        }
    }
    return result;
}

CUresult store_save(const struct lane *lane, const struct movable *memory, CUdeviceptr address)
{
    return copy(lane, memory, address, true);
}

CUresult store_load(const struct lane *lane, const struct movable *memory, CUdeviceptr address)
{
    return copy(lane, memory, address, false);
}

static bool has_needless_part(void)
{
    uint64_t needed = 0;
    if (registry_bytes(NULL, ASLEEP))
        FOR_EACH_MOVABLE (memory)
            if (memory->whereabouts == ASLEEP)
                needed = larger(needed, memory->saved_at + memory->size);
    return store.size && last_part() >= needed;
}

/* Freeing the pages takes longer than unpinning them, and needs no hold. */
static bool shed_a_part(void)
{
    registry_open();
    bool is_due = has_needless_part();
    registry_close();
    if (!is_due || capture_is_open() || !hold_begin(HOLD_GLANCE))
        return false;
    registry_open();
    is_due = has_needless_part() && unpin_last_part();
    registry_close();
    hold_end();
    registry_open();
    if (is_due)
        drop_last_part();
    registry_close();
    return is_due;
}

void store_shed(void)
{
    while (shed_a_part())
        ;
}
