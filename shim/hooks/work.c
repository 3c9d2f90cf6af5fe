/* Calls that submit work other than copies, and where in each its stream and its addresses are. */
#include "hooks/hooks.h"

#include "cache/out_of_memory.h"
#include "cache/slab_source.h"
#include "sync/hold.h"
#include "sync/submissions.h"
#include "waits/visible_work.h"

/* It only orders other work, and touches no memory. */
CUresult hook_submit_order(const struct call *call)
{
    struct remedies remedies = {0};
    return WITH_REMEDIES(&remedies, submissions_pass(call));
}

CUresult hook_submit(const struct call *call)
{
    CUresult result = hook_submit_order(call);
    if (capture_is_open())
        hold_on_uncaptured_work();
    return result;
}

/* The program's own fence holds up cupool's streams too, behind work that may never end. */
CUresult hook_submit_fence(const struct call *call)
{
    slab_source_stop_releasing_freely();
    return hook_submit_order(call);
}

static CUresult in_sight(const struct call *call, CUstream stream, enum wait_reason reason)
{
    return visible_work_submit(&(struct work){.call = call, .stream = stream, .reason = reason});
}

CUresult hook_submit_callback(const struct call *call)
{
    return in_sight(call, call_stream(call, 0), WAIT_CALLBACK);
}

CUresult hook_submit_graph(const struct call *call)
{
    return in_sight(call, call_stream(call, 1), WAIT_GRAPH);
}

/* Unlike the older copies, these may use pageable memory after they have returned. */
CUresult hook_submit_batch(const struct call *call)
{
    return in_sight(call, NULL, WAIT_HOST_MEMORY);
}

CUresult hook_memory_operation(const struct call *call)
{
    return visible_work_touch(call, NULL, &call->word[1], sizeof *call->word);
}

CUresult hook_memory_operations(const struct call *call)
{
    enum { MOST = 256 }; /* the driver refuses more, without reading them */
    size_t count = call_unsigned(call, 1);
    if (count > MOST)
        return hook_submit_batch(call);
    return visible_work_touch(call, call_stream(call, 0), call_pointer(call, 2),
                              count * sizeof(CUstreamBatchMemOpParams));
}

static CUresult launch(const struct call *call, CUstream stream, CUfunction kernel,
                       void **parameters, void *const *extra)
{
    struct work work = {
        call, stream, WAIT_NONE, .launches = true, .kernel = kernel, .parameters = parameters};
    for (; extra && *extra != CU_LAUNCH_PARAM_END && work.kernel; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
            work.bytes = extra[1];
        else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1])
            work.size = *(const size_t *)extra[1];
        else
            work.kernel = NULL;
    }
    if (work.bytes && (!work.size || work.size > UINT16_MAX))
        work = (struct work){call, stream, WAIT_NONE, .launches = true};
    return visible_work_submit(&work);
}

FAST_PATH CUresult hook_launch(const struct call *call)
{
    return launch(call, call_stream(call, 8), call_pointer(call, 0), call_pointer(call, 9),
                  call_pointer(call, 10));
}

CUresult hook_launch_cooperative(const struct call *call)
{
    return launch(call, call_stream(call, 8), call_pointer(call, 0), call_pointer(call, 9), NULL);
}

FAST_PATH CUresult hook_launch_configured(const struct call *call)
{
    const CUlaunchConfig *config = call_pointer(call, 0);
    return launch(call, config ? stream_meant(call, config->hStream) : NULL, call_pointer(call, 1),
                  call_pointer(call, 2), call_pointer(call, 3));
}

/* Their parameters were set by earlier calls, or are for several devices. */
CUresult hook_launch_unseen(const struct call *call)
{
    return launch(call, NULL, NULL, NULL, NULL);
}
