/* Calls that begin and end contexts and captures. */
#include "hooks/hooks.h"

#include "cache/out_of_memory.h"
#include "lifecycle/capture.h"
#include "lifecycle/contexts.h"
#include "streams/stream_events.h"
#include "sync/working.h"

CUresult hook_context_create(const struct call *call)
{
    return contexts_create(call, call_pointer(call, 0));
}

CUresult hook_context_destroy(const struct call *call)
{
    return contexts_destroy(call, call_pointer(call, 0));
}

CUresult hook_context_attach(const struct call *call)
{
    return contexts_attach(call, call_pointer(call, 0));
}

CUresult hook_context_detach(const struct call *call)
{
    return contexts_detach(call, call_pointer(call, 0));
}

CUresult hook_primary_release(const struct call *call)
{
    return contexts_release_primary(call, (CUdevice)call_unsigned(call, 0));
}

CUresult hook_primary_reset(const struct call *call)
{
    return contexts_reset_primary(call, (CUdevice)call_unsigned(call, 0));
}

CUresult hook_green_destroy(const struct call *call)
{
    return contexts_destroy_green(call, call_pointer(call, 0));
}

CUresult hook_peer_enable(const struct call *call)
{
    return contexts_set_peer(call, call_pointer(call, 0), true);
}

CUresult hook_peer_disable(const struct call *call)
{
    return contexts_set_peer(call, call_pointer(call, 0), false);
}

CUresult hook_capture_begin(const struct call *call)
{
    return capture_begin(call, call_stream(call, 0));
}

CUresult hook_capture_end(const struct call *call)
{
    return capture_end(call, call_stream(call, 0));
}

CUresult hook_graphics_capture_begin(const struct call *call)
{
    return capture_begin_for_graphics(call, call_stream(call, 0));
}

CUresult hook_graphics_capture_end(const struct call *call)
{
    return capture_end_for_graphics(call, call_stream(call, 0));
}

CUresult hook_stream_create(const struct call *call)
{
    working_join_current();
    return out_of_memory_forward(call);
}

CUresult hook_stream_destroy(const struct call *call)
{
    stream_on_destroy(call_stream(call, 0));
    return capture_destroy_stream(call, call_stream(call, 0));
}
