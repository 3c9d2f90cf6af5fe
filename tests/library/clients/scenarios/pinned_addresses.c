/* The less obvious places in which a call can be given a pinned address. */
#include <stdatomic.h>
#include <stdlib.h>

#include "support/arrival.h"
#include "support/scenario.h"
#include "support/simulator.h"

static CUfunction kernel;

static void launch_with_struct(void *fields)
{
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, gpu.first, &fields, NULL));
}

/* The first launch may load the kernel, so it is only the second round that races. */
static void check_arrival_by(const char *name, uint32_t *host, SENDER((*send)))
{
    kernel = kernel_in(load_module(ptx_pointers), name);
    *host = 0;
    check_arrival(host, send);
}

static SENDER(write_through_unaligned_field)
{
    launch_with_struct(&(struct unaligned){.value = value, .to = address_of(host)});
}

SCENARIO(write_through_an_unaligned_field_is_complete_after_a_free)
{
    check_arrival_by("put_unaligned", open_with_pinned_word(0), write_through_unaligned_field);
}

static SENDER(write_through_last_field)
{
    launch_with_struct(&(struct large){.value = value, .to = address_of(host)});
}

SCENARIO(write_through_the_last_field_of_a_large_struct_is_complete_after_a_free)
{
    check_arrival_by("put_last", open_with_pinned_word(0), write_through_last_field);
}

SCENARIO(write_through_an_interior_pointer_is_complete_after_a_free)
{
    gpu_open();
    uint32_t *inside = pinned_block(8 * MIB, 0) + 5 * MIB / sizeof *inside + 1;
    *inside = 0;
    check_arrival(inside, write_by_kernel);
}

static SENDER(write_before_end)
{
    LAUNCH(kernel, gpu.first, AT_ONCE, address_of(host + 1), value);
}

/* The block ends where the driver's next allocation could begin. */
SCENARIO(write_through_an_end_pointer_is_complete_after_a_free)
{
    gpu_open();
    uint32_t *block = scenario_argument ? registered_block(16 * MIB) : pinned_block(16 * MIB, 0);
    check_arrival_by("put_before", block + 16 * MIB / sizeof *block - 1, write_before_end);
}

static SENDER(write_element_one)
{
    LAUNCH(kernel, gpu.first, AT_ONCE, address_of(host) - sizeof *host, value);
}

SCENARIO(write_to_an_array_that_starts_at_one_is_complete_after_a_free)
{
    gpu_open();
    require(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
            "registered memory has another address on this GPU");
    uint32_t *host = aligned_alloc(2 * MIB, 2 * MIB);
    OK(cuMemHostRegister(host, 2 * MIB, 0));
    check_arrival_by("put_after", host, write_element_one);
    OK(cuMemHostUnregister(host));
    free(host);
}

SCENARIO(write_to_a_device_block_beside_a_pinned_one_leaves_frees_fencing)
{
    gpu_open();
    CUdeviceptr block, pinned = address_of(pinned_block_before(&block, 6 * MIB));
    CHECK(block == pinned + 6 * MIB || !on_simulator);
    PUT(gpu.first, AT_ONCE, block + 1024, 1);
    check_free_orders_work();
}

/* The bare driver would begin each device block at the pinned one's end. */
SCENARIO(device_blocks_made_after_pinned_ones_leave_frees_fencing)
{
    gpu_open();
    for (size_t size = 2 * MIB; size <= 16 * MIB; size *= 2) {
        pinned_block(size, 0);
        PUT(gpu.first, AT_ONCE, device_block(size), 1);
        check_free_orders_work();
    }
}

/* Under cupool the second allocation reserves addresses, and gives others back. */
SCENARIO(pinned_allocation_after_a_release_waits_for_no_kernel)
{
    gpu_open();
    OK(cuMemFreeHost(pinned_block(2 * MIB, 0)));
    spin_on(gpu.first);
    pinned_block(4 * MIB, 0);
    release_spinner();
}

SCENARIO(addresses_behind_pinned_memory_go_back_after_it)
{
    gpu_open();
    unsigned long before = cusim_ranges_and_handles();
    for (size_t size = 2 * MIB; size <= 16 * MIB; size *= 2) {
        uint32_t *block = pinned_block(size, 0);
        EQUAL(cusim_ranges_and_handles(), before + 1);
        OK(cuMemFreeHost(block));
    }
}

SCENARIO(write_to_registered_heap_memory_is_complete_after_a_free)
{
    gpu_open();
    require(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
            "registered memory has another address on this GPU");
    uint32_t *host = calloc(100, sizeof *host);
    OK(cuMemHostRegister(host, 100 * sizeof *host, 0));
    check_arrival(host + 50, write_by_kernel);
    OK(cuMemHostUnregister(host));
    free(host);
}

static SENDER(write_cooperatively)
{
    void *parameters[] = {&(uint64_t){AT_ONCE}, &host, &(uint64_t){value}};
    OK(cuLaunchCooperativeKernel(gpu.put, 1, 1, 1, 1, 1, 1, 0, gpu.first, parameters));
}

static SENDER(write_last_in_batch)
{
    CUstreamBatchMemOpParams writes[3] = {0};
    for (size_t i = 0; i < LENGTH(writes); i++) {
        writes[i].writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
        writes[i].writeValue.address = i + 1 < LENGTH(writes) ? gpu.result : address_of(host);
        writes[i].writeValue.value = value;
    }
    OK(cuStreamBatchMemOp(gpu.first, LENGTH(writes), writes, 0));
}

static SENDER(set_rows)
{
    OK(cuMemsetD2D32Async(address_of(host), 512, value, 4, 2, gpu.first));
}

static SENDER(copy_as_device_memory)
{
    OK(cuMemcpyDtoDAsync(address_of(host), gpu.word, sizeof *host, gpu.first));
}

ARRIVES_IN_PINNED_MEMORY(cooperative_launch_is_complete_after_a_free, write_cooperatively)
ARRIVES_IN_PINNED_MEMORY(batch_of_value_writes_is_complete_after_a_free, write_last_in_batch)
ARRIVES_IN_PINNED_MEMORY(memset_in_2d_is_complete_after_a_free, set_rows)
ARRIVES_IN_PINNED_MEMORY(device_copy_to_pinned_memory_is_complete_after_a_free,
                         copy_as_device_memory)

/* The argument chooses the call. */
SCENARIO(blocking_device_copy_to_pinned_memory_is_complete_after_a_free)
{
    uint32_t *host = open_with_pinned_word(0);
    PUT(NULL, SLOW, gpu.word, 1);
    CUDA_MEMCPY2D area = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = gpu.word,
                          .srcPitch = 64,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = address_of(host),
                          .dstPitch = 64,
                          .WidthInBytes = sizeof *host,
                          .Height = 1};
    if (scenario_argument == 0)
        OK(cuMemcpyDtoD(address_of(host), gpu.word, sizeof *host));
    else if (scenario_argument == 1)
        OK(cuMemcpy2D(&area));
    else
        OK(cuMemcpyHtoD(address_of(host), &(uint32_t){1}, sizeof *host));
    free_something();
    EQUAL(now_in(host), 1);
}

/* The argument is 1 for a peer copy. */
SCENARIO(pinned_source_of_a_device_copy_can_be_overwritten_after_a_free)
{
    volatile uint32_t *host = open_with_pinned_word(0);
    *host = 1;
    PUT(gpu.first, SLOW, gpu.result, 0);
    if (scenario_argument)
        OK(cuMemcpyPeerAsync(gpu.word, gpu.context, address_of(host), gpu.context, sizeof *host,
                             gpu.first));
    else
        OK(cuMemcpyDtoDAsync(gpu.word, address_of(host), sizeof *host, gpu.first));
    free_something();
    *host = 2;
    EQUAL(peek(gpu.word), 1);
}

static volatile uint32_t *awaited;
static atomic_bool stream_is_done;

/* A stream's wait for a value has no time-out of its own. */
static void set_awaited_word_if_stuck(void)
{
    for (double end = now_ms() + 2000; !stream_is_done && now_ms() < end;)
        sleep_ms(1);
    if (!stream_is_done)
        *awaited = 1;
}

SCENARIO(awaited_word_can_be_reset_after_a_free)
{
    awaited = open_with_pinned_word(0);
    *awaited = 1;
    PUT(gpu.first, SLOW, gpu.result, 0);
    OK(cuStreamWaitValue32(gpu.first, address_of(awaited), 1, CU_STREAM_WAIT_VALUE_EQ));
    free_something();
    *awaited = 0;
    pthread_t rescuer = start_thread(set_awaited_word_if_stuck);
    OK(cuStreamSynchronize(gpu.first));
    stream_is_done = true;
    join_thread(rescuer);
    EQUAL(*awaited, 0);
}
