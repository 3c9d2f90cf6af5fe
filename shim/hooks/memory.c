/* Calls that allocate and free. */
#include "hooks/hooks.h"

#include "copy/pin.h"
#include "driver/array_size.h"
#include "driver/quirks.h"
#include "memory/alloc.h"
#include "memory/free.h"
#include "memory/managed.h"
#include "memory/mappings.h"
#include "movable/calls.h"

/* Most allocating calls begin (out-pointer, size). */
#define REQUEST(call, ...)                                                                         \
    (&(struct request){call, .size = (call)->word[1], .out = call_pointer(call, 0), __VA_ARGS__})

static enum reach reach_if(const struct call *call, unsigned mapped)
{
    if (!mapped)
        return REACH_NONE;
    bool is_unread = quirk_is_cudnn_error_word(call, call->word[1]) || quirk_is_nccls_own(call);
    return is_unread ? REACH_UNREAD : REACH_MAPPED;
}

FAST_PATH CUresult hook_alloc(const struct call *call)
{
    return alloc_device(call, call_pointer(call, 0), call->word[1]);
}

CUresult hook_alloc_pitch(const struct call *call)
{
    return alloc_pitched(call, call_pointer(call, 0), call_pointer(call, 1), call->word[2],
                         call->word[3], call_unsigned(call, 4));
}

FAST_PATH CUresult hook_host_alloc(const struct call *call)
{
    unsigned flags = call_unsigned(call, 2);
    return alloc_pinned(REQUEST(call, .kind = KIND_PINNED, .backing = backing_for_host_alloc(flags),
                                .reach = reach_if(call, flags & CU_MEMHOSTALLOC_DEVICEMAP)));
}

CUresult hook_alloc_host(const struct call *call)
{
    return alloc_pinned(REQUEST(call, .kind = KIND_PINNED, .backing = BACKING_ALLOC_HOST));
}

FAST_PATH CUresult hook_alloc_async(const struct call *call)
{
    return alloc_async(REQUEST(call, .kind = KIND_ASYNC, .backing = NOT_POOLED,
                               .stream = call_stream(call, 2), .from_current_pool = true));
}

CUresult hook_alloc_from_pool(const struct call *call)
{
    return alloc_request(
        REQUEST(call, .kind = KIND_ASYNC, .backing = NOT_POOLED, .stream = call_stream(call, 3)));
}

CUresult hook_alloc_managed(const struct call *call)
{
    enum backing_id backing = managed_backing_for(call->word[1], call_unsigned(call, 2));
    return alloc_request(REQUEST(call, .kind = KIND_MANAGED, .backing = backing));
}

CUresult hook_register(const struct call *call)
{
    void *address = call_pointer(call, 0);
    CUresult result = alloc_request(&(struct request){
        call, KIND_REGISTERED, NOT_POOLED, call->word[1], &address,
        .reach = reach_if(call, call_unsigned(call, 2) & CU_MEMHOSTREGISTER_DEVICEMAP)});
    return pin_refusal(result, call->word[0], call->word[1]);
}

/* With no levels it is a plain one. */
static CUresult alloc_array(const struct call *call, const CUDA_ARRAY3D_DESCRIPTOR *descriptor,
                            unsigned levels)
{
    if (!descriptor)
        return driver_forward(call);
    return alloc_request(
        &(struct request){call, KIND_ARRAY, NOT_POOLED, array_size(descriptor, levels),
                          .out = call_pointer(call, 0), .shape = array_shape(descriptor, levels)});
}

CUresult hook_array_create(const struct call *call)
{
    const CUDA_ARRAY_DESCRIPTOR *flat = call_pointer(call, 1);
    if (!flat)
        return driver_forward(call);
    CUDA_ARRAY3D_DESCRIPTOR shape = {.Width = flat->Width,
                                     .Height = flat->Height,
                                     .Format = flat->Format,
                                     .NumChannels = flat->NumChannels};
    return alloc_array(call, &shape, 0);
}

CUresult hook_array_3d_create(const struct call *call)
{
    return alloc_array(call, call_pointer(call, 1), 0);
}

CUresult hook_mipmap_create(const struct call *call)
{
    unsigned levels = call_unsigned(call, 2);
    return alloc_array(call, call_pointer(call, 1), levels ? levels : 1);
}

FAST_PATH CUresult hook_free(const struct call *call)
{
    return free_request(call, KIND_DEVICE, NULL);
}

FAST_PATH CUresult hook_free_async(const struct call *call)
{
    return free_request(call, KIND_DEVICE, call_stream(call, 1));
}

FAST_PATH CUresult hook_free_host(const struct call *call)
{
    return free_request(call, KIND_PINNED, NULL);
}

CUresult hook_unregister(const struct call *call)
{
    return free_request(call, KIND_REGISTERED, NULL);
}

CUresult hook_array_destroy(const struct call *call)
{
    return free_request(call, KIND_ARRAY, NULL);
}

CUresult hook_mem_create(const struct call *call)
{
    return mappings_create(call, call_pointer(call, 0), call->word[1], call_pointer(call, 2),
                           call->word[3]);
}

CUresult hook_mem_retain(const struct call *call)
{
    return mappings_retain(call, call_pointer(call, 0), call->word[1]);
}

CUresult hook_mem_release(const struct call *call)
{
    return mappings_release(call, call->word[0]);
}

CUresult hook_mem_map(const struct call *call)
{
    bool is_plain = !call->word[2] && !call->word[4]; /* no offset and no flags */
    return mappings_map(call, call->word[0], call->word[1], call->word[3], is_plain);
}

CUresult hook_mem_unmap(const struct call *call)
{
    return mappings_unmap(call, call->word[0], call->word[1]);
}

CUresult hook_mem_set_access(const struct call *call)
{
    return mappings_set_access(call, call->word[0], call->word[1], call_pointer(call, 2),
                               call->word[3]);
}

CUresult hook_mem_get_access(const struct call *call)
{
    return mappings_ask(call, call->word[2]);
}

CUresult hook_mem_get_properties(const struct call *call)
{
    return movable_forward(call);
}

CUresult hook_address_reserve(const struct call *call)
{
    return mappings_reserve(call, call_pointer(call, 0), call->word[1], call->word[2],
                            call->word[3], call->word[4]);
}

CUresult hook_address_free(const struct call *call)
{
    return mappings_unreserve(call, call->word[0], call->word[1]);
}
