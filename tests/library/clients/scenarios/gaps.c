/* Work that reaches the driver, or pinned memory, by an unusual way. */
#include <dlfcn.h>
#include <stdlib.h>

#include "support/arrival.h"
#include "support/behind.h"
#include "support/scenario.h"
#include "support/simulator.h"

static void check_old_kernel_spares_reused_block(__typeof__(cuLaunchKernel) *found)
{
    CUdeviceptr block = device_block(KIB);
    free_something();
    void *parameters[] = {&(uint64_t){SLOW}, &block, &(uint64_t){1}};
    OK(found(gpu.put, 1, 1, 1, 1, 1, 1, 0, gpu.first, parameters, NULL));
    OK(cuMemFree(block));
    CUdeviceptr next = device_block(KIB);
    PUT(gpu.second, AT_ONCE, next, 2);
    EQUAL(peek(next), 2);
}

SCENARIO(reused_block_is_safe_from_a_launch_found_by_rtld_next)
{
    gpu_open();
    check_old_kernel_spares_reused_block(find_next_from_a_plugin("libplugin.so", "cuLaunchKernel"));
}

SCENARIO(reused_block_is_safe_from_a_launch_that_a_later_dlsym_wrapped)
{
    gpu_open();
    check_old_kernel_spares_reused_block(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel"));
}

SCENARIO(write_through_an_end_pointer_that_meets_a_device_block_is_complete_after_a_free)
{
    gpu_open();
    CUfunction put_before = kernel_in(load_module(ptx_pointers), "put_before");
    CUdeviceptr neighbour;
    uint32_t *end = pinned_block_before(&neighbour, 6 * MIB) + 6 * MIB / sizeof *end;
    CHECK(neighbour == address_of(end) || !on_simulator);
    for (uint32_t value = 1; value <= 2; value++) {
        LAUNCH(put_before, gpu.first, SLOW, address_of(end), value);
        free_something();
        EQUAL(now_in(end - 1), value);
    }
}

SCENARIO(download_to_registered_rows_of_an_image_is_complete_after_a_free)
{
    enum { PITCH = 4096, ROWS = 64, FIRST = 32 };
    gpu_open();
    char *image = aligned_alloc(PITCH, (size_t)ROWS * PITCH);
    uint32_t *row = (uint32_t *)(image + (size_t)FIRST * PITCH);
    *row = 0;
    OK(cuMemHostRegister(row, (size_t)(ROWS - FIRST) * PITCH, 0));
    CUDA_MEMCPY2D area = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = gpu.word,
                          .srcPitch = 64,
                          .dstMemoryType = CU_MEMORYTYPE_HOST,
                          .dstHost = image,
                          .dstY = FIRST,
                          .dstPitch = PITCH,
                          .WidthInBytes = 4,
                          .Height = 1};
    PUT(gpu.first, SLOW, gpu.word, 1);
    OK(cuMemcpy2DAsync(&area, gpu.first));
    free_something();
    EQUAL(now_in(row), 1);
}

static void launch_a_little_later(void)
{
    sleep_ms(40);
    PUT(gpu.first, AT_ONCE, gpu.word, 0);
}

SCENARIO(download_is_complete_after_a_free_though_its_target_once_refused_to_be_freed)
{
    gpu_open();
    uint32_t *host = registered_block(HOST_BYTES);
    *host = 0;
    LAUNCH(gpu.await, gpu.first, 5 * SLOW, gpu.result, gpu.flag);
    pthread_t other = start_thread(launch_a_little_later);
    free_something();
    EQUAL(cuMemFreeHost(host), CUDA_ERROR_INVALID_VALUE);
    join_thread(other);
    check_arrival(host, download);
}

static CUcontext unseen;

static void retain_second_device(void)
{
    OK(cuDevicePrimaryCtxRetain(&unseen, 1));
}

/* A call from inside a driver call passes any preload, and leaves no sign as a lookup would. */
SCENARIO(download_is_complete_after_a_free_though_an_unseen_context_was_synchronised)
{
    uint32_t *host = open_with_pinned_word(0);
    cusim_interrupt("cuStreamQuery", retain_second_device);
    OK(cuStreamQuery(gpu.first));
    PUT(gpu.first, SLOW, gpu.word, 1);
    download(host, 1);
    OK(cuCtxSetCurrent(unseen));
    OK(cuCtxSynchronize());
    OK(cuCtxSetCurrent(gpu.context));
    free_something();
    EQUAL(now_in(host), 1);
}

SCENARIO(small_copy_from_a_graphs_allocation_can_be_captured)
{
    CUdeviceptr block;
    open_with_pinned_word(0);
    OK(cuStreamBeginCapture(gpu.first, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemAllocAsync(&block, KIB, gpu.first));
    PUT(gpu.first, AT_ONCE, block, 7);
    OK(cuMemcpyAsync(gpu.word, block, 64, gpu.first));
    OK(cuMemFreeAsync(block, gpu.first));
    OK(cuGraphLaunch(end_capture(gpu.first), gpu.first));
    EQUAL(peek(gpu.word), 7);
}

SCENARIO(stream_is_idle_after_a_plain_block_was_freed_async_between_two_frees)
{
    gpu_open();
    for (int round = 0; round < 200; round++) {
        CUdeviceptr block = device_block(KIB), other = device_block(KIB);
        free_something();
        OK(cuMemFreeAsync(block, gpu.first));
        OK(cuMemFree(other));
        OK(cuStreamQuery(gpu.first));
    }
}

/* Such a driver may have calls that cupool does not know, and they may touch that memory. */
SCENARIO(frees_wait_beside_pinned_memory_on_a_newer_driver)
{
    open_with_pinned_word(0);
    check_free_orders_work();
}
