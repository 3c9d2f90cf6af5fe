/* What happens when the driver says that memory has run out. Call without the books' lock. */
#pragma once

#include "core/device.h"

/* One call's progress through the remedies. Start with the first three members, if known. */
struct pressure {
    uint64_t size;
    struct device *device; /* set only if no other memory could help */
    bool on_host;

    unsigned round;
    uint64_t activity, deadline, last_free;
};

/* Applies the next remedy. False when trying the call again is pointless. */
bool pressure_relieve(struct pressure *pressure);

/* Repeats `attempt` for as long as it runs out of memory and a remedy is left. */
CUresult pressure_retry(const struct call *call, CUresult (*attempt)(const struct call *call));

/* cuMemGetInfo and cuDeviceTotalMem, with the cache counted as free and CUPOOL_LIMIT applied. */
CUresult pressure_memory_info(const struct call *call, size_t *free_bytes, size_t *total_bytes);
CUresult pressure_total_memory(const struct call *call, size_t *total_bytes, CUdevice ordinal);
