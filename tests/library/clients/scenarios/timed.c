/* Calls whose time cupool adds up, each kind a number of times that a test can tell apart. */
#include <stdlib.h>

#include "support/arrival.h"
#include "support/scenario.h"

static void copy_in_every_direction(uint32_t *pinned)
{
    char *pageable = calloc(1, HOST_BYTES);
    CUdeviceptr block = device_block(HOST_BYTES);
    CHECK(pageable);
    OK(cuMemcpyHtoD(block, pageable, 1000));
    OK(cuMemcpyAsync(block, address_of(pageable), 200, gpu.first));
    OK(cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_HOST,
                                   .srcHost = pageable,
                                   .srcPitch = 512,
                                   .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                   .dstDevice = block,
                                   .dstPitch = 512,
                                   .WidthInBytes = 10,
                                   .Height = 3}));
    OK(cuMemcpyDtoH(pageable, block, 4000));
    OK(cuMemcpyDtoH(pinned, block, HOST_BYTES));
    OK(cuMemcpyHtoD(block, pinned, HOST_BYTES));
    OK(cuMemcpyDtoD(gpu.word, block, KIB));
    OK(cuCtxSynchronize());
    OK(cuMemFree(block));
    free(pageable);
}

SCENARIO(each_kind_of_memory_call_is_timed)
{
    gpu_start();
    primary_context(0);
    gpu.first = new_stream(CU_STREAM_NON_BLOCKING);
    gpu.word = device_block(KIB);
    uint32_t *pinned = pinned_block(HOST_BYTES, 0);
    copy_in_every_direction(pinned);
    OK(cuMemFreeHost(pinned));
    for (int i = 0; i < 2; i++)
        OK(cuMemFree(managed_block(KIB)));
    for (int i = 0; i < 3; i++)
        OK(cuArrayDestroy(new_array(16)));
    for (int i = 0; i < 4; i++)
        OK(cuMemFreeAsync(ordered_block(KIB), gpu.first));
    void *registered = registered_block(HOST_BYTES);
    OK(cuMemHostUnregister(registered));
    free(registered);
    OK(cuMemUnmap(mapped_block(2 * MIB), 2 * MIB));
}
