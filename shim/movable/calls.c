#include "movable/calls.h"

#include "driver/quirks.h"
#include "movable/transfer.h"
#include "sync/discovery.h"

#include <stdlib.h>

/* An array's tiles are mapped by a call that has its handles inside structs. */
bool movable_suits(const CUmemAllocationProp *properties, uint64_t flags)
{
    return state.moves_memory && properties && !flags &&
           properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
           !(properties->allocFlags.usage & CU_MEM_CREATE_USAGE_TILE_POOL) &&
           registry_takes(discover_device(quirk_device_of(&properties->location)));
}

static CUresult create(struct movable *memory)
{
    if (memory->whereabouts == SPILLED && memory->size > registry_room_to_spill())
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = transfer_create(memory, memory->whereabouts, &memory->real);
    if (!result)
        registry_add(memory);
    return result;
}

CUresult movable_create(CUmemGenericAllocationHandle *handle, uint64_t size,
                        const CUmemAllocationProp *properties, bool is_spilled)
{
    if (!movable_suits(properties, 0))
        return is_spilled ? CUDA_ERROR_OUT_OF_MEMORY
                          : DRIVER(cuMemCreate)(handle, size, properties, 0);
    struct movable *memory = malloc(sizeof *memory);
    if (!memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *memory = (struct movable){.properties = *properties,
                               .size = size,
                               .device = discover_device(quirk_device_of(&properties->location)),
                               .whereabouts = is_spilled ? SPILLED : ON_DEVICE};
    registry_open();
    CUresult result = create(memory);
    if (result)
        free(memory);
    else
        *handle = memory->by_handle.base;
    registry_close();
    return result;
}

CUresult movable_retain(CUmemGenericAllocationHandle *handle, CUdeviceptr address)
{
    const struct view *view = NULL;
    if (state.moves_memory && handle) {
        registry_open();
        if ((view = registry_find_view(address, 1))) {
            view->memory->references++;
            *handle = view->memory->by_handle.base;
        }
        registry_close();
    }
    return view ? CUDA_SUCCESS : DRIVER(cuMemRetainAllocationHandle)(handle, (void *)address);
}

CUresult movable_release(CUmemGenericAllocationHandle handle)
{
    if (!handle_is_movable(handle))
        return DRIVER(cuMemRelease)(handle);
    registry_open();
    struct movable *memory = registry_find(handle);
    bool is_held = memory && memory->references;
    if (is_held) {
        memory->references--;
        registry_end_if_unused(memory);
    }
    registry_close();
    return is_held ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* Any that are in its way were unmapped unseen. */
static void add_view(struct view *view)
{
    view->memory->references++;
    for (struct view *stale; (stale = registry_find_view(view->range.base, view->range.size));)
        registry_end_view(stale);
    registry_add_view(view);
    view->memory->references--;
}

static CUresult map(struct range range, uint64_t offset, CUmemGenericAllocationHandle handle,
                    uint64_t flags)
{
    if (!handle_is_movable(handle))
        return DRIVER(cuMemMap)(range.base, range.size, offset, handle, flags);
    struct view *view = malloc(sizeof *view);
    if (!view)
        return CUDA_ERROR_OUT_OF_MEMORY;
    registry_open();
    *view = (struct view){range, registry_find(handle), .offset = offset, .is_attached = true};
    CUresult result = CUDA_ERROR_INVALID_VALUE;
    if (view->memory && view->memory->whereabouts != ASLEEP && range.size)
        result = DRIVER(cuMemMap)(range.base, range.size, offset, view->memory->real, flags);
    if (result)
        free(view);
    else
        add_view(view);
    registry_close();
    return result;
}

CUresult movable_map(CUdeviceptr address, uint64_t size, CUmemGenericAllocationHandle handle)
{
    return map((struct range){.base = address, .size = size}, 0, handle, 0);
}

static bool fills(CUdeviceptr address, uint64_t size)
{
    for (const struct view *view; size; address += view->range.size, size -= view->range.size)
        if (!(view = registry_find_view(address, 1)) || view->range.base != address ||
            view->range.size > size)
            return false;
    return true;
}

/* Sleeping memory can end without waking. */
static CUresult unmap_one_by_one(CUdeviceptr address, uint64_t size)
{
    CUresult result = CUDA_SUCCESS;
    for (struct view *view; !result && (view = registry_find_view(address, size));)
        if (!(result = transfer_detach_view(view)))
            registry_end_view(view);
    return result;
}

static CUresult unmap(CUdeviceptr address, uint64_t size)
{
    if (state.is_asleep && size && fills(address, size))
        return unmap_one_by_one(address, size);
    CUresult result = DRIVER(cuMemUnmap)(address, size);
    for (struct view *view; !result && (view = registry_find_view(address, size));)
        registry_end_view(view);
    return result;
}

CUresult movable_unmap(CUdeviceptr address, uint64_t size)
{
    if (!state.moves_memory)
        return DRIVER(cuMemUnmap)(address, size);
    registry_open();
    CUresult result = unmap(address, size);
    registry_close();
    return result;
}

/* Access that cannot be given again keeps the memory where it is. */
static void note_access(struct view *view, struct range range, const CUmemAccessDesc *access)
{
    if (access->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        (unsigned)access->location.id >= MAX_DEVICES || view->range.base < range.base ||
        view->range.base + view->range.size > range.base + range.size) {
        view->memory->is_fixed = true;
        return;
    }
    uint64_t device = 1ULL << access->location.id;
    view->readers &= ~device;
    view->writers &= ~device;
    if (access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE)
        view->readers |= device;
    if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        view->writers |= device;
}

CUresult movable_set_access(CUdeviceptr address, uint64_t size, const CUmemAccessDesc *access,
                            size_t count)
{
    if (!state.moves_memory)
        return DRIVER(cuMemSetAccess)(address, size, access, count);
    registry_open();
    bool is_only_noted = state.is_asleep && size && fills(address, size);
    CUresult result =
        is_only_noted ? CUDA_SUCCESS : DRIVER(cuMemSetAccess)(address, size, access, count);
    FOR_EACH_VIEW_IN (view, address, size) {
        if (!result && is_only_noted && view->is_attached)
            result = DRIVER(cuMemSetAccess)(view->range.base, view->range.size, access, count);
        for (size_t i = 0; i < count && !result; i++)
            note_access(view, (struct range){.base = address, .size = size}, &access[i]);
    }
    registry_close();
    return result;
}

static CUresult get_access(const struct call *call)
{
    unsigned long long *flags = call_pointer(call, 0);
    const CUmemLocation *location = call_pointer(call, 1);
    CUresult result = CUDA_SUCCESS;
    registry_open();
    const struct view *view = registry_find_view(call->word[2], 1);
    if (!view || view->memory->whereabouts != ASLEEP || !flags || !location)
        result = driver_forward(call);
    else if (location->type != CU_MEM_LOCATION_TYPE_DEVICE || (unsigned)location->id >= MAX_DEVICES)
        *flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    else
        *flags = transfer_access_of(view, location->id);
    registry_close();
    return result;
}

/* Only the driver's answer has all that it has made of the request. */
static CUresult get_properties(const struct call *call)
{
    CUmemAllocationProp *properties = call_pointer(call, 0);
    if (!handle_is_movable(call->word[1]))
        return driver_forward(call);
    registry_open();
    const struct movable *memory = registry_find(call->word[1]);
    CUresult result = memory && properties ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    if (!result && memory->whereabouts == ON_DEVICE)
        result = driver_forward_with(call, 1, memory->real);
    else if (!result)
        *properties = memory->properties;
    registry_close();
    return result;
}

CUresult movable_forward(const struct call *call)
{
    const uintptr_t *word = call->word;
    switch (state.moves_memory ? call->id : CALLS) {
    case CALL_cuMemCreate:
        return movable_suits(call_pointer(call, 2), word[3])
                   ? movable_create(call_pointer(call, 0), word[1], call_pointer(call, 2), false)
                   : driver_forward(call);
    case CALL_cuMemRetainAllocationHandle:
        return movable_retain(call_pointer(call, 0), word[1]);
    case CALL_cuMemRelease:
        return movable_release(word[0]);
    case CALL_cuMemMap:
        return map((struct range){.base = word[0], .size = word[1]}, word[2], word[3], word[4]);
    case CALL_cuMemUnmap:
        return movable_unmap(word[0], word[1]);
    case CALL_cuMemSetAccess:
        return movable_set_access(word[0], word[1], call_pointer(call, 2), word[3]);
    case CALL_cuMemGetAccess:
        return get_access(call);
    case CALL_cuMemGetAllocationPropertiesFromHandle:
        return get_properties(call);
    default:
        return driver_forward(call);
    }
}

struct range movable_view_at(CUdeviceptr address)
{
    struct range range = {0};
    if (!state.moves_memory)
        return range;
    registry_open();
    const struct view *view = registry_find_view(address, 1);
    if (view)
        range = (struct range){.base = view->range.base, .size = view->range.size};
    registry_close();
    return range;
}

bool movable_overlaps(CUdeviceptr address, uint64_t size)
{
    if (!state.moves_memory)
        return false;
    registry_open();
    bool overlaps = registry_find_view(address, size);
    registry_close();
    return overlaps;
}

bool movable_fills(CUdeviceptr address, uint64_t size)
{
    registry_open();
    bool is_filled = size && fills(address, size);
    registry_close();
    return is_filled;
}

uint64_t movable_spilled_in(CUdeviceptr address, uint64_t size)
{
    uint64_t bytes = 0;
    if (!state.moves_memory)
        return bytes;
    registry_open();
    FOR_EACH_VIEW_IN (view, address, size)
        bytes += view->memory->whereabouts == SPILLED ? view->range.size : 0;
    registry_close();
    return bytes;
}
