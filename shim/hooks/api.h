/* The way in and out that the C API's calls share. */
#pragma once

#include "cupool.h"
#include "driver/driver.h"

#define API __attribute__((visibility("default")))

/* What api_enter() has found, and api_leave() undoes. */
struct entry {
    enum { API_IDLE, API_ACTIVE, API_DISABLED } state; /* idle: nothing can be ours yet */
    bool pushed;
};

/* With `needs_driver` it loads that, starts and wakes: it is never idle. On failure, do not leave.
 */
cupool_status api_enter(struct entry *entered, bool needs_driver);
cupool_status api_leave(const struct entry *entered, CUresult result);

/* For a call that needs no driver, and so works before the start. The first gives the argument. */
bool api_enter_and_lock(void);
void api_leave_and_unlock(bool was_inside);

/* Turns a null stream into the legacy one. For a default stream, see discover_default_context(). */
CUresult api_resolve(struct entry *entered, CUstream *stream, int device, const void *address);

/* Copies a struct of ours to a caller's of another size. */
cupool_status api_fill(void *theirs, size_t their_size, const void *ours, size_t our_size);

/* cupool_alloc(), cupool_free() and cupool_record_stream() with what the frameworks know. */
cupool_status api_alloc(void **address, size_t size, CUstream stream, int device, bool lasting);
cupool_status api_free(void *address, uint64_t size, CUstream stream, int device);
cupool_status api_record_stream(const void *address, CUstream stream, bool lasting);

/* As cuMemAlloc() and cuMemFree() under cupool, or on the bare driver if it is disabled. */
cupool_status api_alloc_plain(void **address, size_t size, int device);
cupool_status api_free_plain(void *address);
