/* Where slabs could not be compacted, they are not split. */
#include <dlfcn.h>

#include "support/holes.h"
#include "support/plugin.h"
#include "support/scenario.h"
#include "support/simulator.h"

/* The allocation may fail: the library may be using any block by now. */
SCENARIO(holes_stay_once_a_transport_is_loaded)
{
    holes_open();
    CHECK(dlopen(plugin_path("mock-libucp.so"), RTLD_NOW));
    CUresult result = cuMemAlloc(&(CUdeviceptr){0}, HOLES_GAIN);
    CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY);
    holes_free();
}

/* The cases of the next four show that no slab was compacted, so none can have been split. */
static void fit_beside_holes(void)
{
    leave_free(HOLES_ROOM + ALLOWANCE);
    holes_make();
    holes_claim();
    holes_free();
}

/* Only the names matter; each is a copy of the test plug-in. */
SCENARIO(nothing_is_split_once_a_transport_is_loaded)
{
    static const char *const files[] = {"mock-libucp.so",    "mock-libuct.so",
                                        "mock-libucs.so",    "mock-libibverbs.so",
                                        "mock-libgdrapi.so", "mock-libnvoptix.so"};
    gpu_open();
    free_something();
    CHECK(dlopen(plugin_path(files[scenario_argument]), RTLD_NOW));
    fit_beside_holes();
}

SCENARIO(nothing_is_split_after_an_export)
{
    gpu_open();
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, gpu.word));
    fit_beside_holes();
}

SCENARIO(nothing_is_split_after_peer_access)
{
    gpu_open();
    primary_context(1);
    OK(cuCtxEnablePeerAccess(gpu.context, 0));
    OK(cuCtxSetCurrent(gpu.context));
    fit_beside_holes();
}

static void lose_the_next_address(void)
{
    cusim_lose_address(0);
}

/* A rehearsal makes the memory for its copies, and then frees its slab. */
static void lose_the_next_slab(void)
{
    cusim_interrupt("cuMemFree_v2", lose_the_next_address);
}

SCENARIO(nothing_is_split_after_a_failed_rehearsal)
{
    gpu_start();
    cusim_interrupt("cuMemCreate", lose_the_next_slab);
    primary_context(0);
    gpu_prepare();
    cusim_interrupt(NULL, NULL);
    fit_beside_holes();
}
