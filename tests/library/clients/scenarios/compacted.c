/* A block whose slab has been compacted is still all that a block from cuMemAlloc is. */
#include <unistd.h>

#include "support/holes.h"
#include "support/scenario.h"
#include "support/simulator.h"

static void open_and_compact(void)
{
    holes_open();
    OK(cuMemFree(holes_claim()));
    leave_all_free();
}

/* The argument is how many MiB the device has free beside the holes, for copies of the blocks. */
SCENARIO(blocks_keep_their_bytes_and_answers_through_a_compaction)
{
    size_t spare = scenario_argument * MIB;
    gpu_open();
    leave_free(HOLES_ROOM + spare + (on_simulator ? 0 : ALLOWANCE));
    holes_make();
    device_block(HOLES_GAIN + spare);
    holes_check();
    check_unallocated(kept[KEPT_RIGHT].address + kept[KEPT_RIGHT].size);
    check_unallocated(kept[KEPT_APART].address + kept[KEPT_APART].size);
    for (size_t i = 0; i < KEPT_BLOCKS; i++)
        mark_again(&kept[i], gpu.second);
    holes_free();
}

SCENARIO(compaction_goes_through_the_host_if_its_pieces_leave_no_room_to_map_them)
{
    gpu_open();
    leave_free(HOLES_ROOM + 6 * MIB);
    holes_make();
    cusim_fail("cuMemSetAccess:1");
    device_block(HOLES_GAIN);
    holes_check();
}

SCENARIO(work_in_flight_lands_in_a_compacted_block)
{
    holes_open();
    CUstream blocking = new_stream(CU_STREAM_DEFAULT), gone = new_stream(CU_STREAM_NON_BLOCKING);
    PUT(gpu.first, 3 * SLOW, kept[KEPT_LEFT].address, 1);
    PUT(blocking, 2 * SLOW, kept[KEPT_RIGHT].address, 2);
    PUT(gone, 4 * SLOW, kept[KEPT_APART].address, 3);
    OK(cuStreamDestroy(gone));
    holes_claim();
    EQUAL(peek(kept[KEPT_LEFT].address), 1);
    EQUAL(peek(kept[KEPT_RIGHT].address), 2);
    EQUAL(peek(kept[KEPT_APART].address), 3);
}

SCENARIO(block_that_is_parked_during_a_compaction_takes_its_last_write)
{
    holes_open();
    PUT(gpu.first, 3 * SLOW, kept[KEPT_LEFT].address, 1);
    COPY(gpu.first, AT_ONCE, gpu.word, kept[KEPT_LEFT].address);
    OK(cuMemFreeAsync(kept[KEPT_LEFT].address, gpu.first));
    kept[KEPT_LEFT].address = 0;
    holes_claim();
    EQUAL(peek(gpu.word), 1);
    holes_free();
}

SCENARIO(graph_and_stored_pointer_still_reach_a_compacted_block)
{
    gpu_open();
    CUfunction put_through = kernel_in(load_module(ptx_pointers), "put_through");
    leave_free(HOLES_ROOM + ALLOWANCE + 2 * DEVICE_PAGE);
    holes_make();
    OK(cuMemcpyHtoD(kept[KEPT_LEFT].address, &kept[KEPT_APART].address, sizeof(CUdeviceptr)));
    OK(cuCtxSynchronize());
    OK(cuStreamBeginCapture(gpu.first, CU_STREAM_CAPTURE_MODE_GLOBAL));
    LAUNCH(put_through, gpu.first, AT_ONCE, kept[KEPT_LEFT].address, 7);
    OK(cuMemcpyDtoDAsync(kept[KEPT_RIGHT].address, kept[KEPT_APART].address, 4, gpu.first));
    CUgraphExec graph = end_capture(gpu.first);
    holes_claim();
    OK(cuGraphLaunch(graph, gpu.first));
    EQUAL(peek(kept[KEPT_RIGHT].address), 7);
}

static void free_plainly(CUdeviceptr block)
{
    OK(cuMemFree(block));
}

static void free_on_its_stream(CUdeviceptr block)
{
    OK(cuMemFreeAsync(block, gpu.first));
    OK(cuStreamSynchronize(gpu.first));
}

static void free_with_no_context(CUdeviceptr block)
{
    OK(cuCtxSetCurrent(NULL));
    OK(cuMemFree(block));
    OK(cuCtxSetCurrent(gpu.context));
}

static void free_during_a_capture(CUdeviceptr block)
{
    CUgraph graph;
    OK(cuStreamBeginCapture(gpu.second, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cuMemFree(block));
    OK(cuStreamEndCapture(gpu.second, &graph));
}

SCENARIO(compacted_block_gives_its_pages_back)
{
    static void (*const frees[])(CUdeviceptr) = {free_plainly, free_on_its_stream,
                                                 free_with_no_context, free_during_a_capture};
    holes_open();
    holes_claim();
    for (size_t i = KEPT_LEFT; i < KEPT_BLOCKS; i++) {
        CUdeviceptr block = kept[i].address;
        size_t before = really_free_bytes(), shown = free_bytes(), pages = in_pages(kept[i].size);
        check_case("block %zu", i);
        PUT(gpu.first, SLOW, block, 1);
        frees[scenario_argument](block);
        kept[i].address = 0;
        OK(cuCtxSynchronize());
        check_unallocated(block);
        AT_LEAST(free_bytes(), shown + pages);
        for (double start = now_ms(); really_free_bytes() < before + pages; sleep_ms(10))
            CHECK(now_ms() - start < 2000);
        holes_check();
    }
}

/* Unmapping waits for nothing, so pages that went back too soon would make the slow write fault. */
SCENARIO(compacted_block_keeps_its_pages_until_its_last_write)
{
    CUdeviceptr block;
    holes_open();
    holes_claim();
    leave_free(DEVICE_PAGE);
    PUT(gpu.first, 3 * SLOW, kept[KEPT_LEFT].address, 1);
    OK(scenario_argument ? cuMemFreeAsync(kept[KEPT_LEFT].address, gpu.first)
                         : cuMemFree(kept[KEPT_LEFT].address));
    kept[KEPT_LEFT].address = 0;
    CUresult result = cuMemAlloc(&block, 4 * MIB);
    CHECK(result == CUDA_SUCCESS || (scenario_argument && result == CUDA_ERROR_OUT_OF_MEMORY));
    OK(cuCtxSynchronize());
    holes_free();
}

SCENARIO(wrong_calls_fail_on_a_compacted_block_and_change_nothing)
{
    open_and_compact();
    CUdeviceptr block = kept[KEPT_LEFT].address;
    size_t size = kept[KEPT_LEFT].size;
    EQUAL(cuMemFree(block + DEVICE_PAGE), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFreeHost((void *)block), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemRetainAllocationHandle(&(CUmemGenericAllocationHandle){0}, (void *)block),
          CUDA_ERROR_INVALID_VALUE);
    if (on_simulator)
        EQUAL(cuMemUnmap(block, size), CUDA_ERROR_INVALID_VALUE);
    holes_check();
    free_marked(&kept[KEPT_LEFT], gpu.second);
    EQUAL(cuMemFree(block), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuIpcGetMemHandle(&(CUipcMemHandle){0}, block), CUDA_ERROR_INVALID_VALUE);
    holes_free();
}

/* Checks the bytes, and answers with other ones, each time that it is sent the block's mark. */
PEER(marking_importer)
{
    CUipcMemHandle handle;
    CUdeviceptr address;
    struct marked block;
    gpu_open();
    peer_signal(STARTER);
    peer_receive(STARTER, &handle, sizeof handle);
    OK(cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    for (peer_receive(STARTER, &block, sizeof block); block.address;
         peer_receive(STARTER, &block, sizeof block)) {
        block.address = address;
        check_extent(address, block.size);
        check_bytes(&block, gpu.first);
        mark_again(&block, gpu.first);
        OK(cuCtxSynchronize());
        peer_send(STARTER, &block.mark, sizeof block.mark);
    }
    OK(cuIpcCloseMemHandle(address));
}

static struct peer start_importer(void)
{
    struct peer importer = peer_start("marking_importer", NO_PRELOAD);
    peer_await(importer);
    return importer;
}

static void export_to(struct peer importer, const struct marked *block)
{
    CUipcMemHandle handle;
    OK(cuIpcGetMemHandle(&handle, block->address));
    peer_send(importer, &handle, sizeof handle);
}

static void trade_marks(struct peer importer, struct marked *block)
{
    peer_send(importer, block, sizeof *block);
    peer_receive(importer, &block->mark, sizeof block->mark);
    holes_check();
}

static void dismiss(struct peer importer)
{
    peer_send(importer, &(struct marked){0}, sizeof(struct marked));
    peer_finish(importer);
}

SCENARIO(compacted_block_opens_in_a_process_with_no_preload)
{
    struct peer importer = start_importer();
    open_and_compact();
    export_to(importer, &kept[KEPT_RIGHT]);
    trade_marks(importer, &kept[KEPT_RIGHT]);
    free_marked(&kept[KEPT_LEFT], gpu.second);
    trade_marks(importer, &kept[KEPT_RIGHT]);
    dismiss(importer);
    holes_free();
}

/* What the holes gave is still in use, so the whole slab may have no room to come back. */
SCENARIO(export_from_a_full_device_harms_no_block_and_works_later)
{
    struct peer importer = start_importer();
    holes_open();
    holes_claim();
    CUresult result = cuIpcGetMemHandle(&(CUipcMemHandle){0}, kept[KEPT_RIGHT].address);
    CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_INVALID_VALUE);
    holes_check();
    leave_all_free();
    export_to(importer, &kept[KEPT_RIGHT]);
    trade_marks(importer, &kept[KEPT_RIGHT]);
    dismiss(importer);
}

/* The allocation may fail: the importer's view is worth more. */
SCENARIO(exported_block_stays_shared_when_memory_runs_out)
{
    struct peer importer = start_importer();
    holes_open();
    export_to(importer, &kept[KEPT_RIGHT]);
    trade_marks(importer, &kept[KEPT_RIGHT]);
    CUresult result = cuMemAlloc(&(CUdeviceptr){0}, HOLES_GAIN);
    CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY);
    mark_again(&kept[KEPT_RIGHT], gpu.second);
    holes_check();
    trade_marks(importer, &kept[KEPT_RIGHT]);
    dismiss(importer);
}

static void sync_memory_operations(struct marked *block)
{
    OK(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block->address));
    block->answers[CU_POINTER_ATTRIBUTE_SYNC_MEMOPS].value = 1;
}

SCENARIO(compacted_block_takes_sync_memops)
{
    open_and_compact();
    sync_memory_operations(&kept[KEPT_RIGHT]);
    holes_free();
}

SCENARIO(sync_memops_outlasts_a_shortage)
{
    holes_open();
    sync_memory_operations(&kept[KEPT_RIGHT]);
    CUresult result = cuMemAlloc(&(CUdeviceptr){0}, HOLES_GAIN);
    CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY);
    holes_free();
}

SCENARIO(compacted_block_can_be_exported_as_a_dma_buf)
{
    int file;
    open_and_compact();
    require(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, "this GPU cannot export a dma-buf");
    CUresult result =
        cuMemGetHandleForAddressRange(&file, kept[KEPT_LEFT].address, kept[KEPT_LEFT].size,
                                      CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    OBSERVE(result, CUDA_SUCCESS);
    if (result == CUDA_SUCCESS)
        OK(close(file));
    holes_free();
}

struct second_device {
    CUcontext context;
    CUfunction put;
    CUstream stream;
};

static struct second_device enable_peer_access(void)
{
    struct second_device peer = {.context = primary_context(1)};
    peer.put = kernel_in(load_module(ptx_common), "put");
    peer.stream = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuCtxEnablePeerAccess(gpu.context, 0));
    OK(cuCtxSetCurrent(gpu.context));
    return peer;
}

static void write_from(struct second_device peer, uint32_t value)
{
    OK(cuCtxSetCurrent(peer.context));
    for (size_t i = 0; i < KEPT_BLOCKS; i++)
        LAUNCH(peer.put, peer.stream, SLOW, kept[i].address, value);
    OK(cuCtxSetCurrent(gpu.context));
}

static void check_written_from(struct second_device peer, uint32_t value)
{
    OK(cuStreamSynchronize(peer.stream));
    for (size_t i = 0; i < KEPT_BLOCKS; i++)
        EQUAL(peek(kept[i].address), value);
}

SCENARIO(peer_that_is_enabled_later_reaches_a_compacted_block)
{
    holes_open();
    holes_claim();
    struct second_device peer = enable_peer_access();
    write_from(peer, 1);
    check_written_from(peer, 1);
}

SCENARIO(peers_writes_survive_a_shortage)
{
    holes_open();
    struct second_device peer = enable_peer_access();
    write_from(peer, 1);
    CUresult result = cuMemAlloc(&(CUdeviceptr){0}, HOLES_GAIN);
    CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY);
    check_written_from(peer, 1);
    write_from(peer, 2);
    check_written_from(peer, 2);
}

SCENARIO(holes_of_one_context_go_to_another)
{
    gpu_open();
    CUcontext other = new_context(0);
    OK(cuCtxPopCurrent(NULL));
    leave_free(HOLES_ROOM + ALLOWANCE);
    holes_make();
    PUT(gpu.first, SLOW, gpu.word, 1);
    mark_again(&kept[KEPT_LEFT], gpu.first);
    OK(cuCtxPushCurrent(other));
    poke(device_block(HOLES_GAIN), 1);
    OK(cuCtxPopCurrent(NULL));
    OK(cuCtxSynchronize());
    holes_free();
}

/* Mapped memory outlives a context unless someone sees to it. The argument asks for a reset. */
SCENARIO(compacted_blocks_end_with_their_context)
{
    gpu_start();
    CUcontext observer = new_context(0);
    CUcontext context = scenario_argument ? primary_context(0) : new_context(0);
    gpu_prepare();
    leave_free(HOLES_ROOM + ALLOWANCE);
    unsigned long objects = on_simulator ? cusim_ranges_and_handles() : 0;
    holes_make();
    holes_claim();
    PUT(gpu.first, SLOW, kept[KEPT_LEFT].address, 1);
    OK(scenario_argument ? cuDevicePrimaryCtxReset(0) : cuCtxDestroy(context));
    OK(cuCtxSetCurrent(observer));
    for (size_t i = 0; i < KEPT_BLOCKS; i++)
        check_unallocated(kept[i].address);
    AT_LEAST(really_free_bytes(), HOLES_ROOM);
    if (on_simulator)
        EQUAL(cusim_ranges_and_handles(), objects);
}

SCENARIO(compactions_leave_no_range_or_handle_behind)
{
    holes_open();
    holes_free();
    unsigned long objects = cusim_ranges_and_handles();
    for (int round = 0; round < 4; round++) {
        holes_make();
        OK(cuMemFree(holes_claim()));
        holes_free();
        OK(cuCtxSynchronize());
        AT_LEAST(free_bytes(), HOLES_ROOM - DEVICE_PAGE);
        OK(cuMemFree(device_block(HOLES_ROOM - DEVICE_PAGE)));
        EQUAL(cusim_ranges_and_handles(), objects);
    }
}

static void check_that_nothing_works(void)
{
    const CUresult fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    uint32_t word;
    for (size_t i = 0; i < KEPT_BLOCKS; i++) {
        EQUAL(cuMemcpyDtoH(&word, kept[i].address, sizeof word), fault);
        EQUAL(cuMemsetD32Async(kept[i].address, 0, 1, gpu.first), fault);
        EQUAL(launch(gpu.copy, gpu.first, (uint64_t[MAX_PARAMETERS]){0, gpu.word, kept[i].address}),
              fault);
        EQUAL(cuMemFree(kept[i].address), fault);
    }
    EQUAL(cuStreamSynchronize(gpu.first), fault);
    EQUAL(cuCtxSynchronize(), fault);
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, KIB), fault);
}

/* With an argument it is lost on the way back, and else in the compaction. */
SCENARIO(lost_address_is_an_error_for_good)
{
    if (scenario_argument)
        open_and_compact();
    else
        holes_open();
    cusim_lose_address(kept[KEPT_LEFT].address);
    EQUAL(scenario_argument ? cuIpcGetMemHandle(&(CUipcMemHandle){0}, kept[KEPT_LEFT].address)
                            : cuMemAlloc(&(CUdeviceptr){0}, HOLES_GAIN),
          CUDA_ERROR_ILLEGAL_ADDRESS);
    check_that_nothing_works();
    sleep_ms(100);
    run_in_thread(check_that_nothing_works);
}
