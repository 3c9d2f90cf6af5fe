/* Calls that ask about an address, a device's memory or a stream-ordered pool. */
#include "hooks/hooks.h"

#include "cache/driver_pool.h"
#include "memory/device_info.h"
#include "memory/pointer_queries.h"
#include "waits/visible_memory.h"

CUresult hook_address_range(const struct call *call)
{
    return pointer_range(call, call_pointer(call, 0), call_pointer(call, 1), call->word[2]);
}

CUresult hook_get_attribute(const struct call *call)
{
    void *value = call_pointer(call, 0);
    CUpointer_attribute attribute = call_unsigned(call, 1);
    return pointer_attributes(call, 2, 1, &attribute, &value);
}

CUresult hook_get_attributes(const struct call *call)
{
    return pointer_attributes(call, 3, call_unsigned(call, 0), call_pointer(call, 1),
                              call_pointer(call, 2));
}

CUresult hook_set_attribute(const struct call *call)
{
    return pointer_set_attribute(call, call_pointer(call, 0), call_unsigned(call, 1),
                                 call->word[2]);
}

CUresult hook_host_query(const struct call *call)
{
    return pointer_as_host_memory(call, 1);
}

CUresult hook_device_pointer(const struct call *call)
{
    CUresult result = hook_host_query(call);
    if (!result)
        visible_on_mapped(call->word[1]);
    return result;
}

CUresult hook_ipc_export(const struct call *call)
{
    return pointer_export_ipc(call, call_pointer(call, 0), call->word[1]);
}

CUresult hook_range_export(const struct call *call)
{
    return pointer_export_range(call, call->word[1], call->word[2]);
}

CUresult hook_memory_info(const struct call *call)
{
    return device_info_free(call, call_pointer(call, 0), call_pointer(call, 1));
}

CUresult hook_total_memory(const struct call *call)
{
    return device_info_total(call, call_pointer(call, 0), (CUdevice)call_unsigned(call, 1));
}

CUresult hook_pool_get_attribute(const struct call *call)
{
    return driver_pool_get_attribute(call, call_pointer(call, 0), call_unsigned(call, 1),
                                     call_pointer(call, 2));
}

CUresult hook_pool_set_attribute(const struct call *call)
{
    return driver_pool_set_attribute(call, call_pointer(call, 0), call_unsigned(call, 1));
}

CUresult hook_pool_destroy(const struct call *call)
{
    return driver_pool_destroy(call, call_pointer(call, 0));
}
