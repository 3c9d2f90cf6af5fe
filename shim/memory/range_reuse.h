/*
 * The program's calls on a cache/kept_range.h. Each function that returns a bool says whether the
 * call is served. If it is not, whatever the call touches has been undone, and the driver is to
 * have it. Call with the state's lock and, except for the last, with MUTEX_MAPPINGS.
 */
#pragma once

#include "state/context.h"

/* All of the properties as one number; zero for memory that must not be reused. */
uint64_t range_reuse_shape(const CUmemAllocationProp *properties, uint64_t flags);

/* These two give a cached one's address or handle, in either order; or zero. */
uint64_t range_reuse_reserve_unlocking(uint64_t size, uint64_t alignment);
uint64_t range_reuse_create_unlocking(const struct device *device, uint64_t size, uint64_t shape,
                                      uint64_t *mapped_at);

/* The record is that of the handle, and may be null. `is_plain`: with no offset and no flags. */
bool range_reuse_map_unlocking(uint64_t address, uint64_t size, const struct record *record,
                               bool is_plain);
bool range_reuse_unmap_unlocking(uint64_t address, uint64_t size);
bool range_reuse_unreserve_unlocking(uint64_t address, uint64_t size);
bool range_reuse_retain_unlocking(uint64_t address, CUmemGenericAllocationHandle *handle);
bool range_reuse_release_unlocking(const struct record *record);

/* `devices` is zero unless the call does nothing but let those read and write. */
bool range_reuse_grant_unlocking(uint64_t address, uint64_t size, uint64_t devices);

/* After the driver has served a plain mapping, and such a grant. */
void range_reuse_on_mapped_unlocking(uint64_t address, uint64_t size, struct record *record);
void range_reuse_on_granted_unlocking(uint64_t address, uint64_t size, uint64_t devices);

/* Before the driver is asked for these addresses. */
void range_reuse_vacate_unlocking(uint64_t address, uint64_t size);

/* Before a question that only the driver can answer. */
void range_reuse_reveal_unlocking(uint64_t address);

/* The record has lost its last reference and left the table. */
void range_reuse_end_unlocking(struct record *record);

/* Mapped memory outlives contexts, so a context's cache must go before it does. */
void range_reuse_leave_unlocking(struct context *context);
