/* Calls about a range of managed memory. The driver knows only the slab around a pooled block. */
#include "hooks/hooks.h"

#include "memory/bounds.h"
#include "memory/managed.h"

#define OUT_OF_BOUNDS CUDA_ERROR_INVALID_VALUE

CUresult hook_advise(const struct call *call)
{
    if (!bounds_allow(call->word[0], call->word[1]))
        return OUT_OF_BOUNDS;
    managed_mark(call->word[0]);
    return hook_need_memory(call);
}

/* The length must be the whole allocation's, for which zero stands too. */
CUresult hook_attach(const struct call *call)
{
    enum { ADDRESS = 1, LENGTH = 2 };
    if (!bounds_allow(call->word[ADDRESS], call->word[LENGTH] ? call->word[LENGTH] : 1))
        return OUT_OF_BOUNDS;
    struct call whole = *call;
    if (managed_mark(call->word[ADDRESS]) == call->word[LENGTH])
        whole.word[LENGTH] = 0;
    return hook_submit(&whole);
}

CUresult hook_prefetch(const struct call *call)
{
    if (!bounds_allow(call->word[0], call->word[1]))
        return OUT_OF_BOUNDS;
    CUresult result = hook_submit(call);
    if (!result)
        managed_on_prefetch(call->word[0], call->word[1]);
    return result;
}

CUresult hook_managed_batch(const struct call *call)
{
    managed_stop_reuse();
    return hook_submit(call);
}

static CUresult ask(const struct call *call, uint64_t address, uint64_t size, size_t count,
                    const CUmem_range_attribute *attributes, void *const *values)
{
    CUresult result = bounds_allow(address, size) ? driver_forward(call) : OUT_OF_BOUNDS;
    for (size_t i = 0; !result && i < count; i++)
        managed_correct(address, size, attributes[i], values[i]);
    return result;
}

CUresult hook_range_attribute(const struct call *call)
{
    void *value = call_pointer(call, 0);
    CUmem_range_attribute attribute = call_unsigned(call, 2);
    return ask(call, call->word[3], call->word[4], 1, &attribute, &value);
}

CUresult hook_range_attributes(const struct call *call)
{
    return ask(call, call->word[4], call->word[5], call->word[3], call_pointer(call, 2),
               call_pointer(call, 0));
}
