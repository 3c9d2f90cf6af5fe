/* Other processes' and other devices' view of a block: IPC and dma-buf. */
#include <dlfcn.h>
#include <unistd.h>

#include "support/memory.h"
#include "support/plugin.h"
#include "support/scenario.h"

static const size_t sizes[] = {1000, 3000, 2 * MIB + 5, 3 * MIB};
enum { BLOCKS = LENGTH(sizes) };

static void send_handle(struct peer peer, CUdeviceptr address)
{
    CUipcMemHandle handle;
    OK(cuIpcGetMemHandle(&handle, address));
    peer_send(peer, &handle, sizeof handle);
}

static CUdeviceptr open_next_handle(void)
{
    CUipcMemHandle handle;
    CUdeviceptr block;
    peer_receive(STARTER, &handle, sizeof handle);
    OK(cuIpcOpenMemHandle(&block, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    return block;
}

PEER(importer)
{
    CUdeviceptr blocks[BLOCKS];
    gpu_start();
    primary_context(0);
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = open_next_handle();
    for (uint32_t i = 0; i < BLOCKS; i++) {
        CUdeviceptr start;
        size_t size;
        check_case("imported block %u, with the earlier ones closed", i);
        OK(cuMemGetAddressRange(&start, &size, blocks[i]));
        EQUAL(start, blocks[i]);
        EQUAL(size, sizes[i]);
        EQUAL(peek(blocks[i]), 10 + i);
        poke(blocks[i], 20 + i);
        OK(cuIpcCloseMemHandle(blocks[i]));
    }
}

static void share_blocks(enum preload preload)
{
    CUdeviceptr blocks[BLOCKS];
    struct peer peer = peer_start("importer", preload);
    gpu_open();
    split_a_slab_for(4 * MIB);
    for (uint32_t i = 0; i < BLOCKS; i++) {
        blocks[i] = device_block(sizes[i]);
        poke(blocks[i], 10 + i);
    }
    /* A handle made from an interior pointer names the whole block. */
    for (size_t i = 0; i < BLOCKS; i++)
        send_handle(peer, blocks[i] + 8 * i);
    peer_finish(peer);
    for (uint32_t i = 0; i < BLOCKS; i++) {
        EQUAL(peek(blocks[i]), 20 + i);
        OK(cuMemFree(blocks[i]));
    }
}

SCENARIO(neighbouring_blocks_open_in_a_process_like_this_one)
{
    share_blocks(SAME_PRELOAD);
}

SCENARIO(neighbouring_blocks_open_in_a_process_with_no_preload)
{
    share_blocks(NO_PRELOAD);
}

PEER(reader)
{
    gpu_start();
    primary_context(0);
    CUdeviceptr block = open_next_handle();
    peer_meet(STARTER);
    EQUAL(peek(block), 1);
    OK(cuIpcCloseMemHandle(block));
}

SCENARIO(another_process_sees_a_kernels_output_after_a_free)
{
    struct peer peer = peer_start("reader", NO_PRELOAD);
    gpu_open();
    send_handle(peer, gpu.word);
    peer_await(peer);
    PUT(gpu.first, SLOW, gpu.word, 1);
    free_something();
    peer_signal(peer);
    peer_finish(peer);
}

SCENARIO(handle_made_after_a_free_shows_the_kernels_output)
{
    struct peer peer = peer_start("reader", NO_PRELOAD);
    gpu_open();
    PUT(gpu.first, 10 * SLOW, gpu.word, 1);
    free_something();
    send_handle(peer, gpu.word);
    peer_await(peer);
    peer_signal(peer);
    peer_finish(peer);
}

static CUresult export_dma_buf(CUdeviceptr block, size_t size)
{
    int file;
    CUresult result =
        cuMemGetHandleForAddressRange(&file, block, size, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    if (result == CUDA_SUCCESS)
        OK(close(file));
    return result;
}

SCENARIO(dma_buf_export_covers_a_live_block_only)
{
    gpu_open();
    require(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, "this GPU cannot export a dma-buf");
    split_a_slab_for(4 * MIB);
    CUdeviceptr block = device_block(4 * MIB);
    OBSERVE(export_dma_buf(block, 4 * MIB), CUDA_SUCCESS);
    PUT(gpu.first, SLOW, block, 1);
    OK(cuMemFree(block));
    OBSERVE(export_dma_buf(block, 4 * MIB), CUDA_ERROR_INVALID_VALUE);
}

/* The library's name is all that matters here; this one is a copy of the test plug-in. */
SCENARIO(video_library_is_loaded_between_two_frees)
{
    gpu_open();
    free_something();
    CHECK(dlopen(plugin_path("libnvcuvid.so"), RTLD_NOW));
    free_something();
}

SCENARIO(event_is_exported_between_two_frees)
{
    CUevent event;
    CUipcEventHandle handle;
    gpu_open();
    OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
    free_something();
    OK(cuIpcGetEventHandle(&handle, event));
    free_something();
}
