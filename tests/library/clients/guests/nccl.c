/* What NCCL does as it makes a communicator of one rank, apart from opening ibverbs. */
#include <cuda.h>
#include <stdint.h>

CUresult make_communicator(void **queue)
{
    CUmemGenericAllocationHandle trial;
    CUmemAllocationProp on_host = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    if (!cuMemCreate(&trial, 2 << 20, &on_host, 0))
        cuMemRelease(trial);
    CUresult result = cuMemHostAlloc(queue, 1 << 20, CU_MEMHOSTALLOC_DEVICEMAP);
    if (!result)
        *(uint32_t *)*queue = 0;
    return result;
}
