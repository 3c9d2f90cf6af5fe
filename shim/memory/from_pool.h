/* Allocations that a pool serves, and which those are. Call with the state's lock. */
#pragma once

#include "memory/request.h"

/* How far one request has come. */
struct tries {
    bool was_foreseen; /* the last one's failure, so the driver was not asked */
    bool is_last;
    bool spills;
};

/* Serves a request if the slabs at hand can, and nothing else is to be done. */
bool from_pool_reuse_unlocking(struct context *context, const struct request *request);

/* If not, `*refusal` may be the driver's answer to the request. */
bool from_pool_suits_unlocking(struct context *context, const struct request *request,
                               const struct tries *tries, CUresult *refusal);

/* Grows the pool if need be. After a failure that `was_foreseen`, the driver is not to be asked. */
bool from_pool_take_unlocking(struct pool *pool, const struct request *request,
                              struct tries *tries);
