/*
 * Pinning fast: huge pages, which the crew faults in, and then cuMemHostRegister. The driver's own
 * way takes one small page at a time. Call without the state's lock, except where noted.
 */
#pragma once

#include "state/context.h"

/* Memory for cupool's own use, which a forked child does not get. Null if there is none. */
void *pin_buffer(const struct context *context, uint64_t size, unsigned threads, uint64_t linger);

/* Such memory before it is pinned, for munmap(). Its size is in whole huge pages. */
void *pin_pages(uint64_t size);

/*
 * A slab that is like one from cuMemHostAlloc with those flags. False if that call is to be made
 * instead: because it would be as quick, or because the program could tell.
 */
bool pin_slab(const struct context *context, uint64_t size, unsigned flags, CUdeviceptr *base);

/* Whether any of the range came from pin_buffer() or pin_slab(). */
bool pin_overlaps(CUdeviceptr address, uint64_t size);

/* Waits as cuMemFreeHost does. The memory stays if this fails. */
CUresult pin_release(const struct context *context, CUdeviceptr base);

/* The driver has let go of the context's memory, and the pages remain to be freed. */
void pin_on_context_end(const struct context *context);

/* With the lock: what the driver is to be given when the program unregisters this address. */
CUdeviceptr pin_address_to_unregister(CUdeviceptr address);

/* What the program is to be told when the driver gives this result for a registration. */
CUresult pin_refusal(CUresult result, CUdeviceptr address, uint64_t size);
