/* For cupool's own driver calls: the thread's state that they change and put back, and retries. */
#pragma once

#include "base/clock.h"
#include "driver/driver.h"

/* Makes `context` current, unless it is null. Whatever the result, pop_context() undoes it. */
static inline CUresult push_context(CUcontext context, bool *pushed)
{
    CUcontext current = NULL;
    CUresult result = context ? DRIVER(cuCtxGetCurrent)(&current) : CUDA_SUCCESS;
    *pushed = false;
    if (result || current == context)
        return result;
    result = DRIVER(cuCtxPushCurrent_v2)(context);
    *pushed = !result;
    return result;
}

static inline void pop_context(bool pushed)
{
    CUcontext popped;
    if (pushed)
        DRIVER(cuCtxPopCurrent_v2)(&popped);
}

struct own_call {
    CUstreamCaptureMode mode;
    bool pushed;
};

static inline CUresult own_call_begin(struct own_call *saved, CUcontext context)
{
    saved->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    DRIVER(cuThreadExchangeStreamCaptureMode)(&saved->mode); /* fails only if all calls do */
    return push_context(context, &saved->pushed);
}

static inline CUresult own_call_end(struct own_call *saved, CUresult result)
{
    pop_context(saved->pushed);
    DRIVER(cuThreadExchangeStreamCaptureMode)(&saved->mode);
    return result;
}

/*
 * Evaluates `call`, a CUresult, with `context` current (null leaves that alone) and in relaxed
 * capture mode, in which it neither fails because of an open capture nor invalidates it.
 */
#define OWN_CALL(context, call)                                                                    \
    ({                                                                                             \
        struct own_call saved_;                                                                    \
        CUresult entered_ = own_call_begin(&saved_, context);                                      \
        own_call_end(&saved_, entered_ ? entered_ : (call));                                       \
    })

/* For a step that cannot be left out: a failure may be passing, so it is tried a few times. */
#define PERSISTENTLY(call)                                                                         \
    ({                                                                                             \
        CUresult tried_ = (call);                                                                  \
        for (int more_ = 8; tried_ && more_--; tried_ = (call))                                    \
            clock_sleep(MILLISECOND);                                                              \
        tried_;                                                                                    \
    })
