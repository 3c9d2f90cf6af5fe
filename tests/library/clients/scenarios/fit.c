/* What fits on the bare driver fits under cupool. */
#include <stdlib.h>

#include "support/holes.h"
#include "support/scenario.h"
#include "support/simulator.h"

#define ROOM (2 * GIB)

static size_t open_with_room(void)
{
    gpu_open();
    leave_free(ROOM);
    return free_bytes();
}

SCENARIO(equal_blocks_fill_the_device)
{
    static const size_t sizes[] = {6 * MIB, 10 * MIB, 11 * MIB, 18 * MIB};
    static CUdeviceptr blocks[ROOM / (4 * MIB)];
    size_t room = open_with_room();
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t count = 0;
        check_case("blocks of %zu bytes", sizes[i]);
        while (cuMemAlloc(&blocks[count], sizes[i]) == CUDA_SUCCESS)
            CHECK(++count < LENGTH(blocks));
        AT_LEAST(count, (room - ALLOWANCE) / in_pages(sizes[i]));
        while (count)
            OK(cuMemFree(blocks[--count]));
    }
}

SCENARIO(program_that_never_frees_takes_what_it_takes_bare)
{
    gpu_open();
    size_t expected = really_free_bytes();
    for (size_t size = MIB + 1; size < 300 * MIB; size += size / 8) {
        device_block(size);
        expected -= in_pages(size);
        AT_LEAST(really_free_bytes(), expected - ALLOWANCE);
    }
}

/* Later the sizes come and go, and there are empty slabs of other kinds to put them in. */
SCENARIO(small_blocks_fill_the_rest_of_a_larger_ones_page)
{
    enum { PAIRS = 100 };
    CUdeviceptr blocks[2 * PAIRS];
    gpu_open();
    leave_free(PAIRS * DEVICE_PAGE + ALLOWANCE);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 2 * PAIRS; i++) {
            blocks[i] = device_block(i % 2 ? 1000 * KIB : MIB + 4 * KIB);
            /* The real driver may start the larger one inside a page too. */
            CHECK(i % 2 || blocks[i] % DEVICE_PAGE == 0 || !on_simulator);
        }
        for (int i = 0; i < 2 * PAIRS; i++)
            OK(cuMemFree(blocks[i]));
        if (round)
            allocate_and_free(PAIRS, MIB);
        else
            allocate_and_free(1, PAIRS * DEVICE_PAGE);
    }
}

SCENARIO(block_under_a_page_takes_a_hole_that_cannot_be_taken_out)
{
    holes_open();
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, kept[KEPT_LEFT].address));
    for (size_t taken = 0; taken < HOLES_GAIN; taken += DEVICE_PAGE)
        poke(device_block(MIB + MIB / 2), 1);
    holes_check();
}

static _Atomic bool is_preempted;

static void be_preempted(void)
{
    is_preempted = true;
    sleep_ms(100);
}

static void grow_slowly(void)
{
    cusim_interrupt_after("cuMemAlloc_v2", be_preempted);
    device_block(80 * MIB);
}

/* Under cupool that thread has traded the empty slabs for one, and has yet to enter it. */
static pthread_t preempt_a_growing_thread(void)
{
    gpu_open();
    leave_free(300 * MIB);
    allocate_and_free(4, 64 * MIB);
    pthread_t grower = start_thread(grow_slowly);
    while (!is_preempted)
        sleep_ms(1);
    return grower;
}

SCENARIO(allocation_gets_the_rest_of_a_slab_that_another_thread_is_getting)
{
    pthread_t grower = preempt_a_growing_thread();
    device_block(150 * MIB);
    join_thread(grower);
}

SCENARIO(rest_of_a_slab_that_another_thread_is_getting_shows_as_free)
{
    pthread_t grower = preempt_a_growing_thread();
    AT_LEAST(free_bytes(), 220 * MIB - ALLOWANCE);
    join_thread(grower);
}

SCENARIO(weights_do_not_hold_on_to_freed_scratch_memory)
{
    const size_t size = 60 * MIB;
    size_t room = open_with_room();
    CUdeviceptr trial = device_block(size);
    OK(cuMemFree(device_block(900 * MIB)));
    OK(cuMemFree(trial));
    struct marked weights[] = {marked_block(size), marked_block(size)};
    AT_LEAST(free_bytes(), room - 2 * size - ALLOWANCE);
    device_block(room - 2 * size - ALLOWANCE);
    for (size_t i = 0; i < LENGTH(weights); i++)
        free_marked(&weights[i], gpu.first);
}

SCENARIO(unloaded_tensors_make_room_between_those_that_stay)
{
    enum { TENSORS = 150 };
    static struct marked staying[TENSORS];
    CUdeviceptr tensors[TENSORS];
    size_t room = open_with_room();
    marked_whole_up_to = MIB;
    /* The second load finds sizes that come and go, and large slabs to put them in. */
    for (int load = 0; load < 2; load++) {
        allocate_and_free(load ? 5 : 0, 250 * MIB);
        for (size_t i = 0; i < TENSORS; i++) {
            tensors[i] = device_block(5 * MIB);
            staying[i] = marked_block(DEVICE_PAGE);
        }
        for (size_t i = 0; i < TENSORS; i++)
            OK(cuMemFree(tensors[i]));
        size_t rest = room - TENSORS * DEVICE_PAGE - ALLOWANCE;
        AT_LEAST(free_bytes(), rest);
        OK(cuMemFree(device_block(rest)));
        for (size_t i = 0; i < TENSORS; i++)
            free_marked(&staying[i], gpu.first);
    }
}

/* A block with a word of its own at each end, in a program that knows what the driver has left. */
struct tagged {
    CUdeviceptr address;
    size_t size;
};

static size_t left;

static void take_if_it_fits(struct tagged *block, size_t size)
{
    size -= size % sizeof(uint32_t);
    if (in_pages(size) + ALLOWANCE > left)
        return;
    left -= in_pages(size);
    *block = (struct tagged){device_block(size), size};
    PUT(gpu.first, AT_ONCE, block->address, size);
    PUT(gpu.first, AT_ONCE, block->address + size - sizeof(uint32_t), size);
}

static void give_up(struct tagged *block)
{
    if (!block->size)
        return;
    EQUAL(read_on(gpu.first, block->address), block->size);
    EQUAL(read_on(gpu.first, block->address + block->size - sizeof(uint32_t)), block->size);
    OK(cuMemFree(block->address));
    left += in_pages(block->size);
    block->size = 0;
}

static size_t random_below(size_t limit)
{
    static unsigned state = 1;
    return (size_t)rand_r(&state) % limit;
}

static size_t random_size(size_t doublings)
{
    size_t least = MIB << random_below(doublings);
    return least + sizeof(uint32_t) + random_below(least);
}

SCENARIO(server_with_sessions_of_random_length_never_runs_out)
{
    static struct tagged temporaries[8], sessions[150];
    left = open_with_room();
    for (int request = 0; request < 1500; request++) {
        struct tagged *temporary = &temporaries[random_below(LENGTH(temporaries))];
        struct tagged *session = &sessions[random_below(LENGTH(sessions))];
        check_case("request %d", request);
        give_up(temporary);
        take_if_it_fits(temporary, random_size(9));
        give_up(session);
        take_if_it_fits(session, random_size(5));
    }
}

SCENARIO(vectors_grow_until_the_device_is_full)
{
    static struct tagged vectors[32];
    left = open_with_room();
    for (int step = 0; step < 1000; step++) {
        struct tagged *vector = &vectors[random_below(LENGTH(vectors))], larger = {0};
        take_if_it_fits(&larger, vector->size ? vector->size / 2 * 3 : random_size(2));
        if (larger.size) {
            give_up(vector);
            *vector = larger;
        }
    }
    CHECK(left < ROOM / 10);
}

SCENARIO(holes_count_as_free)
{
    holes_open();
    size_t bare = HOLES_ROOM - KEPT_BLOCKS * in_pages(kept[0].size), before = free_bytes();
    AT_LEAST(before, bare - DEVICE_PAGE);
    CHECK(before < bare + (on_simulator ? 0 : ALLOWANCE) + DEVICE_PAGE);
    holes_claim();
    AT_LEAST(free_bytes(), before - HOLES_GAIN - 2 * DEVICE_PAGE);
    CHECK(free_bytes() <= before - HOLES_GAIN + 2 * DEVICE_PAGE);
}

/* It takes no ballast, and so needs a simulated device of the right size. */
SCENARIO(holes_are_no_obstacle_on_a_small_device)
{
    gpu_open();
    CHECK(free_bytes() <= HOLES_ROOM + ALLOWANCE);
    for (int round = 0; round < 2; round++) {
        holes_make();
        OK(cuMemFree(holes_claim()));
        holes_free();
    }
}
