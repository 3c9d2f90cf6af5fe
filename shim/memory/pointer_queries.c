#include "memory/pointer_queries.h"

#include "cache/compaction.h"
#include "cache/decay.h"
#include "cache/handles.h"
#include "cache/ipc.h"
#include "cache/kept_range.h"
#include "cache/out_of_memory.h"
#include "cache/spill.h"
#include "compact/former.h"
#include "compact/permission.h"
#include "memory/mappings.h"
#include "movable/answers.h"
#include "sync/fence.h"

#include <string.h>
#include <unistd.h>

/* The driver counts its own buffer ids up from one, so ours never meet them. */
#define FIRST_BUFFER_ID (1ULL << 48)

struct place {
    enum { OUTSIDE_SLABS, VACANT, IN_BLOCK } what;
    struct range slab, block;
    uint64_t buffer_id; /* outside slabs too, if the driver's would be an earlier owner's */
    bool slab_syncs, block_syncs;
    bool is_mapped;
    struct former_answers former;
};

static struct place locate(CUdeviceptr address)
{
    struct place place = {.what = OUTSIDE_SLABS};
    uint64_t reuse;
    state_lock();
    const struct span *slab = table_find_slab(&state.table, address);
    const struct record *record = slab ? table_find_in(&state.table, slab, address) : NULL;
    if (record)
        place = (struct place){IN_BLOCK,
                               {.base = slab->range.base, .size = slab->range.size + slab->slack},
                               {.base = record->address, .size = record->size},
                               FIRST_BUFFER_ID + record->id,
                               slab->sync_memops,
                               record->sync_memops,
                               slab->is_mapped,
                               .former = slab->former ? *slab->former : (struct former_answers){0}};
    else if (slab || kept_range_hides(address))
        place.what = VACANT;
    else if ((reuse = mappings_reuse_number(address)))
        place.buffer_id = FIRST_BUFFER_ID + reuse;
    state_unlock();
    return place;
}

/*
 * Something outside the process is about to learn of the memory there. The size is zero for a call
 * that the program's own mapped memory refuses.
 */
static void expose(const struct call *call, CUdeviceptr address, uint64_t size)
{
    handles_stop_reuse();
    struct place place = locate(address);
    if (place.what == OUTSIDE_SLABS && !call->is_nested)
        spill_fix_range(address, size);
    if (place.what != IN_BLOCK)
        return;
    permission_stop_splitting(driver_symbols[call->id]);
    compaction_fix(address, call);
    if (state.moves_memory && !call->is_nested && spill_tell())
        decay_arm(); /* to bring back what was spilled for that */
}

static CUresult ask(const struct call *call, int index, const struct place *place)
{
    return place->what == VACANT ? driver_forward_with(call, index, NOWHERE) : driver_forward(call);
}

/* The driver refuses cuMemAlloc memory, but not the mapped memory that stands in for it. */
CUresult pointer_as_host_memory(const struct call *call, int index)
{
    struct place place = locate(call->word[index]);
    return place.former.are_known ? driver_forward_with(call, index, NOWHERE)
                                  : ask(call, index, &place);
}

CUresult pointer_range(const struct call *call, CUdeviceptr *base, size_t *size,
                       CUdeviceptr address)
{
    struct place place = locate(address);
    CUresult result =
        place.what == VACANT ? ask(call, 2, &place) : answers_range(call, base, size, address);
    if (result || place.what != IN_BLOCK)
        return result;
    if (base)
        *base = place.block.base;
    if (size)
        *size = place.block.size;
    return CUDA_SUCCESS;
}

static void correct_for_block(const struct place *place, CUpointer_attribute attribute, void *value)
{
    unsigned syncs = place->block_syncs;

    /* The driver maps in steps of 2 MiB, and an allocation's mapping is the steps that it is in. */
    bool is_split = place->block.size != place->slab.size || place->is_mapped;
    uint64_t offset = place->block.base - place->slab.base;
    uint64_t mapping = place->slab.base + round_down(offset, POOL_PAGE);
    uint64_t mapped = round_up(offset % POOL_PAGE + place->block.size, POOL_PAGE);

    former_correct(&place->former, attribute, value);
    if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
        memcpy(value, &place->block.base, sizeof place->block.base);
    else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        memcpy(value, &place->block.size, sizeof place->block.size);
    else if (attribute == CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR && is_split)
        memcpy(value, &mapping, sizeof mapping);
    else if (attribute == CU_POINTER_ATTRIBUTE_MAPPING_SIZE && is_split)
        memcpy(value, &mapped, sizeof mapped);
    else if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
        memcpy(value, &place->buffer_id, sizeof place->buffer_id);
    else if (attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && place->slab_syncs)
        memcpy(value, &syncs, sizeof syncs);
}

/* For an address that it does not know, cuPointerGetAttributes echoes it as the host pointer. */
static void correct_for_vacancy(CUdeviceptr address, CUpointer_attribute attribute, void *value)
{
    const CUdeviceptr nowhere = NOWHERE;
    bool echoed = attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER ||
                  attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    if (echoed && !memcmp(value, &nowhere, sizeof nowhere))
        memcpy(value, &address, sizeof address);
}

CUresult pointer_attributes(const struct call *call, int index, unsigned count,
                            const CUpointer_attribute *attributes, void **values)
{
    CUdeviceptr address = call->word[index];
    if (!attributes)
        return driver_forward(call);
    for (unsigned i = 0; i < count; i++)
        if (attributes[i] == CU_POINTER_ATTRIBUTE_P2P_TOKENS)
            expose(call, address, 1);
    struct place place = locate(address);
    CUresult result = place.what == VACANT
                          ? ask(call, index, &place)
                          : answers_attributes(call, address, count, attributes, values);
    for (unsigned i = 0; !result && i < count; i++) {
        if (attributes[i] == CU_POINTER_ATTRIBUTE_P2P_TOKENS)
            fence_forbid(WAIT_SHARED, "P2P tokens");
        if (values[i] && place.what == IN_BLOCK)
            correct_for_block(&place, attributes[i], values[i]);
        else if (values[i] && place.what == VACANT)
            correct_for_vacancy(address, attributes[i], values[i]);
        else if (values[i] && place.buffer_id && attributes[i] == CU_POINTER_ATTRIBUTE_BUFFER_ID)
            memcpy(values[i], &place.buffer_id, sizeof place.buffer_id);
    }
    return result;
}

CUresult pointer_set_attribute(const struct call *call, const void *value,
                               CUpointer_attribute attribute, CUdeviceptr address)
{
    struct place place = locate(address);
    unsigned syncs, kept_on = 1;
    if (attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS || !value)
        return ask(call, 2, &place);

    /* The driver keeps one flag for the slab, and another block of it may need it on. */
    memcpy(&syncs, value, sizeof syncs);
    if (syncs)
        expose(call, address, 0);
    else if (place.former.are_known && !place.slab_syncs)
        return CUDA_SUCCESS; /* it is off already, and mapped memory would refuse */
    CUresult result = place.slab_syncs && !syncs ? driver_forward_with(call, 0, (uintptr_t)&kept_on)
                                                 : ask(call, 2, &place);
    if (result)
        return result;
    if (syncs)
        fence_forbid(WAIT_SHARED, "CU_POINTER_ATTRIBUTE_SYNC_MEMOPS");

    state_lock();
    struct record *record = table_find(&state.table, address);
    if (record) {
        record->sync_memops = syncs != 0;
        record->is_marked = true;
        record->span->sync_memops |= syncs != 0;
    }
    state_unlock();
    return CUDA_SUCCESS;
}

CUresult pointer_export_ipc(const struct call *call, CUipcMemHandle *handle, CUdeviceptr address)
{
    struct place place = locate(address);
    if (place.what == VACANT)
        return ask(call, 1, &place);
    expose(call, address, 0);
    CUresult result = call->is_nested ? driver_forward(call) : out_of_memory_forward(call);
    if (result)
        return result;
    fence_forbid(WAIT_SHARED, "an IPC handle");
    return place.what == IN_BLOCK ? ipc_narrow(handle, place.slab, place.block, place.buffer_id)
                                  : CUDA_SUCCESS;
}

/* Exports are made in whole pages, so a caller rounds a small block's range outward. */
static bool covers_pages_of_a_block(CUdeviceptr address, size_t size, uint64_t page)
{
    enum { SMALLEST_BLOCK = 512 };
    for (uint64_t inside = address; inside < address + page; inside += SMALLEST_BLOCK) {
        struct place place = locate(inside);
        if (place.what == IN_BLOCK &&
            size <= round_up(place.block.base + place.block.size, page) - address)
            return true;
    }
    return false;
}

CUresult pointer_export_range(const struct call *call, CUdeviceptr address, size_t size)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    if (locate(address).what != OUTSIDE_SLABS && !covers_pages_of_a_block(address, size, page))
        return driver_forward_with(call, 1, page);
    expose(call, address, size);
    CUresult result = driver_forward(call);
    if (!result)
        fence_forbid(WAIT_SHARED, "a dma-buf export");
    return result;
}
