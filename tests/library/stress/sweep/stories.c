/* The stories that a program could tell with no knowledge of cupool. */
#include <stdlib.h>

#include "world.h"

static void enter_primary_context(void)
{
    ATTEMPT(cuDevicePrimaryCtxRetain(&gpu.context, 0));
    ATTEMPT(cuCtxSetCurrent(gpu.context));
    world_furnish();
}

STORY(first_calls)
{
    library_open();
    world_excuse_a_move();
    ATTEMPT(cuInit(0));
    enter_primary_context();
    drop(make(MALLOC, 4 * KIB, gpu.first), FREE, gpu.first);
    make(MALLOC, 4 * KIB, gpu.second);
}

STORY(device_memory)
{
    world_open();
    drop(make(MALLOC, 4 * KIB, gpu.first), FREE, gpu.first);
    struct held *reused = make(PITCHED, 4 * KIB, gpu.second);
    ATTEMPT(cuStreamSynchronize(gpu.second));
    ATTEMPT(cuMemGetAddressRange(&(CUdeviceptr){0}, &(size_t){0}, reused->address + 1));
    drop(make(MALLOC, 2 * MIB, gpu.first), FREE, gpu.first);
    ATTEMPT(cuMemGetInfo(&(size_t){0}, &(size_t){0}));
    make(MALLOC, LARGE, gpu.second); /* trades the empty slab in */
}

STORY(pinned_memory)
{
    world_open();
    drop(make(PINNED, 4 * KIB, gpu.first), FREE, gpu.first);
    make(PINNED, 4 * KIB, gpu.second);
    drop(make(MALLOC, 4 * KIB, gpu.first), FREE, gpu.first);
}

STORY(stream_ordered_memory)
{
    world_open();
    drop(make(ASYNC, 4 * KIB, gpu.first), FREE_ASYNC, gpu.first);
    drop(make(MALLOC, 4 * KIB, gpu.first), FREE_ASYNC, gpu.first);
    make(MALLOC, 4 * KIB, gpu.second);
    make(ASYNC, 4 * KIB, gpu.second);
}

STORY(unpooled_memory)
{
    world_open();
    drop(make(MANAGED, 4 * KIB, gpu.first), FREE, gpu.first);

    static _Alignas(4096) char pages[8192];
    ATTEMPT(cuMemHostRegister(pages, sizeof pages, 0));
    ATTEMPT(cuMemHostUnregister(pages));
}

STORY(reused_managed_memory)
{
    world_open();
    for (int round = 0; round < 3; round++)
        drop(make(MANAGED, 2 * MIB, gpu.first), FREE, gpu.first);
}

STORY(reused_arrays)
{
    world_open();
    CUarray array;
    const CUDA_ARRAY_DESCRIPTOR square = {64, 64, CU_AD_FORMAT_UNSIGNED_INT32, 1};
    for (int round = 0; round < 2; round++) {
        ATTEMPT(cuArrayCreate(&array, &square));
        ATTEMPT(cuArrayDestroy(array));
    }
}

STORY(reused_mapped_ranges)
{
    world_open();
    world_excuse_a_move(); /* nor can the calls that were held back be made during an outage */
    CUmemGenericAllocationHandle handle;
    CUdeviceptr range;
    for (int round = 0; round < 2; round++) {
        ATTEMPT(create_physical(&handle, 2 * MIB));
        ATTEMPT(cuMemAddressReserve(&range, 2 * MIB, 0, 0, 0));
        ATTEMPT(cuMemMap(range, 2 * MIB, 0, handle, 0));
        ATTEMPT(cuMemRelease(handle));
        ATTEMPT(cuMemUnmap(range, 2 * MIB));
        ATTEMPT(cuMemAddressFree(range, 2 * MIB));
    }
}

STORY(cache_in_the_way)
{
    OK(setenv("CUPOOL_LIMIT", "32M", true));
    world_open();
    drop(make(MALLOC, LARGE, gpu.first), FREE_ASYNC, gpu.first);
    make(MALLOC, LARGE + 4 * MIB, gpu.second);
}

/* The table grows at 256 records. */
STORY(many_blocks)
{
    CUdeviceptr crowd[253];
    world_open();
    for (size_t i = 0; i < LENGTH(crowd); i++)
        crowd[i] = device_block(4);
    for (int i = 0; i < 4; i++)
        make(MALLOC, 4 * KIB, gpu.first);
    for (size_t i = 0; i < LENGTH(crowd); i++)
        OK(cuMemFree(crowd[i]));
}

STORY(context_ends)
{
    world_open();
    drop(make(MALLOC, 4 * KIB, gpu.first), FREE_ASYNC, gpu.first);
    ATTEMPT(cuDevicePrimaryCtxRelease(0));
    world_forget_blocks();

    enter_primary_context();
    make(MALLOC, 4 * KIB, gpu.first);
    ATTEMPT(cuDevicePrimaryCtxReset(0));
    world_forget_blocks();
    faults_suspend();
    enter_primary_context();
}

static CUresult create_context(CUcontext *context)
{
#if CUDA_VERSION >= 13000
    return cuCtxCreate(context, NULL, 0, 0);
#else
    return cuCtxCreate(context, 0, 0);
#endif
}

STORY(second_context)
{
    world_open();
    CUcontext context;
    ATTEMPT(create_context(&context));
    struct held *lost = make(MALLOC, 4 * KIB, NULL);
    ATTEMPT(cuCtxDestroy(context));
    lost->address = 0;
    drop(make(MALLOC, 4 * KIB, gpu.first), FREE, gpu.first);
}

/* The faults stay on, for the exit handlers and the files that they write. */
STORY(exit_with_blocks)
{
    world_open();
    faults_suspend();
    drop(make(MALLOC, 4 * KIB, gpu.first), FREE, gpu.first);
    OK(cupool.scope_begin("open at exit"));
    faults_resume();
    faults_begin();
    exit(0);
}
