#include "compact/former.h"

#include <string.h>

enum { IS_DECOMPRESS_CAPABLE = 21 }; /* not in CUDA 12.5's header */

/* Those that differ for mapped memory, and are the same for a whole slab. */
static const struct {
    CUpointer_attribute attribute;
    size_t size;
} differing[FORMER_ANSWERS] = {
    {CU_POINTER_ATTRIBUTE_CONTEXT, sizeof(CUcontext)},
    {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, sizeof(unsigned)},
    {CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, sizeof(unsigned)},
    {CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE, sizeof(unsigned)},
    {CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, sizeof(unsigned long long)},
    {(CUpointer_attribute)IS_DECOMPRESS_CAPABLE, sizeof(unsigned)},
};

/* An older driver lacks the last. */
CUresult former_ask(struct former_answers *answers, CUdeviceptr address)
{
    *answers = (struct former_answers){.are_known = true};
    for (int i = 0; i < FORMER_ANSWERS; i++) {
        CUresult result =
            DRIVER(cuPointerGetAttribute)(&answers->values[i], differing[i].attribute, address);
        if (result && (result != CUDA_ERROR_INVALID_VALUE || i < FORMER_ANSWERS - 1))
            return result;
    }
    return CUDA_SUCCESS;
}

void former_foresee(struct former_answers *answers, const struct context *context,
                    const CUmemAllocationProp *properties, uint64_t block_id)
{
    *answers = (struct former_answers){true,
                                       {(uintptr_t)context->handle, CU_MEMORYTYPE_DEVICE, true,
                                        properties->allocFlags.gpuDirectRDMACapable, block_id,
                                        properties->allocFlags.usage != 0}};
}

void former_correct(const struct former_answers *answers, CUpointer_attribute attribute,
                    void *value)
{
    for (int i = 0; answers->are_known && i < FORMER_ANSWERS; i++)
        if (differing[i].attribute == attribute)
            memcpy(value, &answers->values[i], differing[i].size);
}
