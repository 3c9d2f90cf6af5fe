/* The stories in which memory goes to the host and back. A fault in them must not cost a byte. */
#include <stdlib.h>

#include "harness/sleeper.h"
#include "support/holes.h"
#include "world.h"

/* The sleeper's and the decay thread's calls would make the positions differ from run to run. */
static void open_with(const char *option)
{
    if (!getenv(option))
        exit(0);
    marked_whole_up_to = MIB;
    OK(setenv("CUPOOL_DECAY", "off", false));
    world_open();
}

static CUmemGenericAllocationHandle unmapped;
static struct marked few[2];

/* One handle has no mapping, and so is reached through one of cupool's own. */
static void settle_in(void)
{
    few[0] = marked_block(3 * MIB);
    few[1] = mark_block(mapped_block(2 * MIB), 2 * MIB, gpu.second);
    OK(create_physical(&unmapped, 2 * MIB));
    OK(cuCtxSynchronize());
}

static void check_answers_then_bytes(void)
{
    check_answers(&few[0]);
    check_mapped_answers(&few[1]);
    check_bytes(&few[0], gpu.second);
    check_bytes(&few[1], gpu.second);
}

static void move_out(void)
{
    check_answers_then_bytes();
    free_marked(&few[0], gpu.second);
    unmap_and_free(&few[1]);
    OK(cuMemRelease(unmapped));
    world_excuse_a_move();
}

STORY(going_to_sleep)
{
    open_with("CUPOOL_SLEEP");
    settle_in();
    faults_begin();
    cupool_status status = cupool.sleep(NULL, 0);
    faults_end();
    CHECK(!status || faults_have_struck());
    EQUAL(is_asleep(), !status);
    check_answers_then_bytes();
    fall_asleep();
    move_out();
}

STORY(going_to_sleep_with_holes)
{
    open_with("CUPOOL_SLEEP");
    holes_make();
    faults_begin();
    cupool_status status = cupool.sleep(NULL, 0);
    faults_end();
    CHECK(!status || faults_have_struck());
    holes_free();
}

STORY(waking_up)
{
    open_with("CUPOOL_SLEEP");
    settle_in();
    fall_asleep();
    ATTEMPT(cuMemsetD32Async(gpu.result, 1, 1, gpu.first));
    EQUAL(peek(gpu.result), 1);
    check_answers_then_bytes();
    fall_asleep();
    move_out();
}

STORY(movable_block_comes_is_exported_and_goes)
{
    open_with("CUPOOL_SLEEP");
    struct held *block = make(MALLOC, 32 * MIB, gpu.first), *other = make(MALLOC, LARGE, gpu.first);
    OK(cuCtxSynchronize());
    faults_begin();
    CUresult result = cuIpcGetMemHandle(&(CUipcMemHandle){0}, block->address);
    faults_end();
    if (result == CUDA_ERROR_ILLEGAL_ADDRESS && faults_stop_the_driver())
        exit(0); /* as on the way back from a compaction */
    CHECK(!result || faults_have_struck());
    drop(block, FREE, gpu.first);
    drop(other, FREE, gpu.first);
    ATTEMPT(cupool.trim(0, NULL));
    world_excuse_a_move();
}

static CUarray array;

static int make_an_array(void)
{
    CUDA_ARRAY_DESCRIPTOR shape = {1024, 1024, CU_AD_FORMAT_UNSIGNED_INT32, 1};
    return cuArrayCreate(&array, &shape);
}

/* The runner sets a limit of 16 MiB. */
STORY(spilling_a_new_block_and_an_old_one)
{
    open_with("CUPOOL_SPILL");
    settle_in();
    struct held *large = make(MALLOC, LARGE, gpu.first);
    OK(cuCtxSynchronize());
    faults_begin();
    int result = make_an_array();
    faults_end();
    if (result == CUDA_ERROR_ILLEGAL_ADDRESS && faults_stop_the_driver())
        exit(0); /* nothing could be mapped again */
    OK(result && faults_have_struck() ? make_an_array() : result);
    /* What gets no record escapes the limit. */
    CHECK(statistics().peak_spilled_bytes >= 12 * MIB || large->unrecorded || faults_have_struck());
    OK(cuArrayDestroy(array));
    drop(large, FREE, gpu.first);
    move_out();
}
