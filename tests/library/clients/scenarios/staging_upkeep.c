/* The threads and the ring of staged copies: when they come and go, and who may wait for them. */
#include <sched.h>
#include <stdatomic.h>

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

static void (*intrude)(void);
static pthread_t intruder;

static void start_the_intruder(void)
{
    intruder = start_thread(intrude);
    sleep_ms(50); /* if the thread is later than this, the test only shows less */
}

/* The other thread starts while this one is waiting for its first transfer. */
static void download_beside(void (*other)(void))
{
    open_with_buffers();
    set_device(1);
    intrude = other;
    cusim_interrupt("cuEventSynchronize", start_the_intruder);
    download_on(gpu.first, host);
    join_thread(intruder);
}

static void overwrite(void)
{
    OK(cuMemsetD8Async(device, 0, SIZE, gpu.first));
}

SCENARIO(other_threads_work_does_not_land_inside_a_staged_copy)
{
    download_beside(overwrite);
}

static void download_too(void)
{
    download_on(gpu.second, bytes_map(SIZE));
}

SCENARIO(staged_copies_take_turns_at_the_ring)
{
    download_beside(download_too);
}

SCENARIO(ring_is_not_used_again_after_a_failed_transfer)
{
    open_with_buffers();
    set_device(1);
    cusim_fail("cuEventSynchronize:1=999");
    download_on(gpu.first, host);
    unsigned long calls = cusim_calls("cuMemcpyDtoH");
    download_too();
    CHECK(cusim_calls("cuMemcpyDtoH") - calls <= 2); /* the head, and the whole */
}

SCENARIO(other_threads_free_does_not_fence_inside_a_staged_copy)
{
    download_beside(free_something);
    EQUAL(cusim_calls("cuCtxWaitEvent"), 0);
}

/* With no ring to be had, staging is given up after the head. */
static void refuse_the_ring(void)
{
    cusim_fail("cuMemHostRegister_v2:1+=999");
}

SCENARIO(copy_that_is_given_up_is_still_judged_by_its_first_byte)
{
    open_with_buffers();
    OK(cuMemHostRegister(host + 4 * KIB, SIZE - 8 * KIB, 0));
    refuse_the_ring();
    bytes_fill(host, SIZE, 1);
    OK(cuMemcpyHtoDAsync(device, host, SIZE, gpu.first));
    bytes_fill(host, SIZE, 2);
    download_on(gpu.first, bytes_map(SIZE));
}

static atomic_bool has_got_through;

static void submit_a_few_times(void)
{
    for (int i = 0; i < 20; i++) {
        OK(cuMemsetD32Async(gpu.word, 1, 1, gpu.second));
        sleep_ms(1);
    }
    has_got_through = true;
}

SCENARIO(loop_of_copies_that_are_given_up_lets_other_threads_in)
{
    open_with_buffers();
    refuse_the_ring();
    pthread_t other = start_thread(submit_a_few_times);
    for (int copies = 0; !has_got_through; copies++) {
        CHECK(copies < 1000);
        OK(cuMemcpyHtoD(device, host, 4 * MIB));
    }
    join_thread(other);
}
