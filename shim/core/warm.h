/*
 * Keeps each device's default stream-ordered pool warm. Left alone, that pool gives its memory
 * back at every sync, and an allocation costs 100 us in place of one. The program goes on seeing
 * the threshold that it would have seen. Has its own lock; call without the books' lock.
 */
#pragma once

#include "core/device.h"

/* Raises the release threshold, the first time, unless the program has set one. */
void warm_begin(struct device *device);

/* Give back what only the raised threshold has kept. These never wait for the GPU. */
void warm_trim(struct device *device);
void warm_trim_all(void);

/* Gives back what has not been needed for a decay time. Returns whether any pool is kept warm. */
bool warm_tick(void);

CUresult warm_get_attribute(const struct call *call, CUmemoryPool pool,
                            CUmemPool_attribute attribute, void *value);
CUresult warm_set_attribute(const struct call *call, CUmemoryPool pool,
                            CUmemPool_attribute attribute);
CUresult warm_destroy_pool(const struct call *call, CUmemoryPool pool);
