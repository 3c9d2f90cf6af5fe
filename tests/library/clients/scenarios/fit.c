/* What fits on the bare driver fits under cupool, and what it does not need is there for others. */
#include <dlfcn.h>
#include <poll.h>
#include <stdlib.h>

#include "support/holes.h"
#include "support/plugin.h"
#include "support/scenario.h"
#include "support/simulator.h"

#define ROOM (2 * GIB)

static size_t open_with_room(void)
{
    gpu_open();
    leave_free(ROOM);
    return free_bytes();
}

SCENARIO(equal_blocks_fill_the_device)
{
    static const size_t sizes[] = {6 * MIB, 10 * MIB, 11 * MIB, 18 * MIB};
    static CUdeviceptr blocks[ROOM / (4 * MIB)];
    size_t room = open_with_room();
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t count = 0;
        check_case("blocks of %zu bytes", sizes[i]);
        while (cuMemAlloc(&blocks[count], sizes[i]) == CUDA_SUCCESS)
            CHECK(++count < LENGTH(blocks));
        AT_LEAST(count, (room - ALLOWANCE) / in_pages(sizes[i]));
        while (count)
            OK(cuMemFree(blocks[--count]));
    }
}

SCENARIO(program_that_never_frees_takes_what_it_takes_bare)
{
    gpu_open();
    size_t expected = really_free_bytes();
    for (size_t size = MIB + 1; size < 300 * MIB; size += size / 8) {
        device_block(size);
        expected -= in_pages(size);
        AT_LEAST(really_free_bytes(), expected - ALLOWANCE);
    }
}

/* Later the sizes come and go, and there are empty slabs of other kinds to put them in. */
SCENARIO(small_blocks_fill_the_rest_of_a_larger_ones_page)
{
    enum { PAIRS = 100 };
    CUdeviceptr blocks[2 * PAIRS];
    gpu_open();
    leave_free(PAIRS * DEVICE_PAGE + ALLOWANCE);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 2 * PAIRS; i++) {
            blocks[i] = device_block(i % 2 ? 1000 * KIB : MIB + 4 * KIB);
            /* The real driver may start the larger one inside a page too. */
            CHECK(i % 2 || blocks[i] % DEVICE_PAGE == 0 || !on_simulator);
        }
        for (int i = 0; i < 2 * PAIRS; i++)
            OK(cuMemFree(blocks[i]));
        if (round)
            allocate_and_free(PAIRS, MIB);
        else
            allocate_and_free(1, PAIRS * DEVICE_PAGE);
    }
}

SCENARIO(block_under_a_page_takes_a_hole_that_cannot_be_taken_out)
{
    holes_open();
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, kept[KEPT_LEFT].address));
    for (size_t taken = 0; taken < HOLES_GAIN; taken += DEVICE_PAGE)
        poke(device_block(MIB + MIB / 2), 1);
    holes_check();
}

static _Atomic bool is_preempted;

static void be_preempted(void)
{
    is_preempted = true;
    sleep_ms(100);
}

static void grow_slowly(void)
{
    cusim_interrupt_after("cuMemAlloc_v2", be_preempted);
    device_block(80 * MIB);
}

/* Under cupool that thread has traded the empty slabs for one, and has yet to enter it. */
static pthread_t preempt_a_growing_thread(void)
{
    gpu_open();
    leave_free(300 * MIB);
    allocate_and_free(4, 64 * MIB);
    pthread_t grower = start_thread(grow_slowly);
    while (!is_preempted)
        sleep_ms(1);
    return grower;
}

SCENARIO(allocation_gets_the_rest_of_a_slab_that_another_thread_is_getting)
{
    pthread_t grower = preempt_a_growing_thread();
    device_block(150 * MIB);
    join_thread(grower);
}

SCENARIO(rest_of_a_slab_that_another_thread_is_getting_shows_as_free)
{
    pthread_t grower = preempt_a_growing_thread();
    AT_LEAST(free_bytes(), 220 * MIB - ALLOWANCE);
    join_thread(grower);
}

SCENARIO(weights_do_not_hold_on_to_freed_scratch_memory)
{
    const size_t size = 60 * MIB;
    size_t room = open_with_room();
    CUdeviceptr trial = device_block(size);
    OK(cuMemFree(device_block(900 * MIB)));
    OK(cuMemFree(trial));
    struct marked weights[] = {marked_block(size), marked_block(size)};
    AT_LEAST(free_bytes(), room - 2 * size - ALLOWANCE);
    device_block(room - 2 * size - ALLOWANCE);
    for (size_t i = 0; i < LENGTH(weights); i++)
        free_marked(&weights[i], gpu.first);
}

SCENARIO(unloaded_tensors_make_room_between_those_that_stay)
{
    enum { TENSORS = 150 };
    static struct marked staying[TENSORS];
    CUdeviceptr tensors[TENSORS];
    size_t room = open_with_room();
    marked_whole_up_to = MIB;
    /* The second load finds sizes that come and go, and large slabs to put them in. */
    for (int load = 0; load < 2; load++) {
        allocate_and_free(load ? 5 : 0, 250 * MIB);
        for (size_t i = 0; i < TENSORS; i++) {
            tensors[i] = device_block(5 * MIB);
            staying[i] = marked_block(DEVICE_PAGE);
        }
        for (size_t i = 0; i < TENSORS; i++)
            OK(cuMemFree(tensors[i]));
        size_t rest = room - TENSORS * DEVICE_PAGE - ALLOWANCE;
        AT_LEAST(free_bytes(), rest);
        OK(cuMemFree(device_block(rest)));
        for (size_t i = 0; i < TENSORS; i++)
            free_marked(&staying[i], gpu.first);
    }
}

/* A block with a word of its own at each end, in a program that knows what the driver has left. */
struct tagged {
    CUdeviceptr address;
    size_t size;
};

static size_t left;

static void take_if_it_fits(struct tagged *block, size_t size)
{
    size -= size % sizeof(uint32_t);
    if (in_pages(size) + ALLOWANCE > left)
        return;
    left -= in_pages(size);
    *block = (struct tagged){device_block(size), size};
    PUT(gpu.first, AT_ONCE, block->address, size);
    PUT(gpu.first, AT_ONCE, block->address + size - sizeof(uint32_t), size);
}

static void give_up(struct tagged *block)
{
    if (!block->size)
        return;
    EQUAL(read_on(gpu.first, block->address), block->size);
    EQUAL(read_on(gpu.first, block->address + block->size - sizeof(uint32_t)), block->size);
    OK(cuMemFree(block->address));
    left += in_pages(block->size);
    block->size = 0;
}

static size_t random_below(size_t limit)
{
    static unsigned state = 1;
    return (size_t)rand_r(&state) % limit;
}

static size_t random_size(size_t doublings)
{
    size_t least = MIB << random_below(doublings);
    return least + sizeof(uint32_t) + random_below(least);
}

SCENARIO(server_with_sessions_of_random_length_never_runs_out)
{
    static struct tagged temporaries[8], sessions[150];
    left = open_with_room();
    for (int request = 0; request < 1500; request++) {
        struct tagged *temporary = &temporaries[random_below(LENGTH(temporaries))];
        struct tagged *session = &sessions[random_below(LENGTH(sessions))];
        check_case("request %d", request);
        give_up(temporary);
        take_if_it_fits(temporary, random_size(9));
        give_up(session);
        take_if_it_fits(session, random_size(5));
    }
}

SCENARIO(vectors_grow_until_the_device_is_full)
{
    static struct tagged vectors[32];
    left = open_with_room();
    for (int step = 0; step < 1000; step++) {
        struct tagged *vector = &vectors[random_below(LENGTH(vectors))], larger = {0};
        take_if_it_fits(&larger, vector->size ? vector->size / 2 * 3 : random_size(2));
        if (larger.size) {
            give_up(vector);
            *vector = larger;
        }
    }
    CHECK(left < ROOM / 10);
}

SCENARIO(holes_count_as_free)
{
    holes_open();
    size_t bare = HOLES_ROOM - KEPT_BLOCKS * in_pages(kept[0].size), before = free_bytes();
    AT_LEAST(before, bare - DEVICE_PAGE);
    CHECK(before < bare + (on_simulator ? 0 : ALLOWANCE) + DEVICE_PAGE);
    holes_claim();
    AT_LEAST(free_bytes(), before - HOLES_GAIN - 2 * DEVICE_PAGE);
    CHECK(free_bytes() <= before - HOLES_GAIN + 2 * DEVICE_PAGE);
}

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
    size_t most = open_with_room() / 4 * 3;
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

/* The allocation may fail: the library may be using any block by now. */
SCENARIO(holes_stay_once_a_transport_is_loaded)
{
    holes_open();
    CHECK(dlopen(plugin_path("mock-libucp.so"), RTLD_NOW));
    CUresult result = cuMemAlloc(&(CUdeviceptr){0}, HOLES_GAIN);
    CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY);
    holes_free();
}

/* The cases of the next four show that no slab was compacted, so none can have been split. */
static void fit_beside_holes(void)
{
    leave_free(HOLES_ROOM + ALLOWANCE);
    holes_make();
    holes_claim();
    holes_free();
}

/* Only the names matter; each is a copy of the test plug-in. */
SCENARIO(nothing_is_split_once_a_transport_is_loaded)
{
    static const char *const files[] = {"mock-libucp.so",    "mock-libuct.so",
                                        "mock-libucs.so",    "mock-libibverbs.so",
                                        "mock-libgdrapi.so", "mock-libnvoptix.so"};
    gpu_open();
    free_something();
    CHECK(dlopen(plugin_path(files[scenario_argument]), RTLD_NOW));
    fit_beside_holes();
}

SCENARIO(nothing_is_split_after_an_export)
{
    gpu_open();
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, gpu.word));
    fit_beside_holes();
}

SCENARIO(nothing_is_split_after_peer_access)
{
    gpu_open();
    primary_context(1);
    OK(cuCtxEnablePeerAccess(gpu.context, 0));
    OK(cuCtxSetCurrent(gpu.context));
    fit_beside_holes();
}

static void lose_the_next_address(void)
{
    cusim_lose_address(0);
}

/* A rehearsal makes the memory for its copies, and then frees its slab. */
static void lose_the_next_slab(void)
{
    cusim_interrupt("cuMemFree_v2", lose_the_next_address);
}

SCENARIO(nothing_is_split_after_a_failed_rehearsal)
{
    gpu_start();
    cusim_interrupt("cuMemCreate", lose_the_next_slab);
    primary_context(0);
    gpu_prepare();
    cusim_interrupt(NULL, NULL);
    fit_beside_holes();
}

/* It takes no ballast, and so needs a simulated device of the right size. */
SCENARIO(holes_are_no_obstacle_on_a_small_device)
{
    gpu_open();
    CHECK(free_bytes() <= HOLES_ROOM + ALLOWANCE);
    for (int round = 0; round < 2; round++) {
        holes_make();
        OK(cuMemFree(holes_claim()));
        holes_free();
    }
}
