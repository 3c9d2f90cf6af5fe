/* CUPOOL_SPILL. The room is left by CUPOOL_LIMIT, or with the argument 1 by a crowd. */
#include "harness/sleeper.h"

/* Beside the page of gpu_open(). */
#define ROOM (62 * MIB)
#define MOST_SPILLED (128 * MIB)

static void open_with_little_room(void)
{
    api_open();
    if (scenario_argument)
        crowd_in(ROOM);
}

static void check_spilled(uint64_t bytes)
{
    uint64_t spilled = statistics().spilled_bytes;
    AT_LEAST(spilled, bytes);
    AT_LEAST(bytes + (on_simulator ? 0 : 16 * MIB), spilled);
}

static void await_return(void)
{
    for (double deadline = now_ms() + 10000; statistics().spilled_bytes; sleep_ms(5))
        CHECK(now_ms() < deadline);
}

/* The unified calls tell the two ends by their addresses. */
static void use_in_every_way(CUdeviceptr word)
{
    uint32_t value = 4, *pinned = pinned_block(sizeof *pinned, 0);
    OK(cuCtxSynchronize());
    PUT(gpu.first, SLOW, word, 3);
    OK(cuMemcpyAsync(address_of(pinned), word, sizeof value, gpu.first));
    OK(cuStreamSynchronize(gpu.first));
    EQUAL(*pinned, 3);
    OK(cuMemcpy(word, address_of(&value), sizeof value));
    OK(cuMemcpy(word + 8, word, 8));
    OK(cuCtxSynchronize());
    OK(cuMemcpyAsync(gpu.word, word + 8, 8, gpu.first));
    EQUAL(peek(gpu.word), 4);
    OK(cuMemsetD32(word, 5, 1));
    OK(cuMemcpy(address_of(&value), word, sizeof value));
    EQUAL(value, 5);
    OK(cuMemFreeHost(pinned));
}

SCENARIO(only_the_part_that_does_not_fit_is_spilled)
{
    open_with_little_room();
    allocate_and_free(2, 10 * MIB);
    struct marked fitting = marked_block(40 * MIB);
    check_spilled(0);
    struct marked large = marked_block(100 * MIB);
    check_spilled(140 * MIB - ROOM);
    check_marked(&large, gpu.second);
    for (int attribute = 1; attribute <= LAST_ATTRIBUTE; attribute++) {
        check_case("attribute %d", attribute);
        EQUAL(large.answers[attribute].result, fitting.answers[attribute].result);
    }
    EQUAL(attribute_of(large.address + large.size - 1, CU_POINTER_ATTRIBUTE_MEMORY_TYPE),
          CU_MEMORYTYPE_DEVICE);
    use_in_every_way(large.address + large.size - KIB);
    free_marked(&fitting, gpu.second);
    OK(cuMemFree(large.address));
    trim(0);
    check_spilled(0);
}

SCENARIO(allocation_beyond_what_may_be_spilled_fails)
{
    open_with_little_room();
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, ROOM + MOST_SPILLED + 1), CUDA_ERROR_OUT_OF_MEMORY);
    check_spilled(0);
    struct marked all = marked_block(ROOM + MOST_SPILLED);
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, 2 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    check_marked(&all, gpu.second);
}

SCENARIO(spilled_memory_comes_back_when_there_is_room)
{
    open_with_little_room();
    struct marked first = marked_block(54 * MIB), second = marked_block(20 * MIB);
    struct marked range = mark_block(mapped_block(12 * MIB), 12 * MIB, gpu.second);
    struct marked small = mark_block(alloc_on(gpu.second, 2 * MIB), 2 * MIB, gpu.second);
    check_spilled(88 * MIB - ROOM);
    EQUAL(range.answers[CU_POINTER_ATTRIBUTE_MEMORY_TYPE].value, CU_MEMORYTYPE_DEVICE);
    use_in_every_way(range.address);
    mark_again(&range, gpu.second);
    free_marked(&first, gpu.second);
    await_return();
    check_marked(&second, gpu.second);
    check_marked(&small, gpu.second);
    check_mapped_answers(&range);
    check_bytes(&range, gpu.second);
}

SCENARIO(memory_that_cannot_be_spilled_has_other_memory_spilled_for_it)
{
    open_with_little_room();
    struct marked small = marked_block(20 * MIB), large = marked_block(36 * MIB);
    check_spilled(0);
    CUarray array = new_array(2048);
    check_spilled(small.size);
    check_marked(&small, gpu.second);
    check_marked(&large, gpu.second);
    OK(cuArrayDestroy(array));
    await_return();
    check_marked(&small, gpu.second);
}

SCENARIO(module_is_loaded_on_a_device_that_spilling_has_filled)
{
    open_with_little_room();
    struct marked block = marked_block(100 * MIB);
    OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 1024 + 128));
    gpu_prepare();
    PUT(gpu.first, AT_ONCE, gpu.word, 1);
    EQUAL(peek(gpu.word), 1);
    AT_LEAST(statistics().spilled_bytes, block.size - ROOM + DEVICE_PAGE);
    check_marked(&block, gpu.second);
}

SCENARIO(spilled_block_can_be_exported_once_there_is_room)
{
    open_with_little_room();
    struct marked block = marked_block(96 * MIB);
    crowd_out();
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, block.address));
    check_spilled(0);
    free_marked(&block, gpu.second);
}

SCENARIO(export_does_not_take_a_spilled_block_past_the_limit)
{
    open_with_little_room();
    struct marked block = marked_block(96 * MIB);
    EQUAL(cuIpcGetMemHandle(&(CUipcMemHandle){0}, block.address), CUDA_ERROR_INVALID_VALUE);
    check_spilled(block.size - ROOM);
    check_marked(&block, gpu.second);
}

SCENARIO(block_on_a_device_that_spilling_has_filled_can_be_exported)
{
    open_with_little_room();
    struct marked shared = marked_block(32 * MIB), other = marked_block(60 * MIB);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, shared.address));
    check_marked(&shared, gpu.second);
    check_marked(&other, gpu.second);
}

SCENARIO(memory_that_was_spilled_for_an_export_comes_back)
{
    open_with_little_room();
    struct marked shared = marked_block(32 * MIB), other = marked_block(ROOM - 32 * MIB);
    check_spilled(0);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, shared.address));
    check_spilled(other.size);
    crowd_out();
    await_return();
    check_marked(&other, gpu.second);
}

/* The last block would need more than may be spilled, if the holes stayed. */
SCENARIO(holes_of_a_partly_spilled_slab_are_taken_out)
{
    open_with_little_room();
    allocate_and_free(1, 10 * MIB);
    allocate_and_free(1, 70 * MIB);
    struct marked small = marked_block(10 * MIB);
    check_spilled(70 * MIB - ROOM);
    struct marked large = marked_block(ROOM + MOST_SPILLED - 20 * MIB);
    check_marked(&small, gpu.second);
    check_marked(&large, gpu.second);
}

SCENARIO(nothing_is_spilled_for_addresses_that_cannot_be_had)
{
    open_with_little_room();
    marked_block(40 * MIB);
    EQUAL(cuMemAddressReserve(&(CUdeviceptr){0}, 1ULL << 56, 0, 0, 0), CUDA_ERROR_OUT_OF_MEMORY);
}

static void make_room_soon(void)
{
    sleep_ms(30);
    crowd_out();
}

SCENARIO(call_for_which_nothing_can_be_spilled_still_waits_for_a_neighbour)
{
    open_with_little_room();
    pthread_t neighbour = start_thread(make_room_soon);
    ordered_block(100 * MIB);
    join_thread(neighbour);
}
