/* What is known of each device, and how much of it the process may take. Under the books' lock. */
#pragma once

#include "core/books.h"
#include "driver/driver.h"

struct device {
    /* Fixed once device_get() has returned it. */
    uint64_t total, limit; /* the limit is VALUE_UNLIMITED, or at most the total */
    uint64_t pitch_alignment;
    int ordinal;
    bool integrated, reaches_pageable_memory;

    atomic_bool known;
    bool squeezed;
    struct pool_budget budget;
    uint64_t claimed; /* by driver calls that are under way */
};

/* Call without the lock. Null if the driver does not know the device. */
struct device *device_get(CUdevice ordinal);

/* What is left under CUPOOL_LIMIT. */
uint64_t device_room(const struct device *device);

/* Sets room aside for a driver call; false if there is none. A null device has no limit. */
bool device_claim(struct device *device, uint64_t size);
void device_unclaim(struct device *device, uint64_t size);

/* A squeezed device caches nothing: see managed.h. */
void device_squeeze(struct device *device, bool squeezed);

/* The budgets of all devices added up. */
struct pool_budget devices_total(void);

/*
 * Call without the lock. Sets the caps on what is cached in the host's own memory, pinned or an
 * integrated GPU's, by how much of that is free now.
 */
void devices_follow_host(void);
