/* Second contexts, and GPUs that reach pageable memory: when frees can fence in spite of them. */
#include <dlfcn.h>

#include "support/arrival.h"
#include "support/scenario.h"
#include "support/simulator.h"

static CUcontext idle_context(void)
{
    CUcontext other = new_context(0);
    free_bytes();
    OK(cuMemFree(0));
    OK(cuCtxSynchronize());
    OK(cuCtxSetCurrent(gpu.context));
    return other;
}

static void end(CUcontext other)
{
    OK(cuCtxSetCurrent(gpu.context));
    OK(cuCtxDestroy(other));
}

SCENARIO(frees_fence_beside_an_idle_context_and_after_its_end)
{
    gpu_open();
    CUcontext other = idle_context();
    check_free_orders_work();
    end(other);
    check_free_orders_work();
}

SCENARIO(frees_fence_in_a_context_that_came_after_an_idle_one)
{
    gpu_start();
    primary_context(0);
    new_context(0);
    gpu_prepare();
    check_free_orders_work();
}

static void check_read_after_a_free_in(CUcontext other, uint32_t value)
{
    uint32_t seen;
    PUT(gpu.first, SLOW, gpu.word, value);
    free_something();
    OK(cuCtxSetCurrent(other));
    OK(cuMemcpyDtoH(&seen, gpu.word, sizeof seen));
    EQUAL(seen, value);
    OK(cuCtxSetCurrent(gpu.context));
}

/* The second may get the handle that the first had. */
SCENARIO(context_that_was_idle_reads_a_kernels_output_after_a_free)
{
    gpu_open();
    for (uint32_t round = 0; round < 2; round++) {
        CUcontext other = idle_context();
        check_read_after_a_free_in(other, 10 + round);
        check_read_after_a_free_in(other, 20 + round);
        end(other);
        check_free_orders_work();
    }
}

static CUcontext joining;

static void read_in_the_joining_context(void)
{
    uint32_t seen;
    OK(cuCtxSetCurrent(joining));
    OK(cuMemcpyDtoH(&seen, gpu.word, sizeof seen));
    EQUAL(seen, 1);
}

static void let_another_thread_read(void)
{
    run_in_thread(read_in_the_joining_context);
}

SCENARIO(second_thread_in_a_context_that_was_idle_waits_too)
{
    gpu_open();
    joining = idle_context();
    PUT(gpu.first, SLOW, gpu.word, 1);
    free_something();
    cusim_interrupt("cuEventSynchronize", let_another_thread_read);
    read_in_the_joining_context();
}

/* The argument is 1 if the other context has memory, and waits by freeing it. */
SCENARIO(download_is_complete_after_a_free_though_another_context_was_awaited)
{
    uint32_t *host = open_with_pinned_word(0);
    CUdeviceptr block = device_block(KIB);
    CUcontext other = idle_context();
    PUT(gpu.first, 10 * SLOW, gpu.word, 1);
    download(host, 1);
    OK(cuCtxSetCurrent(other));
    if (scenario_argument) {
        free_something();
        end(other);
    } else {
        OK(cuCtxSynchronize());
        OK(cuCtxSetCurrent(gpu.context));
    }
    OK(cuMemFree(block));
    EQUAL(now_in(host), 1);
}

SCENARIO(kernels_and_device_copies_stay_in_order_across_frees)
{
    gpu_open();
    check_free_orders_work();
    OK(cuMemsetD32Async(gpu.word, 0x3f800000, 1, gpu.first));
    OK(cuMemcpyDtoDAsync(gpu.flag, gpu.word, sizeof(uint32_t), gpu.first));
    check_free_orders_work();
    EQUAL(peek(gpu.flag), 0x3f800000);
}

SCENARIO(pageable_memory_is_done_with_after_a_copy_and_a_free)
{
    static uint32_t host;
    gpu_open();
    check_arrival(&host, download);

    host = 7;
    PUT(gpu.first, SLOW, gpu.result, 1);
    OK(cuMemcpyHtoDAsync(gpu.word, &host, sizeof host, gpu.first));
    free_something();
    host = 8;
    EQUAL(peek(gpu.word), 7);
}

/* The argument is 1 to have a demangler in the process. */
SCENARIO(kernel_is_loaded_again_and_again_and_given_pinned_memory)
{
    uint32_t *host = open_with_pinned_word(0);
    if (scenario_argument && !dlopen("libstdc++.so.6", RTLD_NOW))
        skip("this machine has no libstdc++");
    for (uint32_t value = 1; value <= 3; value++) {
        CUmodule module = load_module(ptx_mangled);
        LAUNCH(kernel_in(module, MANGLED_PUT), gpu.first, SLOW, address_of(host), value);
        free_something();
        EQUAL(now_in(host), value);
        OK(cuModuleUnload(module));
    }
}
