#include "copy/ends.h"

struct end {
    unsigned type, is_managed, access;
    int ordinal;
    CUdeviceptr base; /* of the allocation, or of the reserved range */
    size_t size;
};

static bool ask(CUdeviceptr address, struct end *end)
{
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *answers[] = {&end->type,    &end->is_managed, &end->access,
                       &end->ordinal, &end->base,       &end->size};
    *end = (struct end){0};
    return !DRIVER(cuPointerGetAttributes)(sizeof asked / sizeof *asked, asked, answers, address);
}

/* The driver goes by a range's first byte, even if a later part has been registered. */
static bool is_pageable(const struct end *end)
{
    return !end->type;
}

static bool is_on_device(const struct end *end, int ordinal)
{
    return end->type == CU_MEMORYTYPE_DEVICE && !end->is_managed && end->ordinal == ordinal &&
           end->access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
}

/* A copy that the driver refuses moves no byte. A reserved range may be mapped in many chunks. */
static bool is_all_on_device(const struct copy *copy, struct end end)
{
    if (copy->size > end.base + end.size - copy->device)
        return false;
    for (CUdeviceptr at = copy->device; is_on_device(&end, copy->ordinal);) {
        CUdeviceptr chunk;
        size_t size;
        if (DRIVER(cuMemGetAddressRange_v2)(&chunk, &size, at) || chunk + size <= at)
            return false;
        at = chunk + size;
        if (at >= copy->device + copy->size)
            return true;
        if (!ask(at, &end))
            return false;
    }
    return false;
}

bool ends_can_be_staged(const struct call *call, enum direction direction, struct copy *copy)
{
    struct end to, from;
    if (!ask(call->word[0], &to) || !ask(call->word[1], &from) ||
        is_pageable(&to) == is_pageable(&from))
        return false;
    bool is_upload = is_pageable(&from);
    if (direction == (is_upload ? DIRECTION_DOWN : DIRECTION_UP))
        return false;
    struct end device = is_upload ? to : from;
    *copy = (struct copy){.host = call_pointer(call, is_upload),
                          .device = call->word[!is_upload],
                          .size = call->word[2],
                          .is_upload = is_upload,
                          .ordinal = device.ordinal};
    return is_all_on_device(copy, device);
}
