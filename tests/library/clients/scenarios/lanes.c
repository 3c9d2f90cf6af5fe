/* Kernels and frees take turns on one stream, so fences withhold their wait; then other work comes.
 */
#include "support/memory.h"
#include "support/scenario.h"
#include "support/simulator.h"

static void write_and_free_on(CUstream stream, uint32_t value)
{
    free_something();
    PUT(stream, AT_ONCE, gpu.word, 0);
    free_something();
    PUT(stream, SLOW, gpu.word, value);
    free_something();
}

static void check_word_by_a_kernel_on(CUstream stream, uint32_t value)
{
    COPY(stream, AT_ONCE, gpu.result, gpu.word);
    EQUAL(read_on(stream, gpu.result), value);
}

SCENARIO(kernel_on_another_stream_follows_frees_on_one)
{
    gpu_open();
    write_and_free_on(gpu.first, 1);
    check_word_by_a_kernel_on(gpu.second, 1);
    write_and_free_on(CU_STREAM_LEGACY, 2);
    check_word_by_a_kernel_on(gpu.second, 2);
}

SCENARIO(copy_on_another_stream_follows_frees_on_one)
{
    gpu_open();
    write_and_free_on(gpu.first, 1);
    EQUAL(read_on(gpu.second, gpu.word), 1);
}

static void check_on_this_threads_stream(void)
{
    check_word_by_a_kernel_on(CU_STREAM_PER_THREAD, 1);
}

SCENARIO(kernel_on_another_threads_own_stream_follows_frees_on_one)
{
    gpu_open();
    write_and_free_on(CU_STREAM_PER_THREAD, 1);
    run_in_thread(check_on_this_threads_stream);
}

SCENARIO(kernel_on_a_stream_that_replaces_the_one_follows_its_frees)
{
    gpu_open();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    write_and_free_on(stream, 1);
    OK(cuStreamDestroy(stream));
    check_word_by_a_kernel_on(new_stream(CU_STREAM_NON_BLOCKING), 1);
}

SCENARIO(async_free_on_another_stream_follows_frees_on_one)
{
    gpu_open();
    CUdeviceptr block = device_block(4 * MIB);
    write_and_free_on(gpu.first, 1);
    unsigned long waits = on_simulator ? cusim_calls("cuCtxWaitEvent") : 0;
    OK(cuMemFreeAsync(block, gpu.second));
    CHECK(!waits || cusim_calls("cuCtxWaitEvent") == waits + 1);
    EQUAL(read_on(gpu.second, gpu.word), 1);
}

SCENARIO(other_stream_does_not_wait_for_a_kernel_that_came_after_the_frees)
{
    gpu_open();
    write_and_free_on(gpu.first, 1);
    spin_on(gpu.first);
    release_spinner();
}

SCENARIO(slab_outlasts_its_kernel_after_frees_on_one_stream)
{
    gpu_open();
    CUdeviceptr block = device_block(4 * MIB);
    write_and_free_on(gpu.first, 1);
    PUT(gpu.first, 10 * SLOW, block, 2);
    OK(cuMemFree(block));
    sleep_ms(100);
    OK(cuCtxSynchronize());
}

SCENARIO(only_a_launch_that_may_overlap_makes_the_withheld_wait)
{
    gpu_open();
    write_and_free_on(gpu.first, 1);
    CUlaunchAttribute overlaps = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                  .value.programmaticStreamSerializationAllowed = 1};
    void *parameters[] = {&(uint64_t){AT_ONCE}, &gpu.word, &(uint64_t){2}};
    for (unsigned attributes = 0; attributes < 2; attributes++) {
        CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, gpu.first, &overlaps, attributes};
        OK(cuLaunchKernelEx(&config, gpu.put, parameters, NULL));
        EQUAL(cusim_calls("cuCtxWaitEvent"), 1 + attributes);
    }
}

SCENARIO(host_waits_if_the_withheld_wait_cannot_be_made)
{
    gpu_open();
    write_and_free_on(gpu.first, 1);
    cusim_fail("cuCtxWaitEvent:1=304");
    check_word_by_a_kernel_on(gpu.second, 1);
}

static void write_on_the_second(void)
{
    OK(cuMemsetD32Async(gpu.word, 1, 1, gpu.second));
}

static void set_on_the_second(void)
{
    OK(cuMemsetD32Async(gpu.flag, 0, 1, gpu.second));
}

static void (*others_work)(void);

static void let_another_thread_in(void)
{
    run_in_thread(others_work);
}

static void free_with_a_fence_that_meets(void (*work)(void))
{
    others_work = work;
    cusim_interrupt_after("cuCtxRecordEvent", let_another_thread_in);
    free_something();
}

SCENARIO(write_that_came_during_a_fence_is_ordered_by_the_next)
{
    gpu_open();
    free_with_a_fence_that_meets(write_on_the_second);
    free_something();
    check_word_by_a_kernel_on(gpu.first, 1);
}

SCENARIO(fence_makes_its_wait_if_another_stream_gets_work_meanwhile)
{
    gpu_open();
    free_something();
    PUT(gpu.first, SLOW, gpu.word, 1);
    free_with_a_fence_that_meets(set_on_the_second);
    check_word_by_a_kernel_on(gpu.second, 1);
}
