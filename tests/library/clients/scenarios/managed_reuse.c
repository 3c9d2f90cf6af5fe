/* Managed blocks that are used on the GPU and freed, so that cupool hands their memory out again.
 */
#include <string.h>

#include "support/memory.h"
#include "support/scenario.h"
#include "support/simulator.h"

#define SIZE (5 * MIB + 1000)
#define LESS (4 * MIB + 512) /* and yet as many pages */

/* These versions take a device's number, in CUDA 12 and 13 alike. */
CUresult prefetch(CUdeviceptr, size_t, CUdevice, CUstream) __asm__("cuMemPrefetchAsync");
CUresult advise(CUdeviceptr, size_t, CUmem_advise, CUdevice) __asm__("cuMemAdvise");
CUresult discard(CUdeviceptr *, size_t *, size_t, unsigned long long,
                 CUstream) __asm__("cuMemDiscardBatchAsync");

static CUdeviceptr used_on_the_gpu(CUdeviceptr block, size_t size)
{
    OK(cuMemsetD8Async(block, 0x5a, size, gpu.first));
    OK(cuStreamSynchronize(gpu.first));
    return block;
}

/* The sync lets the clearing of a cached block end. */
static void free_and_settle(CUdeviceptr block)
{
    OK(cuMemFree(block));
    OK(cuCtxSynchronize());
}

/* Other processes can hide from cupool what a free gives back, so it gets several to look at. */
static void open_and_show_the_habit(void)
{
    gpu_open();
    require(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, "managed memory is not paged here");
    for (int round = 0; round < (on_simulator ? 1 : 33); round++)
        free_and_settle(used_on_the_gpu(managed_block(SIZE), SIZE));
}

static void check_zero(CUdeviceptr block, size_t size)
{
    const char *bytes = (const char *)block;
    EQUAL(bytes[0], 0);
    CHECK(!memcmp(bytes, bytes + 1, size - 1));
}

static int range_attribute(CUmem_range_attribute attribute, CUdeviceptr address, size_t size)
{
    int alone, in_a_list;
    OK(cuMemRangeGetAttribute(&alone, sizeof alone, attribute, address, size));
    OK(cuMemRangeGetAttributes(&(void *){&in_a_list}, &(size_t){sizeof(int)}, &attribute, 1,
                               address, size));
    EQUAL(in_a_list, alone);
    return alone;
}

static int last_prefetch(CUdeviceptr address, size_t size)
{
    return range_attribute(CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION, address, size);
}

SCENARIO(reused_managed_block_reads_as_zero_and_answers_for_itself)
{
    open_and_show_the_habit();
    uint64_t last_id = 0;
    for (int round = 0; round < 6; round++) {
        size_t size = round % 2 ? LESS : SIZE;
        CUdeviceptr block = managed_block(size);
        check_zero(block, size);
        check_extent(block, size);
        check_unallocated(block + size);
        EQUAL(attribute_of(block, CU_POINTER_ATTRIBUTE_IS_MANAGED), 1);
        CHECK(attribute_of(block, CU_POINTER_ATTRIBUTE_BUFFER_ID) != last_id);
        last_id = attribute_of(block, CU_POINTER_ATTRIBUTE_BUFFER_ID);
        EQUAL(cuMemsetD8(block, 1, size + 1), CUDA_ERROR_INVALID_VALUE);
        EQUAL(prefetch(block, size + 64 * KIB, 0, gpu.first), CUDA_ERROR_INVALID_VALUE);
        free_and_settle(used_on_the_gpu(block, size));
        check_unallocated(block);
    }
}

SCENARIO(managed_block_is_not_reused_before_it_has_been_cleared)
{
    open_and_show_the_habit();
    for (int round = 0; round < 20; round++) {
        CUdeviceptr block = managed_block(SIZE);
        volatile uint32_t *last = (uint32_t *)(block + SIZE) - 1;
        EQUAL(*last, 0);
        *last = 7;
        EQUAL(peek(address_of(last)), 7);
        OK(cuMemFree(used_on_the_gpu(block, SIZE)));
    }
}

SCENARIO(free_of_a_pooled_managed_block_waits_for_its_kernel)
{
    open_and_show_the_habit();
    for (int round = 0; round < 3; round++) {
        CUdeviceptr block = used_on_the_gpu(managed_block(SIZE), SIZE);
        PUT(gpu.first, SLOW, block, 9);
        OK(cuMemFree(block));
        OK(cuStreamQuery(gpu.first));
        OK(cuCtxSynchronize());
        block = managed_block(SIZE);
        EQUAL(peek(block), 0);
        free_and_settle(used_on_the_gpu(block, SIZE));
    }
}

SCENARIO(wrong_frees_of_a_pooled_managed_block_change_nothing)
{
    open_and_show_the_habit();
    CUdeviceptr block = used_on_the_gpu(managed_block(SIZE), SIZE);
    EQUAL(cuMemFreeAsync(block, gpu.first), CUDA_ERROR_NOT_SUPPORTED);
    EQUAL(cuMemFreeHost((void *)block), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFree(block + 512), CUDA_ERROR_INVALID_VALUE);
    EQUAL(peek(block), 0x5a5a5a5a);
    free_and_settle(block);
    EQUAL(cuMemFree(block), CUDA_ERROR_INVALID_VALUE);
    EQUAL(advise(block, SIZE, CU_MEM_ADVISE_SET_READ_MOSTLY, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(range_attribute(CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, managed_block(SIZE), SIZE), 0);
}

SCENARIO(advice_ends_with_its_managed_block)
{
    open_and_show_the_habit();
    for (int round = 0; round < 3; round++) {
        CUdeviceptr block = used_on_the_gpu(managed_block(SIZE), SIZE);
        EQUAL(range_attribute(CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, block, SIZE), 0);
        OK(advise(block, SIZE, CU_MEM_ADVISE_SET_READ_MOSTLY, 0));
        EQUAL(range_attribute(CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, block, SIZE), 1);
        free_and_settle(block);
    }
}

SCENARIO(managed_block_is_attached_by_its_own_length)
{
    open_and_show_the_habit();
    CUdeviceptr block = used_on_the_gpu(managed_block(SIZE), SIZE);
    OBSERVE(cuStreamAttachMemAsync(gpu.first, block, 6 * MIB, CU_MEM_ATTACH_SINGLE),
            CUDA_ERROR_INVALID_VALUE);
    OK(cuStreamAttachMemAsync(gpu.first, block, SIZE, CU_MEM_ATTACH_SINGLE));
    free_and_settle(block);
}

SCENARIO(no_managed_block_is_reused_after_a_discard)
{
    int version;
    open_and_show_the_habit();
    OK(cuDriverGetVersion(&version));
    if (version < 13000)
        skip("this driver cannot discard");
    CUdeviceptr block = used_on_the_gpu(managed_block(SIZE), SIZE);
    OK(discard(&block, &(size_t){SIZE}, 1, 0, gpu.first));
    free_and_settle(block);
    check_zero(managed_block(SIZE), SIZE);
}

SCENARIO(reused_managed_block_knows_only_its_own_prefetches)
{
    open_and_show_the_habit();
    for (int round = 0; round < 3; round++) {
        CUdeviceptr block = managed_block(SIZE);
        EQUAL(last_prefetch(block, SIZE), CU_DEVICE_INVALID);
        OK(prefetch(block, MIB, 0, gpu.first));
        OK(prefetch(block + 2 * MIB, MIB, 0, gpu.first));
        EQUAL(last_prefetch(block, MIB), 0);
        EQUAL(last_prefetch(block + MIB, MIB), CU_DEVICE_INVALID);
        EQUAL(last_prefetch(block, 3 * MIB), CU_DEVICE_INVALID);
        OK(prefetch(block + MIB, MIB, 0, gpu.first));
        EQUAL(last_prefetch(block, 3 * MIB), 0);
        OK(prefetch(block, SIZE, 0, gpu.first));
        free_and_settle(used_on_the_gpu(block, SIZE));
    }
}

SCENARIO(managed_block_that_ends_on_the_host_goes_back_to_the_driver)
{
    open_and_show_the_habit();
    for (int round = 0; round < 3; round++) {
        CUdeviceptr block = used_on_the_gpu(managed_block(SIZE), SIZE);
        OK(prefetch(block, SIZE, CU_DEVICE_CPU, gpu.first));
        OK(cuStreamSynchronize(gpu.first));
        memset((void *)block, 1, SIZE);
        free_and_settle(block);
    }
}

SCENARIO(managed_blocks_that_the_gpu_never_touches_are_not_pooled)
{
    gpu_open();
    for (int round = 0; round < 10; round++)
        free_and_settle(managed_block(GIB));
}

SCENARIO(cached_managed_blocks_end_with_their_context)
{
    open_and_show_the_habit();
    CUdeviceptr live = used_on_the_gpu(managed_block(SIZE), SIZE);
    OK(cuMemFree(used_on_the_gpu(managed_block(SIZE), SIZE)));
    OK(cuDevicePrimaryCtxReset(0));
    primary_context(0);
    check_unallocated(live);
    check_zero(managed_block(SIZE), SIZE);
}

SCENARIO(freed_managed_block_shows_as_free_while_it_is_cleared)
{
    open_and_show_the_habit();
    size_t before = free_bytes();
    OK(cuMemFree(used_on_the_gpu(managed_block(SIZE), SIZE)));
    EQUAL(free_bytes(), before);
}

SCENARIO(only_a_few_untouched_blocks_are_cleared_on_trust)
{
    CUdeviceptr blocks[20];
    open_and_show_the_habit();
    for (size_t i = 0; i < LENGTH(blocks); i++)
        blocks[i] = managed_block(SIZE);
    for (size_t i = 0; i < LENGTH(blocks); i++)
        free_and_settle(blocks[i]);
}

static _Atomic bool has_started, is_measuring, has_launched;

static void launch_during_the_measurement(void)
{
    has_started = true;
    while (!is_measuring)
        sleep_ms(1);
    PUT(gpu.second, AT_ONCE, gpu.word, 1);
    has_launched = true;
}

static void give_the_launch_time(void)
{
    is_measuring = true;
    sleep_ms(100);
    CHECK(!has_launched);
}

/* The real free would wait for that kernel, which might be waiting for this thread. */
SCENARIO(no_launch_gets_between_a_managed_free_and_its_measurement)
{
    gpu_open();
    CUdeviceptr block = used_on_the_gpu(managed_block(SIZE), SIZE);
    pthread_t launcher = start_thread(launch_during_the_measurement);
    while (!has_started)
        sleep_ms(1);
    cusim_interrupt("cuMemGetInfo_v2", give_the_launch_time);
    OK(cuMemFree(block));
    CHECK(is_measuring);
    join_thread(launcher);
}

PEER(take_all_memory)
{
    gpu_open();
    while (!cuMemAlloc(&(CUdeviceptr){0}, 2 * MIB))
        continue;
    peer_meet(STARTER);
}

SCENARIO(untouched_managed_block_is_freed_on_a_full_device)
{
    open_and_show_the_habit();
    CUdeviceptr block = managed_block(SIZE);
    struct peer peer = peer_start("take_all_memory", NO_PRELOAD);
    peer_await(peer);
    free_and_settle(block);
    peer_signal(peer);
    peer_finish(peer);
}

SCENARIO(busy_process_gives_back_its_managed_blocks_and_arrays)
{
    open_and_show_the_habit();
    free_and_settle(used_on_the_gpu(managed_block(SIZE), SIZE));
    OK(cuArrayDestroy(new_array(64)));
    unsigned long frees = cusim_calls("cuMemFree_v2");
    for (double end = now_ms() + 15000;
         !cusim_calls("cuArrayDestroy") || cusim_calls("cuMemFree_v2") == frees; sleep_ms(2)) {
        CHECK(now_ms() < end);
        PUT(gpu.first, AT_ONCE, gpu.word, 1);
        OK(cuCtxSynchronize());
    }
}
