#include "unit.h"

#include "waits/decision.h"

/* The facts that make a free wait. Of several, the earliest gives the reason. */
enum cause {
    CAPTURING,
    WAIT_IS_THE_MODE,
    OLD_DRIVER,
    DEFER_IS_THE_MODE,
    FILLS,
    FENCES_FORBIDDEN,
    ONLOOKERS,
    MAY_HAVE_FAULTED,
    EXITING,
    MANAGED_MEMORY, /* the first that concerns what the host can see */
    HOST_MEMORY,
    LAST_BLOCK,
    VISIBLE_WORK,
    COSTLY_FENCE,
    CAUSES
};

static const enum wait_reason reasons[CAUSES] = {
    [CAPTURING] = WAIT_CAPTURE,
    [WAIT_IS_THE_MODE] = WAIT_MODE,
    [OLD_DRIVER] = WAIT_OLD_DRIVER,
    [DEFER_IS_THE_MODE] = WAIT_TRIM,
    [FILLS] = WAIT_FILL,
    [FENCES_FORBIDDEN] = WAIT_UNWATCHED,
    [ONLOOKERS] = WAIT_SHARED,
    [MAY_HAVE_FAULTED] = WAIT_FAULT,
    [EXITING] = WAIT_EXITING,
    [MANAGED_MEMORY] = WAIT_MANAGED,
    [HOST_MEMORY] = WAIT_HOST_MEMORY,
    [LAST_BLOCK] = WAIT_LAST_BLOCK,
    [VISIBLE_WORK] = WAIT_CALLBACK,
    [COSTLY_FENCE] = WAIT_THREADS,
};

/* `causes` has a bit for each. */
static struct free_facts facts_with(unsigned causes)
{
#define HAS(cause) (causes >> (cause)&1)
    struct free_facts facts = {
        .mode = HAS(DEFER_IS_THE_MODE) ? FREE_DEFER : FREE_AUTO,
        .fills = HAS(FILLS),
        .is_driver_too_old = HAS(OLD_DRIVER),
        .is_capturing = HAS(CAPTURING),
        .forbidden_by = HAS(FENCES_FORBIDDEN) ? WAIT_UNWATCHED : WAIT_NONE,
        .has_onlookers = HAS(ONLOOKERS),
        .may_have_faulted = HAS(MAY_HAVE_FAULTED),
        .is_exiting = HAS(EXITING),
        .has_managed_memory = HAS(MANAGED_MEMORY),
        .is_host_memory_at_stake = HAS(HOST_MEMORY),
        .is_last_block = HAS(LAST_BLOCK),
        .visible_work = HAS(VISIBLE_WORK) ? WAIT_CALLBACK : WAIT_NONE,
        .fence_cost = HAS(COSTLY_FENCE) ? WAIT_THREADS : WAIT_NONE,
    };
    if (HAS(WAIT_IS_THE_MODE))
        facts.mode = FREE_WAIT;
    return facts;
}

static struct free_facts after_a_fence(struct free_facts facts)
{
    facts.is_quiet_since_fence = true;
    return facts;
}

static struct free_facts after_a_wait(struct free_facts facts)
{
    facts.is_quiet_since_wait = true;
    return after_a_fence(facts);
}

static void assert_decision(struct free_facts facts, bool is_quiet, enum wait_reason reason)
{
    struct decision decision = decide_free(&facts);
    assert_int_equal(decision.reason, reason);
    assert_int_equal(decision.is_quiet, is_quiet);
}

#define assert_waits(facts, reason) assert_decision(facts, false, reason)
#define assert_fences(facts) assert_decision(facts, false, WAIT_NONE)
#define assert_quiet(facts) assert_decision(facts, true, WAIT_NONE)

TEST(free_with_no_cause_to_wait_fences)
{
    assert_fences(facts_with(0));
}

TEST(each_cause_alone_makes_a_free_wait_for_its_own_reason)
{
    for (unsigned cause = 0; cause < CAUSES; cause++)
        assert_waits(facts_with(1U << cause), reasons[cause]);
}

TEST(earliest_of_any_set_of_causes_gives_the_reason)
{
    for (unsigned causes = 1; causes < 1U << CAUSES; causes++)
        assert_waits(facts_with(causes), reasons[__builtin_ctz(causes)]);
}

TEST(reason_that_another_module_gives_is_passed_on)
{
    struct free_facts facts = facts_with(0);
    facts.fence_cost = WAIT_STREAMS;
    assert_waits(facts, WAIT_STREAMS);
    facts.visible_work = WAIT_GRAPH;
    assert_waits(facts, WAIT_GRAPH);
    facts.forbidden_by = WAIT_SHARED;
    assert_waits(facts, WAIT_SHARED);
}

TEST(free_with_no_work_since_a_fence_is_quiet_whatever_a_fence_would_cost)
{
    assert_quiet(after_a_fence(facts_with(0)));
    assert_quiet(after_a_fence(facts_with(1U << COSTLY_FENCE)));
}

TEST(what_the_host_can_see_is_settled_by_an_earlier_wait_but_not_by_a_fence)
{
    for (unsigned cause = MANAGED_MEMORY; cause <= VISIBLE_WORK; cause++) {
        assert_waits(after_a_fence(facts_with(1U << cause)), reasons[cause]);
        assert_quiet(after_a_wait(facts_with(1U << cause)));
    }
}

TEST(standing_cause_makes_a_free_wait_even_right_after_a_wait)
{
    for (unsigned cause = 0; cause < MANAGED_MEMORY; cause++)
        assert_waits(after_a_wait(facts_with(1U << cause)), reasons[cause]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(free_with_no_cause_to_wait_fences),
        cmocka_unit_test(each_cause_alone_makes_a_free_wait_for_its_own_reason),
        cmocka_unit_test(earliest_of_any_set_of_causes_gives_the_reason),
        cmocka_unit_test(reason_that_another_module_gives_is_passed_on),
        cmocka_unit_test(free_with_no_work_since_a_fence_is_quiet_whatever_a_fence_would_cost),
        cmocka_unit_test(what_the_host_can_see_is_settled_by_an_earlier_wait_but_not_by_a_fence),
        cmocka_unit_test(standing_cause_makes_a_free_wait_even_right_after_a_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
