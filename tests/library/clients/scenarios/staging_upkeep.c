/* The threads and the ring of staged copies: when they come and go, and who may wait for them. */
#include <sched.h>

#include "support/bytes.h"
#include "support/memory.h"
#include "support/scenario.h"
#include "support/simulator.h"

#define SIZE (20 * MIB)
#define HELPER "cupool-copy"

static char *host;
static CUdeviceptr device;

static void open_with_buffers(void)
{
    gpu_open();
    host = bytes_map(SIZE);
    device = device_block(SIZE);
}

static void set_device(unsigned seed)
{
    bytes_fill(host, SIZE, seed);
    for (size_t at = 0; at < SIZE; at += 2 * MIB)
        OK(cuMemcpyHtoD(device + at, host + at, 2 * MIB));
    OK(cuCtxSynchronize());
    bytes_fill(host, SIZE, seed + 1);
}

SCENARIO(no_thread_starts_for_small_or_few_copies)
{
    open_with_buffers();
    set_device(1);
    OK(cuMemcpyHtoD(device, host, SIZE));
    EQUAL(threads_named(HELPER), 0);
}

SCENARIO(no_thread_starts_on_one_cpu)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    OK(sched_setaffinity(0, sizeof cpus, &cpus));
    open_with_buffers();
    for (int i = 0; i < 5; i++)
        OK(cuMemcpyHtoD(device, host, SIZE));
    EQUAL(threads_named(HELPER), 0);
}

/* Unregistering would wait for the kernel, and meanwhile hold up the launch that ends it. */
SCENARIO(helpers_end_beside_a_spinning_kernel_and_the_ring_goes_after_it)
{
    open_with_buffers();
    spin_on(gpu.first);
    OK(cuMemcpyDtoHAsync(host, device, SIZE, gpu.second));
    EQUAL(cusim_calls("cuMemHostRegister"), 1);
    sleep_ms(200); /* several times CUPOOL_DECAY */
    while (threads_named(HELPER))
        sleep_ms(10);
    EQUAL(cusim_calls("cuMemHostUnregister"), 0);
    release_spinner();
    while (!cusim_calls("cuMemHostUnregister"))
        sleep_ms(10);
    OK(cuMemcpyHtoD(device, host, SIZE));
    EQUAL(cusim_calls("cuMemHostRegister"), 2);
}

static void download_on(CUstream stream, char *bytes)
{
    OK(cuMemcpyDtoHAsync(bytes, device, SIZE, stream));
    bytes_check(bytes, SIZE, 1);
}

/* The other thread acts while this one is waiting for its first transfer. */
static void download_interrupted_by(void (*interruption)(void))
{
    open_with_buffers();
    set_device(1);
    cusim_interrupt("cuEventSynchronize", interruption);
    download_on(gpu.first, host);
}

static void launch_in_between(void)
{
    PUT(gpu.first, AT_ONCE, gpu.word, 1);
}

static void be_slow_behind_a_launch(void)
{
    run_in_thread(launch_in_between);
    sleep_ms(10);
}

SCENARIO(driver_finishes_a_copy_that_other_work_gets_in_front_of)
{
    download_interrupted_by(be_slow_behind_a_launch);
}

static void download_too(void)
{
    download_on(gpu.second, bytes_map(SIZE));
}

static void wait_for_another_download(void)
{
    run_in_thread(download_too);
}

SCENARIO(copy_does_not_wait_for_a_ring_that_is_stuck)
{
    download_interrupted_by(wait_for_another_download);
}

SCENARIO(ring_is_not_used_again_after_a_failed_transfer)
{
    open_with_buffers();
    set_device(1);
    cusim_fail("cuEventSynchronize:1=999");
    download_on(gpu.first, host);
    unsigned long calls = cusim_calls("cuMemcpyDtoH");
    download_too();
    CHECK(cusim_calls("cuMemcpyDtoH") - calls <= 2); /* the head, and the rest */
}
