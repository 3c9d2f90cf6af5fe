/* Programs that rely on a free's wait only in ways that a fence, with its wait owed, can keep. */
#include "support/memory.h"
#include "support/scenario.h"

static void write_after_reuse(size_t size, CUstream (*next_stream)(void))
{
    CUdeviceptr old = device_block(size);
    PUT(gpu.first, SLOW, old, 1);
    OK(cuMemFree(old));
    CUdeviceptr block = device_block(size);
    CUstream stream = next_stream();
    PUT(stream, AT_ONCE, block, 2);
    /* A copy runs the new write without the sync that would let the old one go first. */
    EQUAL(read_on(stream, block), 2);
    EQUAL(peek(block), 2);
    OK(cuMemFree(block));
}

static CUstream older_stream(void)
{
    return gpu.second;
}

static CUstream legacy_stream(void)
{
    return CU_STREAM_LEGACY;
}

static CUstream per_thread_stream(void)
{
    return CU_STREAM_PER_THREAD;
}

static CUstream brand_new_stream(void)
{
    return new_stream(CU_STREAM_NON_BLOCKING);
}

SCENARIO(reused_block_is_not_overwritten_by_its_old_kernel)
{
    CUstream (*streams[])(void) = {older_stream, legacy_stream, per_thread_stream,
                                   brand_new_stream};
    gpu_open();
    for (size_t i = 0; i < LENGTH(streams); i++) {
        check_case("stream kind %zu", i);
        write_after_reuse(KIB, streams[i]);
        write_after_reuse(4 * MIB, streams[i]);
    }
}

SCENARIO(kernel_output_is_readable_from_another_stream_after_a_free)
{
    gpu_open();
    PUT(gpu.first, SLOW, gpu.word, 1);
    free_something();
    EQUAL(read_on(gpu.second, gpu.word), 1);

    PUT(gpu.first, SLOW, gpu.word, 2);
    free_something();
    COPY(CU_STREAM_PER_THREAD, AT_ONCE, gpu.result, gpu.word);
    EQUAL(read_on(CU_STREAM_PER_THREAD, gpu.result), 2);

    CUstream short_lived = brand_new_stream();
    PUT(short_lived, SLOW, gpu.word, 3);
    OK(cuStreamDestroy(short_lived));
    free_something();
    uint32_t value;
    OK(cuMemcpyDtoH(&value, gpu.word, sizeof value));
    EQUAL(value, 3);
}

static void record_slow_work_then_free(CUevent start, CUevent end)
{
    OK(cuEventRecord(start, gpu.first));
    PUT(gpu.first, SLOW, gpu.word, 1);
    OK(cuEventRecord(end, gpu.first));
    free_something();
}

SCENARIO(events_and_streams_are_done_after_a_free)
{
    float ms;
    gpu_open();
    CUevent start = new_event(), end = new_event();
    record_slow_work_then_free(start, end);
    OK(cuEventElapsedTime(&ms, start, end));
    record_slow_work_then_free(start, end);
    OK(cuEventQuery(end));
    record_slow_work_then_free(start, end);
    OK(cuStreamQuery(gpu.first));
}

SCENARIO(device_printf_appears_if_a_free_comes_before_exit)
{
    gpu_open();
    LAUNCH(kernel_in(load_module(ptx_printing), "say"), gpu.first, SLOW);
    free_something();
}

SCENARIO(last_free_reports_a_kernels_fault)
{
    gpu_open();
    free_something();
    PUT(gpu.first, SLOW, 8, 1);
    EQUAL(cuMemFree(gpu.word), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void read_slowly_then_free(CUdeviceptr block)
{
    poke(block, 7);
    COPY(gpu.first, SLOW, gpu.result, block);
    free_something();
}

SCENARIO(memory_can_be_unmapped_after_a_free)
{
    gpu_open();
    CUdeviceptr block = mapped_block(2 * MIB);
    read_slowly_then_free(block);
    OK(cuMemUnmap(block, 2 * MIB));
    /* This makes cupool unmap for real. */
    CHECK(cuMemRetainAllocationHandle(&(CUmemGenericAllocationHandle){0}, (void *)block));
    EQUAL(peek(gpu.result), 7);
}

SCENARIO(memory_can_go_back_to_an_explicit_pool_after_a_free)
{
    gpu_open();
    CUmemoryPool pool = new_pool();
    for (int async = 0; async < 2; async++) {
        check_case("async %d", async);
        CUdeviceptr block = block_from_pool(pool, 4 * MIB);
        poke(gpu.result, 0);
        read_slowly_then_free(block);
        OK(async ? cuMemFreeAsync(block, gpu.second) : cuMemFree(block));
        OK(cuMemPoolTrimTo(pool, 0));
        EQUAL(peek(gpu.result), 7);
    }
}
