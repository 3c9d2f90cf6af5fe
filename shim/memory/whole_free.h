/*
 * The frees of managed blocks and arrays. Each is a whole driver object, so its free can either go
 * to the driver or do all else that the driver would, and leave it in the cache. The record has
 * left the table, and memory/free.c ends it. Under the state's lock.
 */
#pragma once

#include "state/context.h"

/* `stream` is that of a cuMemFreeAsync, which the driver refuses. */
CUresult whole_free_pooled_managed_unlocking(const struct call *call, struct record *record,
                                             CUstream stream);
CUresult whole_free_managed_at_driver_unlocking(const struct call *call,
                                                const struct record *record);
CUresult whole_free_array_unlocking(const struct call *call, struct record *record);
