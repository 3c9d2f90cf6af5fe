/*
 * Allocating and freeing in stream order, from our own slabs. Streams are not null, and a default
 * one is the current context's. Call without the books' lock.
 */
#pragma once

#include "core/table.h"
#include "driver/driver.h"

/* A `lasting` stream is not destroyed while a block uses it. */
CUresult ordered_alloc(uint64_t *address, uint64_t size, CUstream stream, bool lasting);
CUresult ordered_record_stream(uint64_t address, CUstream stream, bool lasting);

/* `size` is what the caller believes it to be, or ANY_SIZE. */
CUresult ordered_free(uint64_t address, uint64_t size, CUstream stream);

/* A deleter's context is its block's id. */
CUresult ordered_publish(uint64_t address, uint64_t *id);
uint64_t ordered_address_of(uint64_t id); /* zero if the block has ended */
CUresult ordered_record_id(uint64_t id, CUstream stream);
CUresult ordered_free_id(uint64_t id);

/* For cuMemFree() and its like: waits as they do, and runs the release. */
CUresult ordered_free_adopted(uint64_t address);
