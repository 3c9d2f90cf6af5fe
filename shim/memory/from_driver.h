/* Allocations that are the driver's own, and in no slab. They are recorded all the same. */
#pragma once

#include "memory/request.h"

/* The context is null if none is known. `asked` is the backing that a replay is to ask. */
CUresult from_driver_take_unlocking(struct context *context, const struct request *request,
                                    enum backing_id asked);

/* Serves a request with a cached array of its shape, if there is one. */
bool from_driver_reuse_array_unlocking(struct context *context, const struct request *request);

/* With one device in use and no limit on it, the driver need not be asked whose stream it is. */
static inline struct device *from_driver_sole_device(const struct request *request)
{
    struct device *sole = request->from_current_pool ? state.sole_device : NULL;
    return sole && sole->budget->limit == VALUE_UNLIMITED ? sole : NULL;
}

/* Without the state's lock, for that device. */
CUresult from_driver_take_async(struct device *device, const struct request *request);
