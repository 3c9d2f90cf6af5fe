/* The stories in which cupool moves the program's bytes. A fault in them must not cost one. */
#include <stdlib.h>

#include "support/holes.h"
#include "world.h"

/*
 * With guards, blocks are too large for the room that is left, and unsplit slabs have no holes.
 * These stories are slow, and a trace or deferred frees change none of a move's calls.
 */
static void open_with_holes(size_t spare)
{
    if (getenv("CUPOOL_GUARD") || getenv("CUPOOL_SPLIT") || getenv("CUPOOL_TRACE") ||
        getenv("CUPOOL_FREE"))
        exit(0);
    marked_whole_up_to = MIB;
    OK(setenv("CUPOOL_DECAY", "off", false));
    OK(setenv("SIMCUDA_REFUSALS", "1", false));
    OK(setenv("SIMCUDA_LOSE_REGIONS", "1", false));
    world_open();
    leave_free(HOLES_ROOM + spare);
    holes_make();
}

/*
 * A driver that refuses every call from the middle of a move on leaves no way to finish it or to go
 * back. That alone may end the program's use of the GPU, and must then do so for good.
 */
static void leave_if_all_is_lost(CUresult result)
{
    if (result != CUDA_ERROR_ILLEGAL_ADDRESS || !faults_have_struck() || !faults_stop_the_driver())
        return;
    for (size_t i = 0; i < KEPT_BLOCKS; i++)
        EQUAL(cuMemcpyDtoH(&(uint32_t){0}, kept[i].address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    exit(0);
}

/* An ATTEMPT that checks the blocks after each try. */
static void attempt_move(int (*move)(void))
{
    faults_begin();
    int result = move();
    faults_end();
    leave_if_all_is_lost(cuStreamQuery(gpu.second));
    holes_check();
    if (result && faults_have_struck())
        result = move();
    OK(result);
    holes_check();
}

static CUdeviceptr gain;
static size_t gain_size = HOLES_GAIN;

static int claim(void)
{
    return cuMemAlloc(&gain, gain_size);
}

static int trim_holes(void)
{
    return cupool.trim(CUPOOL_TRIM_HOLES, NULL);
}

static int export_a_block(void)
{
    return cuIpcGetMemHandle(&(CUipcMemHandle){0}, kept[KEPT_RIGHT].address);
}

static void finish(bool has_been_struck)
{
    CHECK(statistics().compactions || has_been_struck);
    OK(cuMemFree(gain));
    holes_free();
    leave_all_free();
    if (has_been_struck)
        world_excuse_a_move();
}

STORY(compaction_through_the_host)
{
    open_with_holes(0);
    attempt_move(claim);
    finish(faults_have_struck());
}

STORY(compaction_on_the_device)
{
    open_with_holes(40 * MIB);
    gain_size += 40 * MIB;
    attempt_move(claim);
    finish(faults_have_struck());
}

STORY(compaction_in_a_trim)
{
    open_with_holes(0);
    attempt_move(trim_holes);
    finish(faults_have_struck());
}

STORY(way_back)
{
    open_with_holes(0);
    OK(trim_holes());
    leave_all_free();
    attempt_move(export_a_block);
    finish(faults_have_struck());
}

/* The device has room for the slab, but not beside its blocks. */
STORY(way_back_through_the_host)
{
    open_with_holes(0);
    OK(trim_holes());
    attempt_move(export_a_block);
    finish(faults_have_struck());
}

STORY(compacted_blocks_end)
{
    open_with_holes(0);
    OK(trim_holes());
    ATTEMPT(cuMemFree(kept[KEPT_LEFT].address));
    kept[KEPT_LEFT].address = 0;
    holes_check();
    ATTEMPT(cuMemFreeAsync(kept[KEPT_APART].address, gpu.first));
    kept[KEPT_APART].address = 0;
    finish(false);
}
