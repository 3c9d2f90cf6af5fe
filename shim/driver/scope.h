/* Thread state that our own driver calls change and put back. */
#pragma once

#include "driver/driver.h"

/* In relaxed mode a call neither fails because of an open capture nor invalidates it. */
static inline CUstreamCaptureMode scope_relax(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    DRIVER(cuThreadExchangeStreamCaptureMode)(&mode); /* fails only if all calls do */
    return mode;
}

static inline void scope_unrelax(CUstreamCaptureMode mode)
{
    DRIVER(cuThreadExchangeStreamCaptureMode)(&mode);
}

/* Makes `context` current. Whatever the result, scope_leave(*pushed) undoes it. */
static inline CUresult scope_enter(CUcontext context, bool *pushed)
{
    CUcontext current = NULL;
    CUresult result = DRIVER(cuCtxGetCurrent)(&current);
    *pushed = false;
    if (result || current == context)
        return result;
    result = DRIVER(cuCtxPushCurrent_v2)(context);
    *pushed = !result;
    return result;
}

static inline void scope_leave(bool pushed)
{
    CUcontext popped;
    if (pushed)
        DRIVER(cuCtxPopCurrent_v2)(&popped);
}
