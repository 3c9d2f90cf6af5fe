/*
 * The program's allocations: from a pool if they may be, else from the driver, and with the
 * remedies if memory runs out. Call without the state's lock.
 */
#pragma once

#include "memory/request.h"

CUresult alloc_request(const struct request *request);

/* These three are the same, with a short path for the common case. */
CUresult alloc_device(const struct call *call, void *out, uint64_t size);
CUresult alloc_pinned(const struct request *request);
CUresult alloc_async(const struct request *request);

CUresult alloc_pitched(const struct call *call, CUdeviceptr *out, size_t *pitch, size_t width,
                       size_t height, unsigned element_size);
