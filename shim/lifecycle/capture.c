#include "lifecycle/capture.h"

#include "cache/slab_source.h"
#include "compact/permission.h"
#include "sync/discovery.h"
#include "sync/fence.h"
#include "sync/hold.h"
#include "sync/working.h"

#include <stdlib.h>

struct capture {
    struct link link;
    CUcontext context;
    const void *origin;
};

static struct link captures = {&captures, &captures}; /* under the state's lock */

static struct capture capture_on(CUstream stream)
{
    struct capture capture = {.origin = stream};
    if (stream == CU_STREAM_PER_THREAD)
        capture.origin = this_thread();
    if (DRIVER(cuStreamGetCtx)(stream, &capture.context))
        capture.context = NULL;
    return capture;
}

/* A null origin stands for any. */
static void close_matching(struct capture wanted)
{
    state_lock();
    for (struct link *link = captures.next, *next; link != &captures; link = next) {
        struct capture *capture = OWNER_OF(link, struct capture, link);
        next = link->next;
        if (capture->context != wanted.context ||
            (wanted.origin && capture->origin != wanted.origin))
            continue;
        list_remove(link);
        free(capture);
        hold_close_capture();
        if (wanted.origin)
            break; /* a later entry is a new capture on a stream that got the same handle */
    }
    state_unlock();
}

/* The driver also makes a capture's beginning wait for a free in another thread. */
static void await_holders(CUcontext handle)
{
    struct context *context = discover_context_lock(handle);
    UNLOCKED_UNTIL(!context || !context->capture_holders);
    context_unlock(context);
}

CUresult capture_begin(const struct call *call, CUstream stream)
{
    working_join_current();

    /* Stream caches cannot be covered during a capture, and their memory may be needed in it. */
    LOCKED(slab_source_collect_unlocking());

    struct capture begun = capture_on(stream);
    hold_open_capture(begun.context);
    await_holders(begun.context);
    fence_pay();

    CUresult result = driver_forward(call);
    if (result) {
        hold_close_capture();
        return result;
    }
    struct capture *capture = malloc(sizeof *capture);
    if (!capture)
        return result; /* it counts as open for good, which is slow but safe */
    *capture = begun;
    LOCKED(list_append(&captures, &capture->link));
    return result;
}

CUresult capture_end(const struct call *call, CUstream stream)
{
    /* Some errors end the capture and some leave it open, so ask. */
    bool was_open = capture_includes(stream);
    CUresult result = driver_forward(call);
    if (was_open && (!result || !capture_includes(stream)))
        close_matching(capture_on(stream));
    return result;
}

/* The graphics API runs the work later, in a command list that no hold or fence knows of. */
CUresult capture_begin_for_graphics(const struct call *call, CUstream stream)
{
    CUresult result = capture_begin(call, stream);
    if (!result) {
        fence_forbid(WAIT_SHARED, driver_symbols[call->id]);
        permission_forbid(driver_symbols[call->id]);
    }
    return result;
}

/* cuStreamIsCapturing is not said to know of such a capture. */
CUresult capture_end_for_graphics(const struct call *call, CUstream stream)
{
    CUresult result = driver_forward(call);
    if (!result)
        close_matching(capture_on(stream));
    return result;
}

CUresult capture_destroy_stream(const struct call *call, CUstream stream)
{
    if (!capture_includes(stream))
        return driver_forward(call);
    struct capture capture = capture_on(stream);
    CUresult result = driver_forward(call);
    if (!result)
        close_matching(capture);
    return result;
}

void capture_forget_context(CUcontext context)
{
    close_matching((struct capture){.context = context});
}
