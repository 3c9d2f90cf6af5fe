#include "unit.h"

#include "observe/host.h"

/* Each folder under hosts/ holds the /proc and /sys files of one machine. */

TEST(free_memory_is_the_kernels_estimate_without_a_cgroup_limit)
{
    assert_int_equal(host_free_memory(HOSTS "/unlimited"), 4 * GIB);
}

TEST(tightest_enclosing_cgroup_counts_less_its_page_cache)
{
    assert_int_equal(host_free_memory(HOSTS "/cgroup2"), 768 * MIB);
}

TEST(first_version_of_cgroups_counts_too)
{
    assert_int_equal(host_free_memory(HOSTS "/cgroup1"), 256 * MIB);
}

TEST(unreadable_host_sets_no_bound)
{
    assert_int_equal(host_free_memory(HOSTS "/absent"), UINT64_MAX);
}

TEST(cpu_quota_is_the_whole_cpus_of_the_tightest_cgroup)
{
    assert_int_equal(host_cpu_quota(HOSTS "/cgroup2"), 2);
    assert_int_equal(host_cpu_quota(HOSTS "/cgroup1"), 3);
    assert_int_equal(host_cpu_quota(HOSTS "/unlimited"), UINT64_MAX);
}

TEST(running_threads_are_those_of_this_moment)
{
    assert_int_equal(host_running_threads(HOSTS "/unlimited"), 13);
    assert_int_equal(host_running_threads(HOSTS "/absent"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(free_memory_is_the_kernels_estimate_without_a_cgroup_limit),
        cmocka_unit_test(tightest_enclosing_cgroup_counts_less_its_page_cache),
        cmocka_unit_test(first_version_of_cgroups_counts_too),
        cmocka_unit_test(unreadable_host_sets_no_bound),
        cmocka_unit_test(cpu_quota_is_the_whole_cpus_of_the_tightest_cgroup),
        cmocka_unit_test(running_threads_are_those_of_this_moment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
