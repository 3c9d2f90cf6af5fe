/* Memory that the program has freed is there for any later use, in this process or another. */
#include "support/memory.h"
#include "support/scenario.h"

enum { PIECES = 48, MAX_PIECES = 1024 };

SCENARIO(freed_memory_shows_as_free_and_fits_one_block)
{
    gpu_open();
    size_t before = free_bytes(), most = before / 10 * 9;
    allocate_and_free(PIECES, most / PIECES);
    AT_LEAST(free_bytes(), before - 64 * MIB);
    check_extent(device_block(most), most);
}

/* Takes ever smaller pieces until the device has none left, and returns their number. */
static size_t exhaust(CUresult (*take)(unsigned long long *piece, size_t size),
                      unsigned long long pieces[MAX_PIECES])
{
    size_t count = 0;
    for (size_t size = 8 * GIB; size >= 2 * MIB; size /= 8) {
        CUresult result;
        while ((result = take(&pieces[count], size)) == CUDA_SUCCESS)
            CHECK(++count < MAX_PIECES);
        EQUAL(result, CUDA_ERROR_OUT_OF_MEMORY);
    }
    return count;
}

static void fill_and_free_the_device(const char *next_call)
{
    CUdeviceptr blocks[MAX_PIECES];
    check_case("%s", next_call);
    for (size_t count = exhaust(cuMemAlloc, blocks); count--;)
        OK(cuMemFree(blocks[count]));
}

SCENARIO(other_allocators_get_memory_that_was_freed)
{
    CUmipmappedArray mipmap;
    gpu_open();
    CUmemoryPool pool = new_pool();
    fill_and_free_the_device("cuMemCreate");
    poke(mapped_block(64 * MIB), 1);
    fill_and_free_the_device("cuArrayCreate");
    new_array(4096);
    fill_and_free_the_device("cuMipmappedArrayCreate");
    OK(cuMipmappedArrayCreate(
        &mipmap, &(CUDA_ARRAY3D_DESCRIPTOR){4096, 4096, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, 0}, 2));
    fill_and_free_the_device("cuMemAllocAsync");
    poke(ordered_block(64 * MIB), 1);
    fill_and_free_the_device("cuMemAllocFromPoolAsync");
    poke(block_from_pool(pool, 64 * MIB), 1);
    fill_and_free_the_device("cuMemAllocManaged");
    CUdeviceptr managed = managed_block(64 * MIB);
    PUT(gpu.first, AT_ONCE, managed, 7);
    EQUAL(peek(managed), 7);
}

SCENARIO(code_and_contexts_get_memory_that_was_freed)
{
    CUdeviceptr table;
    gpu_open();
    fill_and_free_the_device("cuModuleLoadData");
    CUmodule module = load_module(ptx_hungry);
    OK(cuModuleGetGlobal(&table, &(size_t){0}, module, "table"));
    CUfunction put_deep = kernel_in(module, "put_deep");
    fill_and_free_the_device("cuLibraryLoadData");
    OK(cuLibraryGetGlobal(&table, &(size_t){0}, load_library(ptx_hungry), "table"));
    fill_and_free_the_device("cuCtxSetLimit");
    OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 4 * KIB));
    fill_and_free_the_device("a launch that needs local memory");
    LAUNCH(put_deep, gpu.first, 4000, gpu.word, 7);
    EQUAL(peek(gpu.word), 7);
    fill_and_free_the_device("cuGraphInstantiate");
    OK(cuStreamBeginCapture(gpu.first, CU_STREAM_CAPTURE_MODE_GLOBAL));
    PUT(gpu.first, AT_ONCE, gpu.word, 8);
    OK(cuGraphLaunch(end_capture(gpu.first), gpu.first));
    EQUAL(peek(gpu.word), 8);
    fill_and_free_the_device("cuCtxCreate");
    new_context(0);
    poke(device_block(GIB), 1);
}

SCENARIO(last_few_megabytes_can_be_allocated)
{
    CUmemGenericAllocationHandle gap, ballast[MAX_PIECES];
    gpu_open();
    OK(create_physical(&gap, 10 * MIB));
    exhaust(create_physical, ballast);
    OK(cuMemRelease(gap));
    CUdeviceptr block = device_block(5 * MIB + 1);
    check_extent(block, 5 * MIB + 1);
    EQUAL(cuMemAlloc(&block, 64 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
}

SCENARIO(huge_and_overflowing_sizes_get_the_drivers_codes)
{
    static const size_t huge[] = {SIZE_MAX, SIZE_MAX - 511, SIZE_MAX - 4 * MIB, (size_t)1 << 62};
    CUdeviceptr block;
    size_t pitch;
    gpu_open();
    for (size_t i = 0; i < LENGTH(huge); i++) {
        check_case("%#zx bytes", huge[i]);
        block = 5;
        EQUAL(cuMemAlloc(&block, huge[i]), CUDA_ERROR_OUT_OF_MEMORY);
        OBSERVE(block, 0);
    }
    EQUAL(cuMemHostAlloc(&(void *){NULL}, SIZE_MAX, 0), CUDA_ERROR_OUT_OF_MEMORY);
    EQUAL(cuMemAllocAsync(&block, SIZE_MAX, gpu.first), CUDA_ERROR_OUT_OF_MEMORY);
    EQUAL(cuMemAllocPitch(&block, &pitch, 1024 * GIB, 1024 * GIB, 4), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemAllocPitch(&block, &pitch, SIZE_MAX, 2, 4), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemAllocPitch(&block, &pitch, 0, 1, 4), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemAllocPitch(&block, &pitch, 1, 0, 4), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemAllocPitch(&block, &pitch, 10, 1, 3), CUDA_ERROR_INVALID_VALUE);
}

static size_t percent_of_device(size_t percent)
{
    size_t available, total;
    OK(cuMemGetInfo(&available, &total));
    return total / 100 * percent;
}

static void join_as_peer(void)
{
    gpu_start();
    primary_context(0);
    device_block(KIB);
    peer_signal(STARTER);
}

PEER(patient_neighbour)
{
    join_as_peer();
    peer_await(STARTER);
    for (int tries = 0; cuMemAlloc(&(CUdeviceptr){0}, percent_of_device(60)); sleep_ms(50))
        CHECK(tries++ < 100);
}

SCENARIO(another_process_gets_the_memory_of_a_quiet_program)
{
    struct peer neighbour = peer_start("patient_neighbour", NO_PRELOAD);
    gpu_open();
    peer_await(neighbour);
    allocate_and_free(PIECES, percent_of_device(60) / PIECES);
    peer_signal(neighbour);
    peer_finish(neighbour);
    sleep_ms(600); /* the neighbour needs only a part, and the rest is still decaying */
}

PEER(rank)
{
    join_as_peer();
    peer_await(STARTER);
    allocate_and_free(PIECES, percent_of_device(60) / PIECES);
    peer_meet(STARTER);
}

SCENARIO(four_ranks_take_most_of_the_device_in_turn)
{
    struct peer ranks[3];
    for (size_t i = 0; i < LENGTH(ranks); i++)
        ranks[i] = peer_start("rank", SAME_PRELOAD);
    gpu_open();
    for (size_t i = 0; i < LENGTH(ranks); i++)
        peer_await(ranks[i]);
    allocate_and_free(PIECES, percent_of_device(60) / PIECES);
    for (size_t i = 0; i < LENGTH(ranks); i++) {
        peer_signal(ranks[i]);
        peer_await(ranks[i]);
    }
    for (size_t i = 0; i < LENGTH(ranks); i++) {
        peer_signal(ranks[i]);
        peer_finish(ranks[i]);
    }
}

PEER(greedy_neighbour)
{
    gpu_open();
    device_block(percent_of_device(60));
    peer_meet(STARTER);
}

/* Some fifty tries fail. A pause at each would outlast the runner's time-out. */
SCENARIO(probing_for_the_largest_size_does_not_pause_at_every_try)
{
    struct peer neighbour = peer_start("greedy_neighbour", NO_PRELOAD);
    gpu_open();
    peer_await(neighbour);
    size_t percent = 90;
    while (cuMemAlloc(&(CUdeviceptr){0}, percent_of_device(percent)) == CUDA_ERROR_OUT_OF_MEMORY)
        percent--;
    AT_LEAST(percent, 35);
    CHECK(percent <= 40);
    peer_signal(neighbour);
    peer_finish(neighbour);
}

SCENARIO(managed_memory_gets_memory_that_was_freed_after_it_was_made)
{
    gpu_open();
    CUdeviceptr managed = managed_block(64 * MIB);
    fill_and_free_the_device("the first touch");
    PUT(gpu.first, AT_ONCE, managed, 7);
    EQUAL(peek(managed), 7);
}

/* A gauge trims the driver's pool, so the same stream-ordered block takes new memory again. */
SCENARIO(managed_memory_gets_the_cache_when_the_drivers_pool_grows_again)
{
    gpu_open();
    size_t all = free_bytes() / (2 * MIB) * (2 * MIB), most = (all - 512 * MIB) / GIB * GIB;
    for (int round = 0; round < 5; round++) {
        OK(cuMemFreeAsync(ordered_block(most), gpu.first));
        OK(cuCtxSynchronize());
        free_bytes();
        OK(cuMemFree(device_block(all - most)));
        CUdeviceptr managed = managed_block(8 * MIB), ordered = ordered_block(most);
        PUT(gpu.first, AT_ONCE, managed, 7);
        EQUAL(peek(managed), 7);
        OK(cuMemFree(managed));
        OK(cuMemFreeAsync(ordered, gpu.first));
    }
}

SCENARIO(small_block_does_not_hold_on_to_a_large_freed_one)
{
    gpu_open();
    size_t before = free_bytes();
    OK(cuMemFree(device_block(3 * GIB - 2 * MIB)));
    device_block(2 * MIB);
    device_block(before - GIB);
}

static void retain_and_release(void)
{
    CUcontext context;
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuDevicePrimaryCtxRelease(0));
}

SCENARIO(freed_memory_is_there_while_another_thread_releases_the_context)
{
    gpu_open();
    size_t tenth = free_bytes() / 10;
    CUdeviceptr block = device_block(4 * tenth);
    LAUNCH(gpu.await, gpu.first, 10 * SLOW, gpu.result, gpu.flag);
    OK(cuMemFree(block));
    pthread_t thread = start_thread(retain_and_release);
    sleep_ms(20);
    device_block(8 * tenth);
    join_thread(thread);
}

SCENARIO(request_that_cannot_fit_fails_without_waiting_for_a_spinning_kernel)
{
    CUdeviceptr block;
    int has_pools;
    gpu_open();
    OK(cuDeviceGetAttribute(&has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 0));
    size_t most = free_bytes() / 10 * 6;
    device_block(most);
    OK(cuMemFree(device_block(4 * MIB)));
    spin_on(gpu.first);
    if (has_pools && on_simulator) /* a remedy would wait for this block */
        OK(cuMemFreeAsync(device_block(KIB), gpu.first));
    EQUAL(cuMemAlloc(&block, most), CUDA_ERROR_OUT_OF_MEMORY);
    if (has_pools)
        EQUAL(cuMemAllocAsync(&block, GIB * MIB, gpu.second), CUDA_ERROR_OUT_OF_MEMORY);
    release_spinner();
}

SCENARIO(block_is_freed_async_and_the_program_goes_quiet)
{
    gpu_open();
    OK(cuMemFreeAsync(device_block(400 * MIB), gpu.first));
    OK(cuCtxSynchronize());
    sleep_ms(1000);
}

SCENARIO(work_comes_before_and_after_all_frees)
{
    gpu_start();
    primary_context(0);
    LAUNCH(kernel_in(load_module(ptx_printing), "say"), NULL, AT_ONCE);
    gpu_prepare();
    for (int round = 0; round < 100; round++)
        OK(cuMemFree(device_block(400 * MIB)));
    poke(gpu.word, 1);
    OK(cuCtxSynchronize());
    sleep_ms(1000);
}

SCENARIO(managed_variable_gets_memory_that_was_freed)
{
    CUdeviceptr variable;
    gpu_open();
    CUmodule module = load_module(ptx_managed);
    CUfunction put = kernel_in(module, "put_managed");
    OK(cuModuleGetGlobal(&variable, &(size_t){0}, module, "managed_word"));
    fill_and_free_the_device("the first touch");
    LAUNCH(put, gpu.first, AT_ONCE, 7);
    EQUAL(peek(variable), 7);
}

SCENARIO(allocation_that_nearly_fills_the_device_does_not_wait_for_managed_memorys_sake)
{
    gpu_open();
    poke(managed_block(4 * KIB), 1);
    size_t half = free_bytes() / 2;
    OK(cuMemFree(device_block(half - 100 * MIB)));
    spin_on(gpu.first);
    device_block(half);
    release_spinner();
}

SCENARIO(three_terabytes_are_freed)
{
    gpu_open();
    allocate_and_free(PIECES, 64 * GIB);
}

/* The release has to wait behind the fence of the free. */
SCENARIO(growth_trades_slabs_in_though_the_host_has_run_ahead)
{
    gpu_open();
    CUdeviceptr small = device_block(100 * MIB);
    PUT(gpu.first, 10 * SLOW, small, 1);
    OK(cuMemFree(small));
    CUdeviceptr large = device_block(120 * MIB);
    poke(large, 2);
    EQUAL(peek(large), 2);
}

SCENARIO(freed_memory_decays_in_a_free_if_the_gpu_is_never_idle)
{
    gpu_open();
    CUdeviceptr large = device_block(100 * MIB);
    PUT(gpu.first, 30 * SLOW, gpu.word, 7);
    OK(cuMemFree(large));
    sleep_ms(300);
    free_something();
    EQUAL(peek(gpu.word), 7);
}
