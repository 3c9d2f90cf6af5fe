#include "unit.h"

#include "base/clock.h"
#include "copy/crew.h"
#include "copy/relay.h"

#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#define PIECE ((size_t)RELAY_PIECE)

static char ring[RELAY_RING];

/* Each piece is filled with its number, from one. */
static char *numbered_pieces(size_t count)
{
    char *host =
        mmap(NULL, count * PIECE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(host != MAP_FAILED);
    for (size_t i = 0; i < count; i++)
        memset(host + i * PIECE, (int)i + 1, PIECE);
    return host;
}

TEST(only_allowed_pieces_move_and_the_last_may_be_short)
{
    char *host = numbered_pieces(3);
    struct relay relay = {host, memset(ring, 9, sizeof ring), 2 * PIECE + 5, .allowed = 1};
    assert_true(relay_move_one(&relay));
    assert_false(relay_move_one(&relay));
    assert_int_equal(relay_count_moved(&relay, 0), 1);
    assert_int_equal(host[PIECE], 2);

    relay.allowed = RELAY_SLOTS;
    relay_help(&relay);
    assert_int_equal(relay_count_moved(&relay, 1), 3);
    assert_int_equal(relay_bytes(&relay, 3), relay.size);
    assert_int_equal(host[relay.size - 1], 9);
    assert_int_equal(host[relay.size], 3);
}

TEST(guarded_relay_stops_at_memory_that_it_may_not_touch)
{
    for (int is_upload = 0; is_upload < 2; is_upload++) {
        char *host = numbered_pieces(4);
        assert_int_equal(mprotect(host + 2 * PIECE, PIECE, is_upload ? PROT_NONE : PROT_READ), 0);
        struct relay relay = {host, ring, 4 * PIECE, is_upload, true, .allowed = RELAY_SLOTS};
        relay_help(&relay);
        assert_true(relay.is_stopped);
        assert_int_equal(relay_count_moved(&relay, 0), 2);
        assert_memory_equal(ring, host, 2 * PIECE);
    }
}

TEST(crew_alone_fills_each_slot_only_once_it_is_free)
{
    enum { PIECES = RELAY_SLOTS + 9 };
    struct relay relay = {numbered_pieces(PIECES), ring, PIECES * PIECE, true,
                          .allowed = RELAY_SLOTS};
    assert_true(crew_begin(relay_help, &relay, 3, 0));
    assert_false(crew_begin(relay_help, NULL, 3, 0));
    for (uint64_t piece = 0; piece < PIECES; piece++) {
        while (relay_count_moved(&relay, piece) == piece)
            clock_sleep(100 * MICROSECOND);
        assert_int_equal(relay_slot(&relay, piece)[0], piece + 1);
        assert_int_equal(relay_slot(&relay, piece)[PIECE - 1], piece + 1);
        relay.allowed++;
    }
    crew_end();
}

static void tell_cpus(void *count)
{
    cpu_set_t cpus;
    *(atomic_int *)count = sched_getaffinity(0, sizeof cpus, &cpus) ? -1 : CPU_COUNT(&cpus);
}

/* A helper that was ending as the job began does not come, so the job is offered again. */
static int cpus_of_a_helper(void)
{
    atomic_int count = 0;
    while (!count) {
        assert_true(crew_begin(tell_cpus, &count, 2, 60 * SECOND));
        clock_sleep(MILLISECOND);
        crew_end();
    }
    return count;
}

TEST(helpers_keep_to_the_callers_cpus)
{
    cpu_set_t cpus;
    assert_int_equal(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    assert_int_equal(cpus_of_a_helper(), CPU_COUNT(&cpus));
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    assert_int_equal(sched_setaffinity(0, sizeof cpus, &cpus), 0);
    assert_int_equal(cpus_of_a_helper(), 1);
    assert_int_equal(crew_cpus_allowed(), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_allowed_pieces_move_and_the_last_may_be_short),
        cmocka_unit_test(guarded_relay_stops_at_memory_that_it_may_not_touch),
        cmocka_unit_test(crew_alone_fills_each_slot_only_once_it_is_free),
        cmocka_unit_test(helpers_keep_to_the_callers_cpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
