/* What becomes of freed memory over time, and what the program is told meanwhile. */
#include <stdio.h>

#include "support/holes.h"
#include "support/scenario.h"
#include "support/simulator.h"

#define SLACK (64 * MIB)

static unsigned long questions_and_waits(void)
{
    if (!on_simulator)
        return 0;
    return cusim_calls("cuCtxRecordEvent") + cusim_calls("cuEvent") +
           cusim_calls("cuCtxSynchronize") + cusim_calls("cuMemFree_v2");
}

/* The size is near enough to the freed one for a trade. */
SCENARIO(growth_trades_slabs_in_beside_a_spinning_kernel)
{
    gpu_open();
    allocate_and_free(4, 64 * MIB);
    OK(cuCtxSynchronize());
    spin_on(gpu.first);
    unsigned long before = questions_and_waits();
    for (int block = 0; block < 3; block++)
        device_block(80 * MIB);
    EQUAL(questions_and_waits(), before);
    release_spinner();
}

static void check_comes_back_beside_a_spinning_kernel(void (*use_and_free)(size_t size))
{
    gpu_open();
    size_t before = really_free_bytes();
    use_and_free(GIB);
    spin_on(gpu.first);
    for (double since = now_ms(); really_free_bytes() < before - SLACK; sleep_ms(20))
        CHECK(now_ms() - since < 3000);
    release_spinner();
}

static void use_a_block(size_t size)
{
    OK(cuMemFree(device_block(size)));
}

SCENARIO(freed_memory_decays_beside_a_spinning_kernel)
{
    check_comes_back_beside_a_spinning_kernel(use_a_block);
}

SCENARIO(freed_memory_shows_as_free_while_it_goes_back)
{
    gpu_open();
    size_t before = free_bytes();
    OK(cuMemFree(device_block(GIB)));
    for (int round = 0; round < 50; round++, sleep_ms(10))
        AT_LEAST(free_bytes(), before - SLACK);
}

/* Each release takes half a second here. */
SCENARIO(asking_what_is_free_waits_for_one_release_at_most)
{
    gpu_open();
    size_t before = free_bytes();
    unsigned long releases = cusim_calls("cuMemFreeAsync");
    allocate_and_free(6, GIB);
    while (cusim_calls("cuMemFreeAsync") == releases)
        sleep_ms(5);
    AT_LEAST(free_bytes(), before - SLACK);
    CHECK(cusim_calls("cuMemFreeAsync") - releases < 6);
}

static void use_default_pool(size_t size)
{
    OK(cuMemFreeAsync(ordered_block(size), gpu.first));
    OK(cuStreamSynchronize(gpu.first));
}

SCENARIO(default_pool_is_trimmed_beside_a_spinning_kernel)
{
    check_comes_back_beside_a_spinning_kernel(use_default_pool);
}

SCENARIO(memory_freed_async_shows_as_free)
{
    gpu_open();
    size_t before = free_bytes();
    use_default_pool(GIB);
    AT_LEAST(free_bytes(), before - SLACK);
}

static size_t in_granules(size_t size)
{
    return size / (2 * MIB) * (2 * MIB);
}

SCENARIO(other_allocators_get_memory_that_was_freed_async)
{
    gpu_open();
    size_t tenth = in_granules(free_bytes() / 10);
    use_default_pool(4 * tenth);
    OK(create_physical(&(CUmemGenericAllocationHandle){0}, 8 * tenth));
}

SCENARIO(managed_memory_gets_memory_that_was_freed_async)
{
    gpu_open();
    CUdeviceptr managed = managed_block(64 * MIB);
    size_t all = in_granules(free_bytes());
    use_default_pool(GIB);
    OK(create_physical(&(CUmemGenericAllocationHandle){0}, all - GIB));
    PUT(gpu.first, AT_ONCE, managed, 7);
    EQUAL(peek(managed), 7);
}

SCENARIO(default_pool_is_empty_after_a_sync)
{
    gpu_open();
    use_default_pool(4 * MIB);
    OBSERVE(pool_attribute(default_pool(), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
}

SCENARIO(default_pool_is_empty_when_the_program_takes_it_over)
{
    gpu_open();
    use_default_pool(4 * MIB);
    OK(cuMemPoolSetAttribute(default_pool(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                             &(cuuint64_t){GIB}));
    OBSERVE(pool_attribute(default_pool(), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
}

/* Time for several sweeps, but not for a slab to decay, with CUPOOL_DECAY at 8 s. */
static void await_a_release(const char *call, unsigned long so_far, double since)
{
    while (cusim_calls(call) == so_far) {
        CHECK(now_ms() - since < 6000);
        sleep_ms(20);
    }
}

/* The call in which a slab of device memory goes back. */
static const char *device_release(void)
{
    int has_pools;
    OK(cuDeviceGetAttribute(&has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 0));
    return has_pools ? "cuStreamSynchronize" : "cuMemFree_v2";
}

/* For three times CUPOOL_DECAY. The GPU is idle for nearly all of that. */
static void check_stays_until_the_launches_end(const char *release)
{
    unsigned long releases = cusim_calls(release);
    for (double since = now_ms(); now_ms() - since < 1500; sleep_ms(10)) {
        PUT(gpu.first, AT_ONCE, gpu.word, 1);
        OK(cuCtxSynchronize());
    }
    EQUAL(cusim_calls(release), releases);
    await_a_release(release, releases, now_ms());
}

SCENARIO(pinned_slabs_stay_while_the_program_launches_and_go_once_it_is_quiet)
{
    gpu_open();
    OK(cuMemFreeHost(pinned_block(6 * MIB, 0)));
    check_stays_until_the_launches_end("cuMemFreeHost");
}

SCENARIO(slabs_whose_release_waits_stay_while_the_program_launches)
{
    gpu_open();
    use_a_block(16 * MIB);
    check_stays_until_the_launches_end("cuMemFree_v2");
}

PEER(hog)
{
    gpu_open();
    peer_await(STARTER);
    OK(create_physical(&(CUmemGenericAllocationHandle){0}, in_granules(free_bytes())));
    peer_meet(STARTER);
}

SCENARIO(managed_memory_gets_the_cache_when_another_process_fills_the_device)
{
    struct peer hog = peer_start("hog", NO_PRELOAD);
    gpu_open();
    CUdeviceptr managed = managed_block(64 * MIB), block = device_block(GIB);
    unsigned long releases = cusim_calls(device_release());
    double since = now_ms();
    OK(cuMemFree(block));
    peer_meet(hog);
    await_a_release(device_release(), releases, since);
    PUT(gpu.first, AT_ONCE, managed, 7);
    EQUAL(peek(managed), 7);
    peer_signal(hog);
    peer_finish(hog);
}

/* guests/meminfo.c shows the process this file in place of /proc/meminfo. */
SCENARIO(pinned_cache_goes_when_the_host_runs_short)
{
    gpu_open();
    uint32_t *block = pinned_block(6 * MIB, 0);
    double since = now_ms();
    OK(cuMemFreeHost(block));
    EQUAL(cusim_calls("cuMemFreeHost"), 0);
    FILE *file = fopen("meminfo", "w");
    CHECK(file && fputs("MemAvailable: 0 kB\n", file) >= 0 && !fclose(file));
    await_a_release("cuMemFreeHost", 0, since);
    OK(remove("meminfo"));
}
