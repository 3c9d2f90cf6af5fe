/* Staged copies and fast pinning. They move megabytes, so only one sweep tells these stories. */
#include <stdlib.h>
#include <string.h>

#include "support/bytes.h"
#include "world.h"

static bool open_if_asked(void)
{
    world_open();
    return getenv("CUPOOL_COPY_THREADS");
}

STORY(staged_copies)
{
    const size_t size = 4 * MIB + 1;
    if (!open_if_asked())
        return;
    char *bytes = bytes_map(size);
    CUdeviceptr block = device_block(size);
    bytes_fill(bytes, size, 1);
    ATTEMPT(cuMemcpyHtoD(block, bytes, size));
    memset(bytes, 0, size);
    ATTEMPT(cuMemcpyDtoHAsync(bytes, block, size, CU_STREAM_LEGACY));
    bytes_check(bytes, size, 1);

    /* The ring would stay for the decay time. */
    OK(cuDevicePrimaryCtxReset(0));
    world_forget_blocks();
    world_open();
}

STORY(large_pinned_memory)
{
    if (open_if_asked())
        drop(make(PINNED, 8 * MIB, gpu.first), FREE, gpu.first);
}
