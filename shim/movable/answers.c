#include "movable/answers.h"

#include <string.h>

bool answers_include(CUpointer_attribute attribute)
{
    return attribute && (unsigned)attribute < KEPT_ANSWERS &&
           attribute != CU_POINTER_ATTRIBUTE_P2P_TOKENS;
}

static bool is_refusal(CUresult result)
{
    return result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_NOT_SUPPORTED;
}

/* The header does not give the widths. What the driver has written is alike over zeros and ones. */
static CUresult keep(struct kept_answer *answer, CUpointer_attribute attribute, CUdeviceptr address)
{
    uint64_t over_zeros = 0, over_ones = UINT64_MAX;
    CUpointer_attribute twice[] = {attribute, attribute};
    void *values[] = {&over_zeros, &over_ones};
    CUresult result = DRIVER(cuPointerGetAttributes)(2, twice, values, address);
    *answer = (struct kept_answer){.value = over_zeros};
    if (result)
        return is_refusal(result) ? CUDA_SUCCESS : result;
    while (answer->width < sizeof over_zeros &&
           !memcmp(&over_zeros, &over_ones, answer->width + 1U))
        answer->width++;
    result = DRIVER(cuPointerGetAttribute)(&over_ones, attribute, address);
    answer->is_refused_alone = result;
    return is_refusal(result) ? CUDA_SUCCESS : result;
}

CUresult answers_keep(struct movable *memory)
{
    CUresult result = CUDA_SUCCESS;
    FOR_EACH_VIEW (view, memory)
        for (CUpointer_attribute attribute = 0; (int)attribute < KEPT_ANSWERS && !result;
             attribute++)
            if (answers_include(attribute))
                result = keep(&view->answers[attribute], attribute, view->range.base);
    return result;
}

static CUresult recall(const struct view *view, CUdeviceptr address, CUpointer_attribute attribute,
                       void *value, bool is_alone)
{
    struct kept_answer answer = {0};
    if (answers_include(attribute))
        answer = view->answers[attribute];
    if (!answer.width || !value || (is_alone && answer.is_refused_alone))
        return CUDA_ERROR_INVALID_VALUE;
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && answer.value)
        answer.value = address;
    memcpy(value, &answer.value, answer.width);
    return CUDA_SUCCESS;
}

static void correct_for_spilling(const struct movable *memory, CUpointer_attribute attribute,
                                 void *value)
{
    const unsigned type = CU_MEMORYTYPE_DEVICE;
    const unsigned rdma = memory->properties.allocFlags.gpuDirectRDMACapable;
    const uint64_t none = 0;
    if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        memcpy(value, &type, sizeof type);
    else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        memcpy(value, &memory->device->ordinal, sizeof memory->device->ordinal);
    else if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER)
        memcpy(value, &none, sizeof none);
    else if (attribute == CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE)
        memcpy(value, &rdma, sizeof rdma);
    else if (attribute == CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES)
        memcpy(value, &memory->properties.requestedHandleTypes, sizeof(unsigned));
}

static CUresult answer(const struct call *call, const struct view *view, CUdeviceptr address,
                       unsigned count, const CUpointer_attribute *attributes, void **values)
{
    const struct movable *memory = view->memory;
    bool is_alone = call->id == CALL_cuPointerGetAttribute;
    if (memory->whereabouts == SPILLED && is_alone &&
        *attributes == CU_POINTER_ATTRIBUTE_HOST_POINTER)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = memory->whereabouts == ASLEEP ? CUDA_SUCCESS : driver_forward(call);
    for (unsigned i = 0; i < count && !result; i++) {
        if (memory->whereabouts == ASLEEP)
            result = recall(view, address, attributes[i], values[i], is_alone);
        else if (memory->whereabouts == SPILLED && values[i])
            correct_for_spilling(memory, attributes[i], values[i]);
        if (!result && values[i] && attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID)
            memcpy(values[i], &memory->by_handle.base, sizeof memory->by_handle.base);
    }
    return result;
}

/* A nested call may come from one that is being made with the registry open. */
CUresult answers_attributes(const struct call *call, CUdeviceptr address, unsigned count,
                            const CUpointer_attribute *attributes, void **values)
{
    if (!state.moves_memory || call->is_nested || !count || !values)
        return driver_forward(call);
    registry_open();
    const struct view *view = registry_find_view(address, 1);
    CUresult result =
        view ? answer(call, view, address, count, attributes, values) : driver_forward(call);
    registry_close();
    return result;
}

/* The driver gives a base of zero for mapped memory on the host. */
CUresult answers_range(const struct call *call, CUdeviceptr *base, size_t *size,
                       CUdeviceptr address)
{
    if (!state.moves_memory || call->is_nested)
        return driver_forward(call);
    registry_open();
    const struct view *view = registry_find_view(address, 1);
    bool is_asleep = view && view->memory->whereabouts == ASLEEP;
    CUresult result = is_asleep ? CUDA_SUCCESS : driver_forward(call);
    bool is_away = !result && view && view->memory->whereabouts != ON_DEVICE;
    if (is_away && base)
        *base = view->range.base;
    if (is_away && size)
        *size = view->range.size;
    registry_close();
    return result;
}
