#include "memory/classify.h"

#include "memory/pointer_queries.h"
#include "streams/stream.h"
#include "sync/discovery.h"

static void ask_table(uint64_t address, cupool_block *block)
{
    discover_ended_contexts();
    state_lock();
    const struct record *recorded = table_find(&state.table, address);
    const struct record *adopted = table_find_adopted(&state.table, address, 1);
    const struct record *record = adopted ? adopted : recorded;
    if (record) {
        CUstream stream = record->has_home ? record->home->handle : record->stream;
        block->state = CUPOOL_LIVE;
        block->base = (void *)record->address;
        block->size = record->size;
        block->id = record->id;
        block->stream = stream == CU_STREAM_LEGACY ? NULL : stream;
        block->flags = (adopted ? CUPOOL_ADOPTED : 0) | (record->block ? CUPOOL_POOLED : 0);
        if (recorded && recorded->kind == KIND_REGISTERED)
            block->kind = CUPOOL_KIND_REGISTERED;
    } else if (table_find_slab(&state.table, address)) {
        block->state = CUPOOL_FREED;
    }
    state_unlock();
}

/* A slab may be mapped memory, and asleep. */
static CUresult ask(void *value, CUpointer_attribute which, uint64_t address)
{
    struct call call = {CALL_cuPointerGetAttribute, .word = {(uintptr_t)value, which, address}};
    return state.phase == PHASE_ACTIVE ? pointer_attributes(&call, 2, 1, &which, &value)
                                       : driver_forward(&call);
}

/* Zero if the driver has no answer for this kind of memory. Narrower answers fill the low bytes. */
static uint64_t attribute(CUpointer_attribute which, uint64_t address)
{
    uint64_t value = 0;
    return ask(&value, which, address) ? 0 : value;
}

static uint32_t uses_of_device_memory(uint64_t address, int device)
{
    int has_dma_buf = 0;
    if (DRIVER(cuDeviceGetAttribute)(&has_dma_buf, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, device))
        has_dma_buf = 0;
    bool ipc = attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, address);
    bool rdma = attribute(CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE, address);
    return (rdma ? CUPOOL_MAY_REGISTER : 0) | (ipc ? CUPOOL_MAY_EXPORT_IPC : 0) |
           (rdma && has_dma_buf ? CUPOOL_MAY_EXPORT_DMA_BUF : 0);
}

/* Nothing is tried out: a dma-buf export of a managed pool's memory can crash the driver. */
static void ask_driver(uint64_t address, unsigned type, cupool_block *block)
{
    int device;
    if (!ask(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) && device >= 0)
        block->device = device;
    if (block->state == CUPOOL_FOREIGN) {
        block->base = (void *)attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address);
        block->size = attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, address);
    }

    if (attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, address)) {
        block->kind = CUPOOL_KIND_MANAGED;
        block->flags |= CUPOOL_MAY_REGISTER;
    } else if (attribute(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, address)) {
        block->kind = CUPOOL_KIND_ASYNC;
    } else if (type == CU_MEMORYTYPE_HOST) {
        block->kind = block->kind ? block->kind : CUPOOL_KIND_PINNED;
        block->flags |= CUPOOL_MAY_REGISTER;
    } else {
        block->kind = CUPOOL_KIND_DEVICE;
        block->flags |= uses_of_device_memory(address, block->device);
    }
}

CUresult classify(uint64_t address, cupool_block *block)
{
    *block = (cupool_block){.device = CUPOOL_NO_DEVICE};
    if (state.phase == PHASE_ACTIVE)
        ask_table(address, block);
    if (block->state == CUPOOL_FREED || !address || !driver_bind())
        return CUDA_SUCCESS;

    unsigned type;
    CUresult result = ask(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    if (!result)
        ask_driver(address, type, block);
    return driver_is_fault(result) ? result : CUDA_SUCCESS;
}
