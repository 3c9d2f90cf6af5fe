/*
 * Waiting for a context's work, and streams that wait for none of it.
 *
 * A *dummy* is a real one-byte allocation. It is freed in a pooled block's place when only the
 * driver can say what that free does: whether it waits, fails or invalidates a capture.
 * Call without the state's lock, except where the name says otherwise.
 */
#pragma once

#include "state/context.h"

/* Waits for all the context's work, as a real free does. No capture may be open. */
CUresult wait_for_context(struct context *context);

/* The same in a way that no capture minds. The second is quicker if it can tell that none is. */
CUresult wait_despite_captures(struct context *context);
CUresult wait_despite_captures_unlocking(struct context *context);

/* Do what cuMemFree and cuMemFreeAsync of the context's memory would do in this thread now. */
CUresult dummy_free(struct context *context);
CUresult dummy_free_async(struct context *context, CUstream stream);

/* Does what cuMemAlloc would do in this thread now, but for running out of memory. */
CUresult dummy_allocate(struct context *context);

/* Releases the dummy that a refused free has left, if any. It waits like any real free. */
void dummy_release_unlocking(struct context *context);

/* Made on first use; the driver destroys it with the context. */
CUresult own_stream(struct context *context, enum own_stream purpose, CUstream *stream);

/* Frees cuMemAlloc memory that no work uses. It waits behind a fence, but for nothing else. */
CUresult free_without_waiting(struct context *context, CUdeviceptr address);
