/* Calls from which on something outside a fence can see memory, so that frees must wait. */
#include <unistd.h>

#include "support/hidden.h"
#include "support/scenario.h"

/* The body comes between two frees. It must make the first one's wait, and the second its own. */
#define EXPOSES(name)                                                                              \
    static void name##_body(void);                                                                 \
    SCENARIO(name)                                                                                 \
    {                                                                                              \
        check_exposure(name##_body);                                                               \
    }                                                                                              \
    static void name##_body(void)

static void check_exposure(void (*expose)(void))
{
    gpu_open();
    hidden_prepare();
    hidden_write();
    free_something();
    expose();
    check_hidden_write_is_complete();
    check_free_waits();
}

EXPOSES(frees_wait_once_there_is_managed_memory)
{
    managed_block(KIB);
}

static void create_pool(CUmemAllocationType type, CUmemLocationType location)
{
    CUmemPoolProps properties = {.allocType = type, .location.type = location};
    if (cuMemPoolCreate(&(CUmemoryPool){NULL}, &properties) != CUDA_SUCCESS)
        skip("this driver has no such pools");
}

EXPOSES(frees_wait_once_there_is_a_managed_pool)
{
    enum { MANAGED = 2 }; /* which headers before CUDA 13 lack */
    create_pool((CUmemAllocationType)MANAGED, CU_MEM_LOCATION_TYPE_DEVICE);
}

EXPOSES(frees_wait_once_there_is_a_pool_on_the_host)
{
    create_pool(CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_LOCATION_TYPE_HOST_NUMA);
}

EXPOSES(frees_wait_once_there_is_physical_memory_on_the_host)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    if (cuMemCreate(&(CUmemGenericAllocationHandle){0}, 2 * MIB, &properties, 0) != CUDA_SUCCESS)
        skip("this driver cannot create memory on the host");
}

EXPOSES(frees_wait_once_a_second_context_has_work)
{
    new_context(0);
    OK(cuEventRecord(new_event(), NULL));
    OK(cuCtxSetCurrent(gpu.context));
}

EXPOSES(frees_wait_once_a_second_context_has_memory)
{
    new_context(0);
    device_block(KIB);
    OK(cuCtxSetCurrent(gpu.context));
}

EXPOSES(frees_wait_once_a_second_context_has_a_stream)
{
    new_context(0);
    new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuCtxSetCurrent(gpu.context));
}

EXPOSES(frees_wait_once_a_second_context_has_captured)
{
    CUgraph graph;
    new_context(0);
    OK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph));
    OK(cuCtxSetCurrent(gpu.context));
}

EXPOSES(frees_wait_once_a_second_context_has_a_variable)
{
    CUdeviceptr table;
    new_context(0);
    OK(cuModuleGetGlobal(&table, NULL, load_module(ptx_hungry), "table"));
    OK(cuCtxSetCurrent(gpu.context));
}

EXPOSES(frees_wait_once_there_is_a_green_context)
{
    new_green_context();
}

PEER(exporter)
{
    CUipcMemHandle handle;
    gpu_open();
    OK(cuIpcGetMemHandle(&handle, gpu.word));
    peer_send(STARTER, &handle, sizeof handle);
    peer_await(STARTER);
}

static CUipcMemHandle exported;

static void open_and_close_the_export(void)
{
    CUdeviceptr block;
    OK(cuIpcOpenMemHandle(&block, exported, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    OK(cuIpcCloseMemHandle(block));
}

SCENARIO(frees_wait_once_another_processs_block_was_opened)
{
    struct peer peer = peer_start("exporter", NO_PRELOAD);
    peer_receive(peer, &exported, sizeof exported);
    check_exposure(open_and_close_the_export);
    peer_signal(peer);
    peer_finish(peer);
}

EXPOSES(frees_wait_once_a_dma_buf_is_exported)
{
    int file;
    require(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, "this GPU cannot export a dma-buf");
    if (cuMemGetHandleForAddressRange(&file, device_block(4 * MIB), 4 * MIB,
                                      CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) != CUDA_SUCCESS)
        skip("this system cannot export a dma-buf");
    OK(close(file));
}

EXPOSES(frees_wait_once_p2p_tokens_are_out)
{
    CUDA_POINTER_ATTRIBUTE_P2P_TOKENS tokens;
    if (cuPointerGetAttribute(&tokens, CU_POINTER_ATTRIBUTE_P2P_TOKENS, gpu.word) != CUDA_SUCCESS)
        skip("this driver gives no P2P tokens");
}

EXPOSES(frees_wait_once_a_block_has_sync_memops)
{
    OK(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, gpu.word));
}

EXPOSES(frees_wait_once_the_context_has_sync_memops)
{
    OK(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS));
}

EXPOSES(frees_wait_once_the_primary_context_has_sync_memops)
{
    OK(cuDevicePrimaryCtxSetFlags(0, CU_CTX_SYNC_MEMOPS));
}

SCENARIO(frees_wait_in_a_context_made_with_sync_memops)
{
    gpu_start();
    new_context_with(CU_CTX_SYNC_MEMOPS, 0);
    gpu_prepare();
    hidden_prepare();
    check_free_waits();
}

EXPOSES(frees_wait_once_external_memory_is_imported)
{
    OK(cuImportExternalMemory(&(CUexternalMemory){NULL}, &(CUDA_EXTERNAL_MEMORY_HANDLE_DESC){0}));
}

/* cudaGL.h would need OpenGL's headers. */
CUresult cuGraphicsGLRegisterBuffer(CUgraphicsResource *resource, unsigned buffer, unsigned flags);

EXPOSES(frees_wait_once_a_graphics_buffer_is_registered)
{
    OK(cuGraphicsGLRegisterBuffer(&(CUgraphicsResource){NULL}, 1, 0));
}
