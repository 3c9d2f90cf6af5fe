/* Which calls a sleeping process must wake for: all but those that are known to do without. */
#include "hooks/hooks.h"

#include "movable/answers.h"
#include "movable/calls.h"
#include "sleep/wake.h"

static hook *const harmless[] = {
    /* They ask, or wait. */
    hook_memory_info, hook_total_memory, hook_address_range, hook_mem_get_access,
    hook_mem_get_properties, hook_pool_get_attribute, hook_range_attribute, hook_range_attributes,
    hook_await_stream, hook_synchronize, hook_reveal, hook_submit_order,

    /* They make or end something that has none of the memory. */
    hook_host_alloc, hook_alloc_host, hook_register, hook_unregister, hook_stream_create,
    hook_stream_destroy, hook_context_create, hook_context_attach, hook_address_reserve,
    hook_mem_retain,

    /* A process that ends must not wait for room first. */
    hook_array_destroy, hook_mem_release, hook_unload, hook_pool_destroy, hook_context_destroy,
    hook_context_detach, hook_primary_release, hook_primary_reset, hook_green_destroy};

static const enum call_id harmless_needs[] = {
    CALL_cuEventCreate,
    CALL_cuFuncGetAttribute,
    CALL_cuKernelGetAttribute,
    CALL_cuOccupancyMaxActiveBlocksPerMultiprocessor,
    CALL_cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
    CALL_cuGraphExecDestroy,
    CALL_cuIpcCloseMemHandle};

static bool are_all_kept(unsigned count, const CUpointer_attribute *attributes)
{
    for (unsigned i = 0; attributes && i < count; i++)
        if (!answers_include(attributes[i]))
            return false;
    return true;
}

static bool is_mapped_by_the_program(CUdeviceptr address)
{
    bool is_in_slab;
    LOCKED(is_in_slab = table_find_slab(&state.table, address));
    return !is_in_slab && movable_overlaps(address, 1);
}

static bool waking_is_needed(const struct call *call, hook *handle)
{
    if (call->id >= CALLS)
        return true;
    if (handle == hook_get_attribute)
        return !answers_include(call_unsigned(call, 1));
    if (handle == hook_get_attributes)
        return !are_all_kept(call_unsigned(call, 0), call_pointer(call, 1));
    if (handle == hook_host_query || handle == hook_device_pointer)
        return is_mapped_by_the_program(call->word[1]);
    if (handle == hook_mem_unmap)
        return !movable_fills(call->word[0], call->word[1]);
    if (handle == hook_address_free)
        return movable_overlaps(call->word[0], call->word[1]);
    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++)
        if (handle == harmless[i])
            return false;
    for (size_t i = 0; i < sizeof harmless_needs / sizeof *harmless_needs; i++)
        if (call->id == harmless_needs[i])
            return false;
    return true;
}

CUresult waking_before(const struct call *call, hook *handle)
{
    if (handle == hook_free || handle == hook_free_async || handle == hook_free_host) {
        wake_for_guards();
        return CUDA_SUCCESS;
    }
    return waking_is_needed(call, handle) ? wake_await(NULL) : CUDA_SUCCESS;
}
