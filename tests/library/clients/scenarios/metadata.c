/* What the driver says about an address must follow the block that is there now. */
#include <stdatomic.h>

#include "support/memory.h"
#include "support/scenario.h"

static CUdeviceptr pinned_address(size_t size)
{
    return address_of(pinned_block(size, 0));
}

static CUdeviceptr pitched_block(size_t size)
{
    CUdeviceptr block;
    size_t pitch;
    OK(cuMemAllocPitch(&block, &pitch, size, 1, 4));
    EQUAL(pitch, (size + 511) / 512 * 512);
    return block;
}

static void free_plain(CUdeviceptr block)
{
    OK(cuMemFree(block));
}

static void free_async(CUdeviceptr block)
{
    OK(cuMemFreeAsync(block, gpu.first));
    OK(cuStreamSynchronize(gpu.first));
}

static void free_host(CUdeviceptr block)
{
    OK(cuMemFreeHost((void *)block));
}

static const struct pairing {
    const char *name;
    CUdeviceptr (*allocate)(size_t size);
    void (*release)(CUdeviceptr block);
    size_t unit;
} pairings[] = {
    {"async/free", ordered_block, free_plain, 4},   {"async/async", ordered_block, free_async, 4},
    {"alloc/free", device_block, free_plain, 4},    {"alloc/async", device_block, free_async, 4},
    {"pitch/free", pitched_block, free_plain, 512}, {"pitch/async", pitched_block, free_async, 512},
    {"managed/free", managed_block, free_plain, 4}, {"pinned/host", pinned_address, free_host, 4},
};

SCENARIO(reused_address_reports_the_new_size_for_every_pairing)
{
    gpu_open();
    for (size_t i = 0; i < LENGTH(pairings); i++) {
        for (size_t j = 0; j < LENGTH(pairings); j++) {
            const struct pairing *old = &pairings[i], *new = &pairings[j];
            check_case("%s, then %s", old->name, new->name);
            CUdeviceptr first = old->allocate(old->unit);
            check_extent(first, old->unit);
            old->release(first);
            CUdeviceptr second = new->allocate(2 * new->unit);
            check_extent(second, 2 * new->unit);
            if (on_simulator && old == new && old->allocate == ordered_block)
                EQUAL(second, first);
            new->release(second);
        }
    }
}

/* Leaves a block of each kind behind, and checks that only the stream-ordered one is left. */
static void outlive_context(void (*end_it_and_make_another)(void))
{
    gpu_prepare();
    allocate_and_free(2, 4 * MIB);
    device_block(4 * MIB);
    managed_block(40);
    pinned_block(40, 0);
    CUdeviceptr survivor = ordered_block(40);
    poke(survivor, 7);
    PUT(gpu.first, SLOW, gpu.word, 1);
    OK(cuMemFreeAsync(device_block(40), gpu.first));

    end_it_and_make_another();

    gpu_prepare();
    for (size_t i = 0; i < LENGTH(pairings); i++) {
        check_case("%s", pairings[i].name);
        CUdeviceptr block = pairings[i].allocate(3 * MIB);
        check_extent(block, 3 * MIB);
        poke(block, 1);
        pairings[i].release(block);
    }
    check_extent(gpu.word, KIB);
    check_extent(survivor, 40);
    EQUAL(peek(survivor), 7);
    free_async(survivor);
}

static void destroy(void)
{
    OK(cuCtxDestroy(gpu.context));
    new_context(0);
}

static void detach(void)
{
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    CUcontext attached;
    OK(cuCtxAttach(&attached, 0));
    OK(cuCtxDetach(attached));
    check_extent(gpu.word, KIB);
    OK(cuCtxDetach(attached));
#pragma GCC diagnostic pop
    new_context(0);
}

static CUresult (*release_call)(CUdevice), (*reset_call)(CUdevice);
CUresult first_release(CUdevice device) __asm__("cuDevicePrimaryCtxRelease");
CUresult first_reset(CUdevice device) __asm__("cuDevicePrimaryCtxReset");

static void release(void)
{
    primary_context(0);
    OK(release_call(0));
    check_extent(gpu.word, KIB);
    OK(release_call(0));
    primary_context(0);
}

static void reset(void)
{
    CUdeviceptr block;
    OK(reset_call(0));
    OBSERVE(cuMemAlloc(&block, 40), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    primary_context(0);
}

SCENARIO(destroying_a_context_ends_all_but_stream_ordered_blocks)
{
    gpu_start();
    new_context(0);
    outlive_context(destroy);
}

SCENARIO(last_detach_ends_all_but_stream_ordered_blocks)
{
    gpu_start();
    new_context(0);
    outlive_context(detach);
}

/* With argument 1, this and the next use the calls' first versions, as cudaDeviceReset does. */
SCENARIO(last_release_ends_all_but_stream_ordered_blocks)
{
    release_call = scenario_argument ? first_release : cuDevicePrimaryCtxRelease;
    gpu_start();
    primary_context(0);
    outlive_context(release);
}

SCENARIO(reset_ends_all_but_stream_ordered_blocks)
{
    reset_call = scenario_argument ? first_reset : cuDevicePrimaryCtxReset;
    gpu_start();
    primary_context(0);
    outlive_context(reset);
}

static void churn_managed_blocks(void)
{
    static atomic_size_t threads;
    size_t size = 40 + 8 * threads++;
    for (int round = 0; round < (on_simulator ? 2000 : 200); round++) {
        CUdeviceptr block = managed_block(size);
        check_extent(block, size);
        OK(cuMemFree(block));
    }
}

SCENARIO(address_freed_by_one_thread_belongs_to_the_next_that_gets_it)
{
    pthread_t threads[4];
    gpu_open();
    for (size_t i = 0; i < LENGTH(threads); i++)
        threads[i] = start_thread(churn_managed_blocks);
    for (size_t i = 0; i < LENGTH(threads); i++)
        join_thread(threads[i]);
}

SCENARIO(freed_address_and_byte_past_the_end_are_unallocated)
{
    static const size_t sizes[] = {1, 1000, MIB - 1, 4 * MIB + 5};
    gpu_open();
    split_a_slab_for(6 * MIB);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        check_case("%zu bytes", sizes[i]);
        CUdeviceptr device = device_block(sizes[i]), pinned = pinned_address(sizes[i]);
        unsigned flags;
        check_extent(device, sizes[i]);
        check_extent(pinned, sizes[i]);
        check_unallocated(device + sizes[i]);
        check_unallocated(pinned + sizes[i]);
        EQUAL(cuMemHostGetFlags(&flags, (char *)pinned + sizes[i]), CUDA_ERROR_INVALID_VALUE);
        EQUAL(cuIpcGetMemHandle(&(CUipcMemHandle){0}, device + sizes[i]), CUDA_ERROR_INVALID_VALUE);
        free_plain(device);
        check_unallocated(device);
        free_host(pinned);
        check_unallocated(pinned);
    }
}

SCENARIO(wrong_frees_fail_and_change_nothing)
{
    gpu_open();
    CUdeviceptr device = device_block(1000), pinned = pinned_address(1000);
    CUdeviceptr managed = managed_block(1000);
    poke(device, 7);
    EQUAL(cuMemFree(device + 8), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFreeAsync(device + 8, gpu.first), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFreeHost((void *)device), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFree(pinned), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFreeAsync(pinned, gpu.first), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFreeHost((char *)pinned + 8), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemHostUnregister((void *)pinned), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFreeAsync(managed, gpu.first), CUDA_ERROR_NOT_SUPPORTED);
    check_extent(device, 1000);
    check_extent(pinned, 1000);
    check_extent(managed, 1000);
    EQUAL(peek(device), 7);

    free_plain(device);
    EQUAL(cuMemFree(device), CUDA_ERROR_INVALID_VALUE);
    free_host(pinned);
    EQUAL(cuMemFreeHost((void *)pinned), CUDA_ERROR_INVALID_VALUE);
    free_plain(managed);
    EQUAL(cuMemFree(managed), CUDA_ERROR_INVALID_VALUE);
    CUdeviceptr one = device_block(1000), another = device_block(1000);
    CHECK(one != another);
}

SCENARIO(null_foreign_and_empty_requests_get_the_drivers_codes)
{
    CUdeviceptr block = 1;
    void *pointer = &block;
    gpu_open();
    OK(cuMemFree(0));
    OK(cuMemFreeAsync(0, gpu.first));
    OK(cuMemFreeHost(NULL));
    EQUAL(cuMemFree(8), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFreeAsync(8, gpu.first), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFreeHost((void *)8), CUDA_ERROR_INVALID_VALUE);
    check_unallocated(8);

    EQUAL(cuMemAlloc(&block, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemAlloc(NULL, 8), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemAllocAsync(&block, 0, gpu.first));
    EQUAL(block, 0);
    OK(cuMemHostAlloc(&pointer, 0, 0));
    CHECK(!pointer);
    EQUAL(cuMemHostAlloc(&pointer, 10, 8), CUDA_ERROR_INVALID_VALUE);
    OK(cuCtxSetCurrent(NULL));
    EQUAL(cuMemAlloc(&block, 8), CUDA_ERROR_INVALID_CONTEXT);
}

SCENARIO(reused_address_gets_a_new_buffer_id)
{
    uint64_t ids[4 * LENGTH(pairings)];
    gpu_open();
    for (size_t i = 0; i < LENGTH(ids); i++) {
        const struct pairing *pairing = &pairings[i / 4];
        check_case("%s, block %zu", pairing->name, i);
        CUdeviceptr block = pairing->allocate(KIB);
        ids[i] = attribute_of(block, CU_POINTER_ATTRIBUTE_BUFFER_ID);
        EQUAL(attribute_of(block + 100, CU_POINTER_ATTRIBUTE_BUFFER_ID), ids[i]);
        CHECK(ids[i] != attribute_of(gpu.word, CU_POINTER_ATTRIBUTE_BUFFER_ID));
        for (size_t earlier = 0; earlier < i && pairing->allocate != ordered_block; earlier++)
            CHECK(ids[i] != ids[earlier]);
        pairing->release(block);
    }
}

SCENARIO(sync_memops_belongs_to_one_block_and_ends_with_it)
{
    gpu_open();
    CUdeviceptr block = device_block(1000), neighbour = device_block(1000);
    OK(cuPointerSetAttribute(&(int){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block + 8));
    EQUAL(attribute_of(block, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS), 1);
    OBSERVE(attribute_of(neighbour, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS), 0);
    free_plain(block);
    OBSERVE(attribute_of(device_block(1000), CU_POINTER_ATTRIBUTE_SYNC_MEMOPS), 0);
}

SCENARIO(mapping_attributes_cover_the_block_alone)
{
    gpu_open();
    split_a_slab_for(6 * MIB);
    for (int round = 0; round < 2; round++) {
        CUdeviceptr block = device_block(6 * MIB - 5);
        EQUAL(attribute_of(block + 3 * MIB, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR), block);
        EQUAL(attribute_of(block + 3 * MIB, CU_POINTER_ATTRIBUTE_MAPPING_SIZE), 6 * MIB);
    }
}

static _Atomic CUdeviceptr leaving;

static void free_the_leaving_block(void)
{
    OK(cuMemFree(leaving));
    leaving = 0;
}

/* The free of a larger block would be measured, which keeps the other thread out. */
SCENARIO(address_gets_a_new_owner_before_its_free_has_returned)
{
    gpu_open();
    CUdeviceptr old = managed_block(MIB), block;
    leaving = old;
    pthread_t freeing = start_thread(free_the_leaving_block);
    while ((block = managed_block(768 * KIB)) != old && leaving) {
        OK(cuMemFree(block));
        sleep_ms(5);
    }
    join_thread(freeing);
    check_extent(block, 768 * KIB);
}
