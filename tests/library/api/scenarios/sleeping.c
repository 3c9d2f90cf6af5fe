/* What a sleep moves, what it leaves, and when there is none. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/loan.h"
#include "harness/sleeper.h"
#include "support/holes.h"
#include "support/plugin.h"
#include "support/simulator.h"

static const CUmemAccessDesc read_write = {{CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                           CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

static void open_and_settle_in(void)
{
    api_open();
    belongings_make();
}

static uint64_t staying(cupool_sleep_report report)
{
    return report.exported_bytes + report.stream_ordered_bytes + report.array_bytes +
           report.managed_bytes + report.other_bytes;
}

SCENARIO(sleep_frees_the_device_and_the_next_use_brings_all_back)
{
    open_and_settle_in();
    for (unsigned round = 1; round <= 3; round++) {
        allocate_and_free(2, 20 * MIB);
        PUT(gpu.first, SLOW, gpu.word, round);
        size_t before = really_free_bytes() + statistics().cached_bytes;
        cupool_sleep_report report = fall_asleep();
        EQUAL(report.moved_bytes, BELONGINGS_ROOM);
        EQUAL(staying(report), 0);
        AT_LEAST(really_free_bytes(), before + BELONGINGS_ROOM);
        EQUAL(fall_asleep().moved_bytes, BELONGINGS_ROOM);

        COPY(gpu.first, AT_ONCE, gpu.result, gpu.word);
        CHECK(!is_asleep());
        EQUAL(peek(gpu.result), round);
        belongings_check();
        mark_again(&belongings[ODD], gpu.second);
    }
    belongings_free();
}

SCENARIO(sleep_does_not_carry_holes)
{
    api_open();
    holes_make();
    EQUAL(fall_asleep().moved_bytes, DEVICE_PAGE + 6 * MIB * KEPT_BLOCKS);
    holes_check();
    fall_asleep();
    holes_free();
}

static void await_sleep(void)
{
    for (double deadline = now_ms() + 10000; !is_asleep(); sleep_ms(5)) {
        CHECK(now_ms() < deadline);
        free_bytes(); /* as a gauge would */
    }
}

SCENARIO(idle_process_sleeps_by_itself_but_not_while_a_kernel_runs)
{
    open_and_settle_in();
    await_sleep();
    spin_on(gpu.first);
    uint64_t sleeps = statistics().sleeps;
    sleep_ms(300);
    EQUAL(statistics().sleeps, sleeps);
    release_spinner();
    await_sleep();
    belongings_check();
}

static void check_graph(CUgraphExec graph, const struct marked *copy)
{
    poke(gpu.word, 0);
    poke(gpu.result, 0);
    OK(cuMemsetD8(copy->address, 0, copy->size));
    fall_asleep();
    OK(cuGraphLaunch(graph, gpu.first));
    EQUAL(peek(gpu.word), 7);
    EQUAL(peek(gpu.result), 8);
    check_bytes(copy, gpu.second);
}

SCENARIO(captured_graph_and_the_block_allocated_for_it_survive_sleeps)
{
    open_and_settle_in();
    struct marked copy = belongings[ODD];
    OK(cuStreamBeginCapture(gpu.first, CU_STREAM_CAPTURE_MODE_RELAXED));
    copy.address = device_block(copy.size);
    PUT(gpu.first, AT_ONCE, gpu.word, 7);
    OK(cuMemsetD32Async(gpu.result, 8, 1, gpu.first));
    OK(cuMemcpyDtoDAsync(copy.address, belongings[ODD].address, copy.size, gpu.first));
    check_stays_awake("capture");
    CUgraphExec graph = end_capture(gpu.first);
    EQUAL(staying(fall_asleep()), 0);
    check_graph(graph, &copy);
    check_graph(graph, &copy);
}

SCENARIO(capture_that_forbids_allocating_still_does_so_with_sleep_on)
{
    CUgraph graph;
    api_open();
    OK(cuStreamBeginCapture(gpu.first, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, 100), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EQUAL(cuStreamEndCapture(gpu.first, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static CUdeviceptr map_anew(CUmemGenericAllocationHandle handle, size_t size)
{
    CUdeviceptr address;
    OK(cuMemAddressReserve(&address, size, 0, 0, 0));
    OK(cuMemMap(address, size, 0, handle, 0));
    return address;
}

static unsigned long long access_at(CUdeviceptr address)
{
    unsigned long long flags;
    OK(cuMemGetAccess(&flags, &read_write.location, address));
    return flags;
}

SCENARIO(handles_mappings_and_access_stay_the_programs_through_a_sleep)
{
    const size_t size = 4 * MIB;
    CUmemGenericAllocationHandle twice, unmapped, retained;
    CUmemAllocationProp properties;
    api_open();
    OK(create_physical(&twice, size));
    OK(create_physical(&unmapped, size));
    CUdeviceptr first = map_anew(twice, size), second = map_anew(twice, size);
    CUdeviceptr passing = map_anew(unmapped, size);
    OK(cuMemSetAccess(first, size, &read_write, 1));
    OK(cuMemSetAccess(passing, size, &read_write, 1));
    poke(first, 1);
    poke(passing, 2);
    OK(cuMemUnmap(passing, size));

    EQUAL(fall_asleep().moved_bytes, DEVICE_PAGE + 2 * size);
    OK(cuMemRetainAllocationHandle(&retained, (void *)second));
    EQUAL(retained, twice);
    OK(cuMemGetAllocationPropertiesFromHandle(&properties, unmapped));
    EQUAL(properties.location.type, CU_MEM_LOCATION_TYPE_DEVICE);
    for (int is_awake = 0; is_awake < 2; is_awake++) {
        EQUAL(is_asleep(), !is_awake);
        EQUAL(access_at(first), CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
        EQUAL(access_at(second), CU_MEM_ACCESS_FLAGS_PROT_NONE);
        OK(cupool.wake());
    }

    fall_asleep();
    OK(cuMemMap(passing, size, 0, unmapped, 0));
    OK(cuMemSetAccess(passing, size, &read_write, 1));
    OK(cuMemSetAccess(second, size, &read_write, 1));
    EQUAL(peek(passing), 2);
    EQUAL(peek(second), 1);
    poke(second, 3);
    EQUAL(peek(first), 3);
    OK(cuMemRelease(retained));
    OK(cuMemRelease(twice));
}

SCENARIO(mapped_memory_sleeps_through_the_end_of_its_context)
{
    open_and_settle_in();
    fall_asleep();
    OK(cuDevicePrimaryCtxReset(0));
    CHECK(is_asleep());
    EQUAL(statistics().sleeping_bytes, belongings[MAPPED].size);
    if (scenario_argument)
        OK(cupool.wake());
    gpu_open();
    check_bytes(&belongings[MAPPED], gpu.second);
}

static CUdeviceptr exported_range(size_t size)
{
    int descriptor;
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes =
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      .location = read_write.location};
    OK(cuMemCreate(&handle, size, &properties, 0));
    CUdeviceptr address = map_anew(handle, size);
    OK(cuMemSetAccess(address, size, &read_write, 1));
    fall_asleep();
    OK(cuMemExportToShareableHandle(&descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                    0));
    return address;
}

SCENARIO(what_cannot_move_stays_and_is_reported)
{
    open_and_settle_in();
    CUdeviceptr shared = exported_range(8 * MIB), ordered = ordered_block(3 * MIB);
    CUdeviceptr managed = managed_block(MIB);
    new_array(512);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, belongings[ODD].address));
    poke(shared, 1);
    poke(ordered, 2);
    poke(managed, 3);

    cupool_sleep_report report = fall_asleep();
    EQUAL(report.moved_bytes, BELONGINGS_ROOM - 10 * MIB);
    EQUAL(report.exported_bytes, 18 * MIB);
    EQUAL(report.stream_ordered_bytes, 3 * MIB);
    EQUAL(report.array_bytes, MIB);
    EQUAL(report.managed_bytes, MIB);
    EQUAL(report.other_bytes, 0);
    EQUAL(peek(shared) + peek(ordered) + peek(managed), 6);
    belongings_check();
}

PEER(reader_of_exported_blocks)
{
    CUipcMemHandle handle;
    struct marked block;
    gpu_open();
    for (peer_receive(STARTER, &block, sizeof block); block.size;
         peer_receive(STARTER, &block, sizeof block)) {
        peer_receive(STARTER, &handle, sizeof handle);
        OK(cuIpcOpenMemHandle(&block.address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        check_extent(block.address, block.size);
        check_bytes(&block, gpu.first);
        OK(cuIpcCloseMemHandle(block.address));
        peer_signal(STARTER);
    }
}

SCENARIO(block_exported_after_a_sleep_opens_in_a_bare_process_during_the_next)
{
    struct peer reader = peer_start("reader_of_exported_blocks", NO_PRELOAD);
    open_and_settle_in();
    fall_asleep();
    for (int i = 0; i < MAPPED; i++) {
        CUipcMemHandle handle;
        check_case("belonging %d", i);
        OK(cuIpcGetMemHandle(&handle, belongings[i].address));
        fall_asleep();
        peer_send(reader, &belongings[i], sizeof belongings[i]);
        peer_send(reader, &handle, sizeof handle);
        peer_await(reader);
    }
    peer_send(reader, &(struct marked){0}, sizeof(struct marked));
    peer_finish(reader);
    belongings_check();
    belongings_free();
}

SCENARIO(movable_block_can_be_exported_on_a_full_device)
{
    open_and_settle_in();
    crowd_in(on_simulator ? 0 : 8 * MIB);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, belongings[ODD].address));
    belongings_check();
    EQUAL(fall_asleep().exported_bytes, 10 * MIB);
}

SCENARIO(neither_a_refused_export_nor_a_passing_shortage_keeps_memory_from_moving)
{
    open_and_settle_in();
    EQUAL(cuIpcGetMemHandle(&(CUipcMemHandle){0}, belongings[MAPPED].address),
          CUDA_ERROR_INVALID_VALUE);
    cusim_fail("cuMemCreate:1");
    device_block(40 * MIB);
    EQUAL(staying(fall_asleep()), 0);
}

SCENARIO(each_device_sleeps_and_peers_keep_their_access)
{
    open_and_settle_in();
    struct gpu first = gpu;
    primary_context(1);
    gpu_prepare();
    OK(cuCtxEnablePeerAccess(first.context, 0));
    poke(gpu.word, 5);
    EQUAL(fall_asleep().moved_bytes, BELONGINGS_ROOM + DEVICE_PAGE);
    COPY(gpu.first, AT_ONCE, first.word, gpu.word);
    EQUAL(peek(first.word), 5);
}

/* The runner's settings give the cause. */
SCENARIO(process_stays_awake_and_says_why)
{
    static const char *const causes[] = {"CUPOOL_SLEEP", "not preloaded", "CUPOOL_COMPACT=0"};
    api_open();
    CUdeviceptr block = alloc_on(gpu.first, MIB);
    check_stays_awake(causes[scenario_argument]);
    OK(cupool.wake());
    free_on(gpu.first, block);
}

SCENARIO(process_with_a_transport_never_sleeps)
{
    open_and_settle_in();
    fall_asleep();
    plugin_open("../clients/mock-libucp.so", RTLD_NOW);
    for (double deadline = now_ms() + 10000; is_asleep(); sleep_ms(5))
        CHECK(now_ms() < deadline);
    check_stays_awake("libucp");
    belongings_check();
}

SCENARIO(process_stays_awake_if_the_host_lacks_the_room)
{
    open_and_settle_in();
    FILE *file = fopen("meminfo", "w");
    CHECK(file && fputs("MemAvailable: 100000 kB\n", file) >= 0 && !fclose(file));
    check_stays_awake("free memory on the host");
    belongings_check();
    OK(unlink("meminfo"));
    fall_asleep();
    belongings_check();
}

static void try_to_sleep_meanwhile(void)
{
    check_stays_awake("has not ended");
}

/* The call that runs a release goes on afterwards, and would not wake the process again. */
SCENARIO(process_does_not_fall_asleep_in_the_middle_of_a_call)
{
    static struct loan loan = {.on_release = try_to_sleep_meanwhile};
    open_and_settle_in();
    LEND(&loan, gpu.first, belongings[ODD].address + MIB, MIB);
    free_on(gpu.first, loan.address);
    trim(0);
    EQUAL(loan.releases, 1);
    fall_asleep();
}

SCENARIO(host_memory_goes_back_after_a_wake)
{
    open_and_settle_in();
    device_block(200 * MIB);
    fall_asleep();
    unsigned long parts = cusim_calls("cuMemHostRegister");
    AT_LEAST(parts, 4);
    sleep_ms(300);
    EQUAL(cusim_calls("cuMemHostUnregister"), 0);
    belongings_check();
    for (double deadline = now_ms() + 10000; cusim_calls("cuMemHostUnregister") < parts;
         sleep_ms(5))
        CHECK(now_ms() < deadline);
    fall_asleep();
    belongings_check();
}

enum { WORKERS = 4, SLOTS = 5, STEPS = 120 };

static atomic_uint workers_begun, workers_done;

static void take_a_step(struct marked *block, bool is_mapped, unsigned *seed, CUstream stream)
{
    size_t size = 1 + (size_t)rand_r(seed) % ((size_t)64 << rand_r(seed) % 17);
    int choice = rand_r(seed) % 4;
    if (!block->address) {
        size = is_mapped ? in_pages(size) : size;
        *block = mark_block(is_mapped ? mapped_block(size) : device_block(size), size, stream);
    } else if (choice == 0) {
        mark_again(block, stream);
    } else if (choice == 1) {
        (is_mapped ? check_mapped_answers : check_answers)(block);
    } else {
        check_bytes(block, stream);
        if (choice == 2 && is_mapped)
            unmap_and_free(block);
        else if (choice == 2)
            free_marked(block, stream);
    }
}

static void work_at_random(void)
{
    struct marked blocks[SLOTS] = {0};
    unsigned seed = scenario_argument * WORKERS + workers_begun++;
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr word = device_block(sizeof(uint32_t));
    for (uint32_t step = 0; step < STEPS; step++) {
        int slot = rand_r(&seed) % SLOTS;
        PUT(stream, AT_ONCE, word, step);
        take_a_step(&blocks[slot], slot == 0, &seed, stream);
        EQUAL(read_on(stream, word), step);
        if (rand_r(&seed) % 32 == 0)
            fall_asleep();
        else if (rand_r(&seed) % 8 == 0)
            sleep_ms(3);
    }
    workers_done++;
}

/* The argument is the seed. The runner may leave too little room, and let the rest be spilled. */
SCENARIO(threads_that_sleep_at_random_keep_their_bytes_and_answers)
{
    pthread_t workers[WORKERS];
    marked_whole_up_to = MIB;
    api_open();
    for (int i = 0; i < WORKERS; i++)
        workers[i] = start_thread(work_at_random);
    for (unsigned seed = scenario_argument; workers_done < WORKERS;
         sleep_ms((unsigned)rand_r(&seed) % 60))
        OK(rand_r(&seed) % 4 ? cupool.sleep(NULL, 0) : cupool.wake());
    for (int i = 0; i < WORKERS; i++)
        join_thread(workers[i]);
}
