/* Which calls wake a sleeping process, and what happens when its room has been taken. */
#include "harness/sleeper.h"
#include "support/holes.h"

static void open_and_fall_asleep(void)
{
    api_open();
    belongings_make();
    fall_asleep();
}

SCENARIO(calls_that_only_ask_do_not_wake_and_get_the_same_answers)
{
    cupool_block before;
    api_open();
    belongings_make();
    CUevent event = new_event();
    before = query(belongings[ODD].address);
    size_t available = free_bytes();
    fall_asleep();

    for (int i = 0; i < BELONGINGS; i++)
        (i == MAPPED ? check_mapped_answers : check_answers)(&belongings[i]);
    EQUAL(query(belongings[ODD].address).flags, before.flags);
    EQUAL(query(belongings[ODD].address).kind, CUPOOL_KIND_DEVICE);
    size_t while_asleep = free_bytes();
    if (on_simulator) /* a GPU may have other users */
        EQUAL(while_asleep, available);
    OK(cuEventRecord(event, new_stream(0)));
    OK(cuEventSynchronize(event));
    OK(cuStreamQuery(gpu.first));
    OK(cuCtxSynchronize());
    OK(cuMemFreeHost(pinned_block(MIB, 0)));
    trim(CUPOOL_TRIM_HOLES);
    CHECK(is_asleep());
    belongings_check();
}

SCENARIO(memory_ends_without_waking)
{
    open_and_fall_asleep();
    belongings_free();
    trim(0);
    CHECK(is_asleep());
    EQUAL(statistics().sleeping_bytes, DEVICE_PAGE);
    EQUAL(statistics().reserved_bytes, DEVICE_PAGE);
    belongings_make();
    belongings_check();
}

SCENARIO(addresses_of_sleeping_memory_cannot_be_freed)
{
    open_and_fall_asleep();
    EQUAL(cuMemAddressFree(belongings[MAPPED].address, belongings[MAPPED].size),
          CUDA_ERROR_INVALID_VALUE);
    belongings_check();
}

SCENARIO(call_fails_if_the_room_stays_taken_and_a_later_one_succeeds)
{
    open_and_fall_asleep();
    crowd_in(BELONGINGS_ROOM / 2);
    size_t room = really_free_bytes();
    double began = now_ms();
    EQUAL(cuMemsetD32(gpu.word, 1, 1), CUDA_ERROR_OUT_OF_MEMORY);
    AT_LEAST(now_ms() - began, 100);
    EQUAL(cupool.wake(), CUPOOL_ERROR_OUT_OF_MEMORY);
    EQUAL(cupool.alloc(&(void *){0}, 100, gpu.first), CUPOOL_ERROR_OUT_OF_MEMORY);
    CHECK(is_asleep());
    EQUAL(really_free_bytes(), room);
    crowd_out();
    belongings_check();
}

SCENARIO(wake_needs_no_room_for_what_was_freed_meanwhile)
{
    open_and_fall_asleep();
    crowd_in(BELONGINGS_ROOM / 2);
    OK(cuMemFree(belongings[WHOLE_REGIONS].address));
    belongings[WHOLE_REGIONS].address = 0;
    belongings_check();
}

static void free_the_largest_soon(void)
{
    sleep_ms(100);
    OK(cuMemFree(belongings[WHOLE_REGIONS].address));
}

SCENARIO(wake_needs_no_room_for_what_is_freed_while_it_waits)
{
    open_and_fall_asleep();
    crowd_in(BELONGINGS_ROOM / 2);
    pthread_t other = start_thread(free_the_largest_soon);
    check_bytes(&belongings[ODD], gpu.first);
    join_thread(other);
}

static void leave_after_a_second(void)
{
    sleep_ms(1000);
    crowd_out();
}

SCENARIO(allocation_waits_until_a_neighbour_could_have_slept)
{
    api_open();
    crowd_in(8 * MIB);
    pthread_t other = start_thread(leave_after_a_second);
    device_block(64 * MIB);
    EQUAL(statistics().sleeps, 0);
    join_thread(other);
}

SCENARIO(guarded_free_needs_no_room_and_questions_do_not_wake)
{
    api_open();
    CUdeviceptr first = device_block(9 * MIB), second = device_block(9 * MIB);
    fall_asleep();
    query(first);
    CHECK(is_asleep());
    crowd_in(0);
    OK(cuMemFree(first));
    CHECK(is_asleep());
    crowd_out();
    free_on(gpu.first, second);
    CHECK(!is_asleep());
}

static void look_and_make_room(void)
{
    sleep_ms(200);
    check_answers(&belongings[ODD]);
    CHECK(is_asleep());
    crowd_out();
}

SCENARIO(call_waits_for_room_and_questions_are_answered_meanwhile)
{
    open_and_fall_asleep();
    crowd_in(BELONGINGS_ROOM / 2);
    pthread_t other = start_thread(look_and_make_room);
    check_bytes(&belongings[ODD], gpu.first);
    join_thread(other);
    belongings_check();
}

enum { REQUESTS = 2, WEIGHTS = 8 };

/* Each needs two thirds of the room, and a part of that only for a request. */
static void serve(struct peer other, bool is_first)
{
    struct marked weights[WEIGHTS];
    marked_whole_up_to = MIB;
    if (!is_first)
        peer_await(other);
    for (int i = 0; i < WEIGHTS; i++)
        weights[i] = marked_block(12 * MIB);
    for (int request = 0; request < REQUESTS; request++) {
        struct marked scratch = marked_block(48 * MIB);
        for (int i = 0; i < WEIGHTS; i++)
            check_marked(&weights[i], gpu.second);
        free_marked(&scratch, gpu.second);
        peer_signal(other);
        if (is_first || request + 1 < REQUESTS)
            peer_await(other);
    }

    /* Then both want all of it at the same moment. */
    struct marked more = {0};
    if (!is_first)
        more = marked_block(48 * MIB);
    fall_asleep();
    for (int request = 0; request < REQUESTS; request++) {
        peer_meet(other);
        if (!more.address)
            more = marked_block(48 * MIB);
        check_marked(&more, gpu.second);
        fall_asleep();
    }
}

PEER(second_server)
{
    api_open();
    peer_signal(STARTER);
    serve(STARTER, false);
}

SCENARIO(two_sleepers_take_turns)
{
    struct peer other = peer_start("second_server", SAME_PRELOAD);
    api_open();
    peer_await(other);
    OK(cupool.wake());
    crowd_in(212 * MIB);
    serve(other, true);
    peer_finish(other);
}

enum loading { PLAINLY, OF_MAPPED_MEMORY, WITH_THREADS };
enum { EARLY_WEIGHTS = 5 };

static struct marked loaded[WEIGHTS];

static void load_one(void)
{
    static _Atomic int count;
    const size_t size = 20 * MIB;
    CUdeviceptr address =
        scenario_argument == OF_MAPPED_MEMORY ? mapped_block(size) : device_block(size);
    loaded[count++] = mark_block(address, size, gpu.second);
}

/* Both have nearly half of the room before either asks for the rest of its two thirds. */
static void load_beside(struct peer other)
{
    pthread_t threads[WEIGHTS];
    marked_whole_up_to = MIB;
    peer_meet(other);
    for (int i = 0; i < EARLY_WEIGHTS; i++)
        load_one();
    peer_meet(other);
    for (int i = EARLY_WEIGHTS; i < WEIGHTS; i++) {
        threads[i] = start_thread(load_one);
        if (scenario_argument != WITH_THREADS)
            join_thread(threads[i]);
    }
    for (int i = EARLY_WEIGHTS; i < WEIGHTS && scenario_argument == WITH_THREADS; i++)
        join_thread(threads[i]);
    for (int i = 0; i < WEIGHTS; i++)
        check_bytes(&loaded[i], gpu.second);
    peer_meet(other);
}

PEER(second_loader)
{
    api_open();
    peer_signal(STARTER);
    peer_receive(STARTER, &scenario_argument, sizeof scenario_argument);
    load_beside(STARTER);
}

SCENARIO(two_sleepers_that_load_at_once_do_not_keep_half_each)
{
    struct peer other = peer_start("second_loader", SAME_PRELOAD);
    api_open();
    peer_await(other);
    crowd_in(212 * MIB);
    peer_send(other, &scenario_argument, sizeof scenario_argument);
    load_beside(other);
    peer_finish(other);
}

static void open_and_fail_beside_a_crowd(void (*meanwhile)(void))
{
    api_open();
    crowd_in(BELONGINGS_ROOM + 8 * MIB);
    belongings_make();
    pthread_t other = start_thread(meanwhile);
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, 64 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    join_thread(other);
}

static void await_sleep(void)
{
    for (double end = now_ms() + 15000; !is_asleep(); sleep_ms(1))
        CHECK(now_ms() < end);
}

SCENARIO(process_that_gives_way_in_vain_wakes_and_fails_the_call)
{
    open_and_fail_beside_a_crowd(await_sleep);
    CHECK(!is_asleep());
    belongings_check();
}

static void do_nothing(void)
{
}

SCENARIO(process_does_not_give_way_before_its_time)
{
    open_and_fail_beside_a_crowd(do_nothing);
    belongings_check();
}

static void take_the_room_during_the_sleep(void)
{
    await_sleep();
    crowd_out();
    crowd_in(BELONGINGS_ROOM / 2);
}

SCENARIO(process_that_gives_way_for_good_stays_asleep_and_whole)
{
    open_and_fail_beside_a_crowd(take_the_room_during_the_sleep);
    CHECK(is_asleep());
    crowd_out();
    belongings_check();
}
