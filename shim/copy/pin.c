#include "copy/pin.h"

#include "copy/crew.h"
#include "driver/own_call.h"
#include "observe/host.h"

#include <errno.h>
#include <sys/mman.h>

enum { SMALL_PAGE = 4096, HUGE_PAGE = 2 << 20, LEAST_SLAB = 8 << 20, MOST_THREADS = 16 };
enum { ADVICE_COLLAPSE = 25 };               /* MADV_COLLAPSE, of Linux 6.1 */
enum { HOST_ALLOC_DMA_BUF_SUPPORTED = 146 }; /* not in CUDA 12.5's header */

struct pin {
    struct link link;
    char *base;
    uint64_t size;
    unsigned context; /* its number */
};

static struct link pins = {&pins, &pins}; /* under the state's lock */

struct touching {
    char *base;
    uint64_t size;
    _Atomic uint64_t claimed;
    atomic_bool collapses;
};

/* At the start of a huge page. It leaves a gap behind, for the reason in compact/spacers.h. */
static char *map(uint64_t size, int sharing)
{
    uint64_t length = size + 2ULL * HUGE_PAGE;
    char *room = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    char *base = (char *)round_up((uintptr_t)room, HUGE_PAGE);
    if (mmap(base, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
        MAP_FAILED) {
        munmap(room, length);
        return NULL;
    }
    if (base > room)
        munmap(room, (size_t)(base - room));
    munmap(base + size, (size_t)(room + length - (base + size)));
    return base;
}

static void touch(volatile char *base, uint64_t size, uint64_t step)
{
    for (uint64_t offset = 0; offset < size; offset += step)
        base[offset] = 0;
}

/* Once the host has no huge page to give, each further try would search for one in vain. */
static void touch_pages(void *job)
{
    struct touching *touching = job;
    for (uint64_t at; (at = atomic_fetch_add(&touching->claimed, HUGE_PAGE)) < touching->size;) {
        if (touching->collapses && madvise(touching->base + at, HUGE_PAGE, ADVICE_COLLAPSE) &&
            errno != EAGAIN)
            touching->collapses = false;
        touch(touching->base + at, HUGE_PAGE, SMALL_PAGE);
    }
}

static void touch_together(struct touching *touching, unsigned threads, uint64_t linger)
{
    threads = (unsigned)smaller(threads, touching->size / HUGE_PAGE);
    bool has_crew = crew_begin(touch_pages, touching, threads, linger);
    touch_pages(touching);
    if (has_crew)
        crew_end();
}

/* Takes the mapping over, and unmaps it on failure. */
static bool pin_mapping(const struct context *context, char *base, uint64_t size, unsigned flags)
{
    struct pin *pin = malloc(sizeof *pin);
    if (!pin || OWN_CALL(context->handle, DRIVER(cuMemHostRegister_v2)(base, size, flags))) {
        munmap(base, size);
        free(pin);
        return false;
    }
    *pin = (struct pin){.base = base, .size = size, .context = context->number};
    LOCKED(list_append(&pins, &pin->link));
    return true;
}

static char *private_pages(uint64_t size, unsigned threads, uint64_t linger)
{
    struct touching touching = {.base = map(size, MAP_PRIVATE), .size = size};
    if (!touching.base)
        return NULL;
    madvise(touching.base, size, MADV_HUGEPAGE); /* without, it is only slower */
    madvise(touching.base, size, MADV_DONTFORK);
    touch_together(&touching, threads, linger);
    return touching.base;
}

void *pin_buffer(const struct context *context, uint64_t size, unsigned threads, uint64_t linger)
{
    char *base = private_pages(size, threads, linger);
    return base && pin_mapping(context, base, size, 0) ? base : NULL;
}

/* One that the driver does not know counts as absent. */
static bool has(const struct device *device, CUdevice_attribute attribute)
{
    int value;
    return !DRIVER(cuDeviceGetAttribute)(&value, attribute, device->ordinal) && value;
}

/*
 * Libraries that watch the driver keep an account of its allocations, and of registrations. Only
 * the driver's own pinned memory is said to be exportable as a dma-buf.
 */
static bool would_pass_for_the_drivers(const struct context *context, unsigned flags)
{
    const struct device *device = context->device;
    bool is_watched;
    LOCKED(is_watched = state.abilities.is_watched);
    return !(flags & CU_MEMHOSTALLOC_WRITECOMBINED) && !is_watched &&
           coverage.level >= COVERS_ALL_CALLS && !driver_is_interposed(CALL_cuMemHostAlloc) &&
           !driver_is_interposed(CALL_cuMemHostRegister_v2) && !device->budget->integrated &&
           has(device, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) &&
           !has(device, (CUdevice_attribute)HOST_ALLOC_DMA_BUF_SUPPORTED);
}

/* A call for no bytes fails only if Linux does not know the advice. */
static bool can_collapse(void)
{
    return !madvise(NULL, 0, ADVICE_COLLAPSE);
}

static unsigned threads_to_touch(void)
{
    if (state.options.copy_threads != VALUE_UNLIMITED)
        return (unsigned)state.options.copy_threads;
    return (unsigned)smaller(smaller(crew_cpus_allowed(), crew_cpus_idle()), MOST_THREADS);
}

void *pin_pages(uint64_t size)
{
    return private_pages(size, (unsigned)larger(threads_to_touch(), 1), 0);
}

/*
 * The driver's memory is a shared mapping, which a forked child has in common with its parent. Such
 * memory gets huge pages only by a collapse. That puts each on the NUMA node of the small page that
 * it replaces, so those are touched by the thread that the driver would have run on.
 */
static bool pin_shared(const struct context *context, uint64_t size, unsigned flags,
                       CUdeviceptr *base)
{
    unsigned threads = can_collapse() ? threads_to_touch() : 0;
    struct touching touching = {.size = size, .collapses = true};
    if (!threads || size > host_free_memory("") / 2 || !(touching.base = map(size, MAP_SHARED)))
        return false;
    touch(touching.base, size, HUGE_PAGE);
    *base = (uintptr_t)touching.base;
    touch_together(&touching, threads, 0);
    return pin_mapping(context, touching.base, size, flags);
}

bool pin_slab(const struct context *context, uint64_t size, unsigned flags, CUdeviceptr *base)
{
    _Static_assert(CU_MEMHOSTALLOC_PORTABLE == CU_MEMHOSTREGISTER_PORTABLE &&
                       CU_MEMHOSTALLOC_DEVICEMAP == CU_MEMHOSTREGISTER_DEVICEMAP,
                   "the flags are passed on as they are");
    int saved = errno;
    bool is_pinned = state.options.fast_pin && size >= LEAST_SLAB && size % HUGE_PAGE == 0 &&
                     would_pass_for_the_drivers(context, flags) &&
                     pin_shared(context, size, flags, base);
    errno = saved;
    return is_pinned;
}

static struct pin *find(CUdeviceptr address, uint64_t size)
{
    ASSERT_LOCKED();
    for (struct link *link = pins.next; link != &pins; link = link->next) {
        struct pin *pin = OWNER_OF(link, struct pin, link);
        uintptr_t base = (uintptr_t)pin->base;
        if (address < base ? base - address < size : address - base < pin->size)
            return pin;
    }
    return NULL;
}

bool pin_overlaps(CUdeviceptr address, uint64_t size)
{
    bool overlaps;
    LOCKED(overlaps = find(address, size));
    return overlaps;
}

static void unmap(struct pin *pin)
{
    munmap(pin->base, pin->size);
    free(pin);
}

CUresult pin_release(const struct context *context, CUdeviceptr base)
{
    CUresult result = OWN_CALL(context->handle, DRIVER(cuMemHostUnregister)((void *)base));
    if (result)
        return result;
    struct pin *pin;
    LOCKED(pin = find(base, 1), list_remove(&pin->link));
    unmap(pin);
    return CUDA_SUCCESS;
}

void pin_on_context_end(const struct context *context)
{
    struct link ended = {&ended, &ended};
    state_lock();
    for (struct link *link = pins.next, *next; link != &pins; link = next) {
        next = link->next;
        if (OWNER_OF(link, struct pin, link)->context == context->number) {
            list_bypass(link);
            list_append(&ended, link);
        }
    }
    state_unlock();
    while (!list_is_empty(&ended))
        unmap(OWNER_OF(list_pop(&ended), struct pin, link));
}

/* The driver refuses the middle of a registered range as it refuses any of its own memory. */
SLOW_PATH CUdeviceptr pin_address_to_unregister(CUdeviceptr address)
{
    const struct pin *pin = find(address, 1);
    return pin ? (uintptr_t)pin->base + HUGE_PAGE : address;
}

CUresult pin_refusal(CUresult result, CUdeviceptr address, uint64_t size)
{
    bool is_ours =
        result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED && pin_overlaps(address, size);
    return is_ours ? CUDA_ERROR_INVALID_VALUE : result;
}
