/* What cupool holds and the program does not need goes to other allocators and other processes. */
#include <poll.h>

#include "support/holes.h"
#include "support/scenario.h"
#include "support/simulator.h"

static void take_pitched(void)
{
    OK(cuMemAllocPitch(&(CUdeviceptr){0}, &(size_t){0}, HOLES_GAIN / 1024, 1024, 4));
}

static void take_mapped(void)
{
    poke(mapped_block(HOLES_GAIN), 1);
}

static void take_array(void)
{
    new_array(3584);
}

static void take_ordered(void)
{
    poke(ordered_block(HOLES_GAIN), 1);
}

static void take_from_a_pool(void)
{
    poke(block_from_pool(new_pool(), HOLES_GAIN), 1);
}

static void take_module(void)
{
    OK(cuModuleGetGlobal(&(CUdeviceptr){0}, &(size_t){0}, load_module(ptx_hungry), "table"));
}

static void take_library(void)
{
    OK(cuLibraryGetGlobal(&(CUdeviceptr){0}, &(size_t){0}, load_library(ptx_hungry), "table"));
}

static void take_graph(void)
{
    OK(cuStreamBeginCapture(gpu.first, CU_STREAM_CAPTURE_MODE_GLOBAL));
    PUT(gpu.first, AT_ONCE, gpu.word, 8);
    OK(cuGraphLaunch(end_capture(gpu.first), gpu.first));
    EQUAL(peek(gpu.word), 8);
}

static void take_stacks(void)
{
    OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, KIB + 128));
}

static void take_context(void)
{
    new_context(0);
    OK(cuCtxPopCurrent(NULL));
}

static void take_managed(void)
{
    CUdeviceptr managed = managed_block(HOLES_GAIN);
    PUT(gpu.first, AT_ONCE, managed, 7);
    EQUAL(peek(managed), 7);
}

/* In the order of TAKERS in cases/compaction.py. */
SCENARIO(holes_go_to_another_allocator)
{
    static void (*const takers[])(void) = {
        take_pitched, take_mapped, take_array,  take_ordered, take_from_a_pool, take_module,
        take_library, take_graph,  take_stacks, take_context, take_managed};
    holes_open();
    takers[scenario_argument]();
    holes_free();
}

PEER(neighbour_in_need)
{
    size_t size;
    gpu_open();
    if (on_simulator) /* where two contexts take about this much less than real ones */
        device_block(GIB);
    peer_signal(STARTER);
    peer_receive(STARTER, &size, sizeof size);
    for (double start = now_ms(); cuMemAlloc(&(CUdeviceptr){0}, size); sleep_ms(20))
        CHECK(now_ms() - start < 2500);
}

static struct peer start_neighbour(void)
{
    struct peer neighbour = peer_start("neighbour_in_need", NO_PRELOAD);
    peer_await(neighbour);
    return neighbour;
}

static bool has_left(struct peer peer)
{
    return poll(&(struct pollfd){.fd = peer.channel, .events = POLLIN}, 1, 0) > 0;
}

SCENARIO(neighbour_gets_the_empty_slabs_of_a_busy_process)
{
    struct peer neighbour = start_neighbour();
    gpu_open();
    leave_free(2 * GIB);
    size_t most = free_bytes() / 4 * 3;
    CUevent done[] = {new_event(), new_event()};
    allocate_and_free(3, most / 3);
    peer_send(neighbour, &most, sizeof most);
    /* One kernel is always queued behind the one that is awaited. */
    for (unsigned i = 0; !has_left(neighbour); i++) {
        PUT(gpu.first, SLOW, gpu.word, i);
        OK(cuEventRecord(done[i % 2], gpu.first));
        OK(cuEventSynchronize(done[(i + 1) % 2]));
        sleep_ms(1);
    }
    peer_finish(neighbour);
}

/* The slab is large, since small holes are not worth a compaction. */
SCENARIO(neighbour_gets_the_holes_of_a_quiet_process)
{
    const size_t size = 250 * MIB, slab = 16 * size;
    struct peer neighbour = start_neighbour();
    gpu_open();
    CUdeviceptr trial = device_block(size);
    OK(cuMemFree(device_block(slab + DEVICE_PAGE)));
    OK(cuMemFree(trial));
    struct marked blocks[] = {marked_block(size), marked_block(size)};
    leave_free(slab);
    peer_send(neighbour, &(size_t){slab - size}, sizeof size);
    peer_finish(neighbour);
    for (size_t i = 0; i < LENGTH(blocks); i++)
        free_marked(&blocks[i], gpu.first);
}

/* The case's decay time is what a wait for neighbours would last. */
SCENARIO(failing_call_does_not_take_its_own_stacks_for_a_neighbour)
{
    gpu_open();
    device_block(free_bytes() / 2);
    OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 8 * KIB));
    size_t too_much = free_bytes() + 256 * MIB;
    double start = now_ms();
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, too_much), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK(now_ms() - start < 1000);
}
