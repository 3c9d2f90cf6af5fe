#include "unit.h"

#include "base/clock.h"
#include "copy/pace.h"

#define START (100 * SECOND)

TEST(one_large_copy_repays_the_set_up)
{
    assert_false(pace_repays_set_up(&(struct pace){0}, 63 * MIB, START, SECOND));
    assert_true(pace_repays_set_up(&(struct pace){0}, 64 * MIB, START, SECOND));
}

TEST(copies_count_together_unless_a_gap_parts_them)
{
    struct pace pace = {0};
    for (uint64_t i = 0; i < 20; i++)
        assert_int_equal(pace_repays_set_up(&pace, 4 * MIB, START + i * SECOND, SECOND), i >= 15);
    assert_false(pace_repays_set_up(&pace, 4 * MIB, START + 21 * SECOND, SECOND));
}

TEST(only_poor_copies_in_a_row_bring_a_rest)
{
    struct pace pace = {0};
    const bool were_poor[] = {true, true, false, true, true, true};
    for (size_t i = 0; i < LENGTH(were_poor); i++) {
        assert_false(pace_is_resting(&pace, START));
        pace_on_staged(&pace, were_poor[i], START - MILLISECOND, START);
    }
    assert_true(pace_is_resting(&pace, START + 31 * MILLISECOND));
    assert_false(pace_is_resting(&pace, START + 32 * MILLISECOND));
}

TEST(rest_after_a_very_slow_copy_is_bounded)
{
    struct pace pace = {0};
    for (int i = 0; i < 3; i++)
        pace_on_staged(&pace, true, 0, START);
    assert_true(pace_is_resting(&pace, START + 9 * SECOND));
    assert_false(pace_is_resting(&pace, START + 10 * SECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_large_copy_repays_the_set_up),
        cmocka_unit_test(copies_count_together_unless_a_gap_parts_them),
        cmocka_unit_test(only_poor_copies_in_a_row_bring_a_rest),
        cmocka_unit_test(rest_after_a_very_slow_copy_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
