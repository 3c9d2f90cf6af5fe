/* Several contexts, green contexts and devices. */
#include "support/memory.h"
#include "support/scenario.h"

static void check_owner(CUdeviceptr block, CUcontext context, CUdevice device)
{
    EQUAL(attribute_of(block, CU_POINTER_ATTRIBUTE_CONTEXT), (uintptr_t)context);
    EQUAL(attribute_of(block, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL), device);
}

SCENARIO(reused_block_can_be_written_from_another_context)
{
    gpu_open();
    CUcontext other = new_context(0);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr source = device_block(KIB);
    poke(source, 2);
    OK(cuCtxSetCurrent(gpu.context));

    CUdeviceptr block = device_block(KIB);
    PUT(gpu.first, SLOW, block, 1);
    OK(cuMemFree(block));
    block = device_block(KIB);
    OK(cuCtxSetCurrent(other));
    OK(cuMemcpyPeerAsync(block, gpu.context, source, other, sizeof(uint32_t), stream));
    OK(cuStreamSynchronize(stream));
    OK(cuCtxSetCurrent(gpu.context));
    EQUAL(peek(block), 2);
}

/* The argument is 1 to leave the other context idle. */
SCENARIO(free_under_another_context_or_none_waits_for_the_blocks_own)
{
    gpu_open();
    CUcontext bystanders[] = {NULL, new_context(0)}, current;
    if (!scenario_argument)
        new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuCtxPopCurrent(&current));
    for (size_t i = 0; i < LENGTH(bystanders); i++) {
        check_case("under %s", i ? "another context" : "none");
        OK(cuCtxSetCurrent(gpu.context));
        CUdeviceptr block = device_block(KIB);
        PUT(gpu.first, SLOW, gpu.word, 1 + i);
        OK(cuCtxSetCurrent(bystanders[i]));
        OK(cuMemFree(block));
        OK(cuCtxGetCurrent(&current));
        CHECK(current == bystanders[i]);
        OK(cuCtxSetCurrent(gpu.context));
        EQUAL(read_on(gpu.second, gpu.word), 1 + i);
    }
}

SCENARIO(each_context_gets_blocks_of_its_own)
{
    gpu_open();
    allocate_and_free(2, KIB);
    CUdeviceptr kept = device_block(KIB);
    poke(kept, 7);
    CUcontext other = new_context(0);
    CUdeviceptr block = device_block(KIB);
    check_owner(block, other, 0);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuCtxSetCurrent(gpu.context));
    CUdeviceptr crossing = device_block(KIB);
    check_owner(crossing, gpu.context, 0);
    OK(cuCtxSetCurrent(other));
    OK(cuMemFreeAsync(crossing, stream));
    OK(cuStreamSynchronize(stream));
    OK(cuCtxDestroy(other));
    OK(cuCtxSetCurrent(gpu.context));
    check_unallocated(block);
    allocate_and_free(2, KIB);
    EQUAL(peek(kept), 7);
}

SCENARIO(context_can_end_straight_after_a_free)
{
    gpu_start();
    for (uint32_t round = 1; round <= 2; round++) {
        primary_context(0);
        gpu_prepare();
        PUT(gpu.first, SLOW, gpu.word, round);
        free_something();
        EQUAL(read_on(gpu.second, gpu.word), round);
        PUT(gpu.first, SLOW, gpu.word, 0);
        free_something();
        OK(cuDevicePrimaryCtxReset(0));
    }
}

SCENARIO(green_context_shares_blocks_and_waits_with_its_primary)
{
    CUcontext as_context;
    CUstream stream;
    gpu_open();
    CUgreenCtx green = new_green_context();
    OK(cuCtxFromGreenCtx(&as_context, green));
    OK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    OK(cuCtxSetCurrent(as_context));
    CUdeviceptr block = device_block(KIB);
    check_owner(block, gpu.context, 0);

    OK(cuCtxSetCurrent(gpu.context));
    PUT(stream, SLOW, block, 1);
    free_something();
    EQUAL(read_on(gpu.second, block), 1);
    PUT(gpu.first, SLOW, block, 2);
    OK(cuCtxSetCurrent(as_context));
    free_something();
    OK(cuCtxSetCurrent(gpu.context));
    EQUAL(read_on(gpu.second, block), 2);

    OK(cuStreamDestroy(stream));
    OK(cuGreenCtxDestroy(green));
    check_extent(block, KIB);
    OK(cuMemFree(block));
}

SCENARIO(green_context_ends_the_blocks_of_a_primary_that_only_it_held)
{
    gpu_open();
    CUgreenCtx green = new_green_context();
    OK(cuDevicePrimaryCtxRelease(0));
    check_extent(gpu.word, KIB);
    OK(cuGreenCtxDestroy(green));
}

static CUcontext open_two_devices(void)
{
    int count;
    gpu_start();
    OK(cuDeviceGetCount(&count));
    if (count < 2)
        skip("there is only one GPU");
    CUcontext second = primary_context(1);
    primary_context(0);
    gpu_prepare();
    return second;
}

SCENARIO(each_device_gets_blocks_of_its_own)
{
    CUcontext second = open_two_devices();
    for (int round = 0; round < 4; round++) {
        CUcontext context = round % 2 ? second : gpu.context;
        OK(cuCtxSetCurrent(context));
        CUdeviceptr block = device_block(4 * MIB);
        check_owner(block, context, round % 2);
        OK(cuMemFree(block));
    }
    OK(cuDevicePrimaryCtxReset(1));
    OK(cuCtxSetCurrent(gpu.context));
    check_extent(gpu.word, KIB);
}

SCENARIO(peer_device_reads_a_kernels_output_after_a_free)
{
    int can;
    CUcontext second = open_two_devices();
    OK(cuDeviceCanAccessPeer(&can, 1, 0));
    if (!can)
        skip("these GPUs have no peer access");
    struct gpu first = gpu;
    OK(cuCtxSetCurrent(second));
    gpu_prepare();
    OK(cuCtxEnablePeerAccess(first.context, 0));

    OK(cuCtxSetCurrent(first.context));
    CUdeviceptr block = device_block(4 * MIB);
    LAUNCH(first.put, first.first, SLOW, block, 7);
    free_something();
    OK(cuCtxSetCurrent(second));
    COPY(gpu.first, AT_ONCE, gpu.result, block);
    EQUAL(peek(gpu.result), 7);
}

/* The argument is 1 to free during a capture. */
SCENARIO(free_waits_for_a_peer_that_uses_the_block)
{
    CUcontext second = open_two_devices();
    CUcontext first = gpu.context;
    CUstream captured = gpu.second;
    CUdeviceptr block = device_block(4 * MIB);
    poke(block, 7);
    OK(cuCtxSetCurrent(second));
    gpu_prepare();
    OK(cuCtxEnablePeerAccess(first, 0));
    COPY(gpu.first, SLOW, gpu.result, block);

    OK(cuCtxSetCurrent(first));
    if (scenario_argument)
        OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cuMemFree(block));
    if (scenario_argument)
        end_capture(captured);
    poke(device_block(4 * MIB), 8);
    OK(cuCtxSetCurrent(second));
    EQUAL(peek(gpu.result), 7);
}

static CUdeviceptr victim;

static void free_victim(void)
{
    OK(cuMemFree(victim));
}

static void allocate_much(void)
{
    device_block(64 * MIB);
}

/* One device's kernel spins until the other's has run, as in a collective operation. */
SCENARIO(one_device_captures_and_launches_while_the_other_waits_in_a_free)
{
    CUcontext second = open_two_devices();
    struct gpu first = gpu;
    uint32_t *flag = pinned_block(64, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    *flag = 0;
    OK(cuCtxSetCurrent(second));
    gpu_prepare();
    struct gpu other = gpu;
    gpu = first;
    OK(cuCtxSetCurrent(first.context));

    bool is_real_free = scenario_argument;
    victim = is_real_free ? managed_block(MIB) : device_block(MIB);
    OK(cuMemFree(device_block(4 * MIB)));
    spin_until(first.first, address_of(flag));
    pthread_t freeing = start_thread(free_victim);
    sleep_ms(50);
    pthread_t growing = start_thread(allocate_much);
    sleep_ms(50);

    OK(cuCtxSetCurrent(second));
    if (!is_real_free) {
        OK(cuStreamBeginCapture(other.first, CU_STREAM_CAPTURE_MODE_RELAXED));
        end_capture(other.first);
    }
    LAUNCH(other.put, other.second, AT_ONCE, address_of(flag), 1);
    OK(cuCtxSynchronize());
    join_thread(freeing);
    join_thread(growing);
    OK(cuCtxSetCurrent(first.context));
    EQUAL(peek(first.result), 1);
}
