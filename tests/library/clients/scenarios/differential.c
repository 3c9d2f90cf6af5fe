/*
 * A seeded random sequence of calls, misuse included, that prints every code and pointer answer.
 * Addresses are printed as offsets, and no misuse depends on where blocks happen to fall: a stale
 * address is used only straight after its free, and a byte past the end only if it is padding.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/memory.h"
#include "support/scenario.h"

enum { SLOTS = 12, STEPS = 600, UNTOUCHED = 1111111111 };
enum kind { DEVICE, PITCHED, PINNED, MANAGED, ORDERED };
enum free_call { FREE, FREE_ASYNC, FREE_HOST, FREE_CALLS };

struct slot {
    CUdeviceptr address;
    size_t size;
    enum kind kind;
    uint32_t stamp;
};

static size_t below(size_t limit)
{
    return (size_t)rand_r(&scenario_argument) % limit;
}

static size_t random_size(void)
{
    static const size_t edges[] = {0, 4, 511, 512, 513, MIB, MIB + 1, 2 * MIB, 16 * MIB, SIZE_MAX};
    return below(4) ? 4 + below((size_t)64 << below(18)) : edges[below(LENGTH(edges))];
}

static CUresult allocate_kind(struct slot *slot)
{
    size_t pitch = 0, rows = 1 + below(4);
    void *pointer = NULL;
    CUresult result;
    switch (slot->kind) {
    case PITCHED:
        result = cuMemAllocPitch(&slot->address, &pitch, slot->size, rows + 1, below(8) ? 4 : 3);
        slot->size = result ? 0 : pitch * (rows + 1);
        return result;
    case PINNED:
        result = cuMemHostAlloc(&pointer, slot->size, (unsigned)below(9));
        slot->address = address_of(pointer);
        return result;
    case MANAGED:
        /* The driver lets managed memory exceed the device. */
        slot->size %= 16 * MIB;
        return cuMemAllocManaged(&slot->address, slot->size, CU_MEM_ATTACH_GLOBAL);
    case ORDERED:
        return cuMemAllocAsync(&slot->address, slot->size, gpu.first);
    default:
        return cuMemAlloc(&slot->address, slot->size);
    }
}

/* Blocks that hold the host's attention come only in the second half. */
static void allocate(struct slot *slot, bool late)
{
    static const enum kind kinds[] = {DEVICE, DEVICE, PITCHED, ORDERED, PINNED, MANAGED};
    *slot = (struct slot){.kind = kinds[below(late ? LENGTH(kinds) : 4)]};
    slot->size = random_size();
    slot->stamp = (uint32_t)below(RAND_MAX);
    CUresult result = allocate_kind(slot);
    if (result != CUDA_SUCCESS)
        slot->address = 0;
    printf("allocate kind %d, %zu bytes: %d, null %d", slot->kind, slot->size, result,
           !slot->address);
    if (slot->address && slot->size >= sizeof slot->stamp) {
        EQUAL(slot->address % 256, 0);
        OK(cuMemcpyAsync(slot->address, address_of(&slot->stamp), sizeof slot->stamp, gpu.first));
        OK(cuStreamSynchronize(gpu.first));
    }
}

static void print_answer(int attribute, uint64_t value, CUdeviceptr base)
{
    if (value == 0 || value == UNTOUCHED) {
        printf("%d", (int)value);
        return;
    }
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        fputs(value == (uintptr_t)gpu.context ? "ours" : "other", stdout);
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        printf("base%+lld", (long long)(value - base));
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        fputs("set", stdout);
        break;
    default:
        printf("%llu", (unsigned long long)value);
    }
}

static void query(CUdeviceptr base, size_t offset)
{
    CUdeviceptr address = base + offset, start = 0;
    size_t size = 0;
    unsigned flags = 0;
    CUresult result = cuMemGetAddressRange(&start, &size, address);
    printf(" query +%zu: range %d %zu ", offset, result, size);
    print_answer(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, start, base);
    /* The driver reports PORTABLE for whichever block came first in a mapping. */
    result = cuMemHostGetFlags(&flags, (void *)address);
    printf(" flags %d %u", result, flags & ~(unsigned)CU_MEMHOSTALLOC_PORTABLE);
    if (result)
        printf(" device pointer %d", cuMemHostGetDevicePointer(&start, (void *)address, 0));
    for (CUpointer_attribute attribute = 1; attribute <= CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
         attribute++) {
        uint64_t alone = UNTOUCHED, listed = UNTOUCHED;
        if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS)
            continue;
        result = cuPointerGetAttribute(&alone, attribute, address);
        printf(" [%d] %d:", attribute, result);
        print_answer(attribute, result ? 0 : alone, base);
        printf(" %d:", cuPointerGetAttributes(1, &attribute, &(void *){&listed}, address));
        print_answer(attribute, listed, base);
    }
}

static CUresult call_free(enum free_call call, CUdeviceptr address)
{
    CUresult result = call == FREE         ? cuMemFree(address)
                      : call == FREE_ASYNC ? cuMemFreeAsync(address, gpu.first)
                                           : cuMemFreeHost((void *)address);
    printf(" free call %d: %d", call, result);
    return result;
}

/* The call may be the wrong one for the block. A second async free would hang the driver. */
static void release(struct slot *slot)
{
    enum free_call call = (enum free_call)below(FREE_CALLS);
    if (slot->size >= sizeof slot->stamp) {
        uint32_t stamp = 0;
        OK(cuMemcpy(address_of(&stamp), slot->address, sizeof stamp));
        EQUAL(stamp, slot->stamp);
    }
    if (call_free(call, slot->address) != CUDA_SUCCESS)
        return;
    if (call != FREE_ASYNC && slot->kind != ORDERED) {
        query(slot->address, 0);
        call_free(call, slot->address);
    }
    slot->address = 0;
}

static void expose(const struct slot *slot)
{
    CUdeviceptr inside = slot->address + below(slot->size);
    if (below(2))
        printf(" ipc: %d", cuIpcGetMemHandle(&(CUipcMemHandle){0}, inside));
    else
        printf(" sync memops: %d", cuPointerSetAttribute(&(int){(int)below(2)},
                                                         CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, inside));
}

static void act_on(struct slot *slot, bool late)
{
    bool plain = slot->kind != ORDERED && slot->kind != MANAGED;
    size_t choice = below(10);
    printf("kind %d, %zu bytes:", slot->kind, slot->size);
    if (choice < 5)
        release(slot);
    else if (choice == 5 && plain)
        call_free((enum free_call)below(FREE_CALLS), slot->address + 1 + below(slot->size - 1));
    else if (choice == 6 && plain && slot->size % 512)
        query(slot->address, slot->size);
    else if (choice == 7 && plain && late)
        expose(slot);
    else
        query(slot->address, below(2) ? below(slot->size) : slot->size - 1);
}

/* On the bare driver there is no such call. */
static void sleep_now_and_then(void)
{
    static unsigned seed = 1;
    int (*fall_asleep)(void *, size_t) =
        getenv("CUPOOL_SLEEP") ? dlsym(RTLD_DEFAULT, "cupool_sleep") : NULL;
    if (fall_asleep && rand_r(&seed) % 6 == 0)
        OK(fall_asleep(NULL, 0));
}

/* The argument is the seed. */
SCENARIO(random_calls_get_the_same_answers)
{
    struct slot slots[SLOTS] = {0};
    gpu_open();
    for (int step = 0; step < STEPS; step++) {
        struct slot *slot = &slots[below(SLOTS)];
        check_case("step %d", step);
        printf("%d: ", step);
        sleep_now_and_then();
        (slot->address ? act_on : allocate)(slot, step >= STEPS / 2);
        putchar('\n');
    }
}
