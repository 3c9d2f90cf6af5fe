/* Calls that begin and end contexts and captures. */
#include "hooks/hooks.h"

#include "core/capture.h"
#include "core/lifetime.h"
#include "core/stream_points.h"

CUresult hook_context_create(const struct call *call)
{
    return lifetime_create(call, call_pointer(call, 0));
}

CUresult hook_context_destroy(const struct call *call)
{
    return lifetime_destroy(call, call_pointer(call, 0));
}

CUresult hook_context_attach(const struct call *call)
{
    return lifetime_attach(call, call_pointer(call, 0));
}

CUresult hook_context_detach(const struct call *call)
{
    return lifetime_detach(call, call_pointer(call, 0));
}

CUresult hook_primary_release(const struct call *call)
{
    return lifetime_release_primary(call, (CUdevice)call_unsigned(call, 0));
}

CUresult hook_primary_reset(const struct call *call)
{
    return lifetime_reset_primary(call, (CUdevice)call_unsigned(call, 0));
}

CUresult hook_green_destroy(const struct call *call)
{
    return lifetime_destroy_green(call, call_pointer(call, 0));
}

CUresult hook_peer_enable(const struct call *call)
{
    return lifetime_set_peer(call, call_pointer(call, 0), true);
}

CUresult hook_peer_disable(const struct call *call)
{
    return lifetime_set_peer(call, call_pointer(call, 0), false);
}

CUresult hook_capture_begin(const struct call *call)
{
    return capture_begin(call, call_stream(call, 0));
}

CUresult hook_capture_end(const struct call *call)
{
    return capture_end(call, call_stream(call, 0));
}

CUresult hook_stream_destroy(const struct call *call)
{
    streams_note_destroy(call_stream(call, 0));
    return capture_destroy_stream(call, call_stream(call, 0));
}
