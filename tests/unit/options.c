#include "unit.h"

#include "observe/log.h"
#include "observe/options.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct options options;
static char messages[4096];
static enum log_level threshold = LOG_WARN;

/* These two take the place of observe/log.c. */
void log_set_level(enum log_level level)
{
    threshold = level;
}

void log_line(enum log_level level, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t used = strlen(messages);
    if (level <= threshold)
        snprintf(messages + used, sizeof messages - used, "%s\n", line);
}

#define READ(...) (*messages = '\0', options_read(&options, (char *[]){__VA_ARGS__, NULL}))

TEST(empty_and_unrelated_variables_leave_the_defaults)
{
    READ("CUPOOL_FREE=", "CUPOOL_LIB=/x", "CUPY_CACHE_DIR=/x", "PATH=/bin");
    assert_string_equal(messages, "");
    assert_true(options.pool && options.split && !options.disable && !*options.stats);
    assert_int_equal(options.free_mode, FREE_AUTO);
    assert_int_equal(options.fill, FILL_OFF);
    assert_int_equal(options.decay, 2000000000);
    assert_int_equal(amount_of(options.max_cached, 80 * GIB), 40 * GIB);
    assert_int_equal(amount_of(options.max_cached_pinned, 0), GIB);
    assert_int_equal(amount_of(options.limit, 80 * GIB), VALUE_UNLIMITED);
}

TEST(copy_threads_are_auto_or_a_small_number)
{
    READ("CUPOOL_COPY_THREADS=off");
    assert_int_equal(options.copy_threads, 0);
    READ("CUPOOL_COPY_THREADS= 64");
    assert_int_equal(options.copy_threads, 64);
    READ("CUPOOL_COPY_THREADS=Auto");
    assert_int_equal(options.copy_threads, VALUE_UNLIMITED);
    assert_string_equal(messages, "");
    READ("CUPOOL_COPY_THREADS=65");
    assert_int_equal(options.copy_threads, VALUE_UNLIMITED);
    assert_non_null(strstr(messages, "up to 64"));
}

TEST(sizes_read_as_people_type_them)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"512M", 512 * MIB},
                 {"1.5 GiB", 1536 * MIB},
                 {"2gb", 2 * GIB},
                 {"25%", 2 * GIB},
                 {" 12.5 % ", GIB},
                 {"4096", 4096},
                 {"0", 0},
                 {"0%", 0},
                 {".5k\r", 512},
                 {"1Ti", 1024 * GIB},
                 {"100 bytes", 100},
                 {"None", VALUE_UNLIMITED}};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        struct amount amount;
        assert_true(value_parse_amount(sizes[i].text, &amount));
        assert_int_equal(amount_of(amount, 8 * GIB), sizes[i].bytes);
    }
}

TEST(doubtful_sizes_are_refused)
{
    static const char *const texts[] = {"",    "G",   "-1",   "8 gigs", "1,5G",        "1.2.3",
                                        "0.5", "1e9", "101%", "4G 4G",  "99999999999T"};
    for (size_t i = 0; i < LENGTH(texts); i++)
        assert_false(value_parse_amount(texts[i], &(struct amount){0}));
}

TEST(times_default_to_seconds)
{
    static const struct {
        const char *text;
        uint64_t nanoseconds;
    } times[] = {
        {"2", 2000000000}, {"0.25s", 250000000},    {"500 MS", 500000000}, {"1.5 min", 90000000000},
        {"0", 0},          {"OFF", VALUE_UNLIMITED}};
    uint64_t time;
    for (size_t i = 0; i < LENGTH(times); i++) {
        assert_true(value_parse_time(times[i].text, &time));
        assert_int_equal(time, times[i].nanoseconds);
    }
    assert_false(value_parse_time("2 weeks", &time));
}

TEST(words_read_in_any_case)
{
    READ("CUPOOL_FREE=Defer", "CUPOOL_POOL=OFF", "CUPOOL_SPLIT= no ", "CUPOOL_FILL=POISON");
    assert_string_equal(messages, "");
    assert_int_equal(options.free_mode, FREE_DEFER);
    assert_int_equal(options.fill, FILL_POISON);
    assert_false(options.pool || options.split);
    assert_true(options_say((char *[]){"CUPOOL_DISABLE=True", NULL}, "CUPOOL_DISABLE"));
    assert_false(options_say((char *[]){"CUPOOL_DISABLE=0", NULL}, "CUPOOL_DISABLE"));
}

TEST(bad_value_names_the_fix_and_leaves_the_default)
{
    READ("CUPOOL_FREE=waits", "CUPOOL_LIMIT=0");
    assert_string_equal(
        messages,
        "CUPOOL_FREE=\"waits\" is not a known value (try auto, wait, defer or no-pageable); "
        "using auto\n"
        "CUPOOL_LIMIT=\"0\" is not a size above zero or a share up to 100% (try 8G or 50%); using "
        "none\n");
    assert_int_equal(options.free_mode, FREE_AUTO);
    assert_int_equal(options.limit.bytes, VALUE_UNLIMITED);
    READ("CUPOOL_MAX_CACHED=off");
    assert_non_null(strstr(messages, "could mean no cache or no cap"));
    READ("CUPOOL_FREE=waits", "CUPOOL_LOG=off");
    assert_string_equal(messages, "");
}

TEST(near_miss_names_the_option_that_was_meant)
{
    static char *const typed[] = {"CUPOOL_LIMT=1G",  "cupool_limit=1G", "CU_POOL_LIMIT=1G",
                                  "CUPOOL_LIMTI=1G", "POOL_LIMIT=1G",   "__CUPOOL_LIMIT=1G"};
    for (size_t i = 0; i < LENGTH(typed); i++) {
        READ(typed[i]);
        assert_non_null(strstr(messages, "did you mean CUPOOL_LIMIT?"));
        assert_int_equal(options.limit.bytes, VALUE_UNLIMITED);
    }
}

TEST(file_name_is_expanded_and_anchored)
{
    char expected[64];
    snprintf(expected, sizeof expected, "/proc/%d-7-100%%.json", getpid());
    assert_int_equal(chdir("/proc"), 0);
    READ("CUPOOL_STATS=%p-%r-100%%.json", "SLURM_PROCID=1", "RANK=../x", "PMI_RANK=7");
    assert_string_equal(options.stats, expected);
}

TEST(unusable_file_name_is_refused)
{
    static char too_long[PATH_MAX + 20] = "CUPOOL_STATS=";
    memset(too_long + strlen(too_long), 'x', PATH_MAX);
    char *const entries[] = {"CUPOOL_STATS=a%x", "CUPOOL_STATS=a%", too_long};
    for (size_t i = 0; i < LENGTH(entries); i++) {
        READ(entries[i]);
        assert_non_null(strstr(messages, "using no file"));
        assert_string_equal(options.stats, "");
    }
}

TEST(guard_is_a_switch_or_a_size_with_a_least)
{
    static const struct {
        char *entry;
        uint64_t bytes;
    } guards[] = {{"CUPOOL_GUARD=On", 512},  {"CUPOOL_GUARD=1", 512}, {"CUPOOL_GUARD=16", 512},
                  {"CUPOOL_GUARD=4K", 4096}, {"CUPOOL_GUARD=off", 0}, {"CUPOOL_GUARD=0", 0}};
    for (size_t i = 0; i < LENGTH(guards); i++) {
        READ(guards[i].entry);
        assert_string_equal(messages, "");
        assert_int_equal(options.guard, guards[i].bytes);
    }
    READ("CUPOOL_GUARD=2M");
    assert_non_null(strstr(messages, "a size up to 1M"));
    assert_int_equal(options.guard, 0);
}

TEST(sleep_is_a_time_or_manual_and_off_by_default)
{
    static const struct {
        char *entry;
        uint64_t time;
    } sleeps[] = {{"CUPOOL_SLEEP=30 S", 30000000000},
                  {"CUPOOL_SLEEP= Manual", VALUE_UNLIMITED},
                  {"CUPOOL_SLEEP=never", 0},
                  {"CUPOOL_SLEEP=0", 0},
                  {"CUPOOL_SLEEP=", 0}};
    for (size_t i = 0; i < LENGTH(sleeps); i++) {
        READ(sleeps[i].entry);
        assert_string_equal(messages, "");
        assert_int_equal(options.sleep, sleeps[i].time);
    }
    READ("CUPOOL_SLEEP=on");
    assert_non_null(strstr(messages, "is not a time, manual or off"));
    assert_int_equal(options.sleep, 0);
}

TEST(spill_that_is_off_allows_nothing)
{
    READ("CUPOOL_SPILL=16 gb");
    assert_int_equal(options.spill.bytes, 16ULL << 30);
    READ("CUPOOL_SPILL=25%");
    assert_true(options_spill(&options));
    READ("CUPOOL_SPILL=None");
    assert_false(options_spill(&options));
    READ("CUPOOL_SPILL=1");
    assert_non_null(strstr(messages, "a size from 2M"));
    assert_false(options_spill(&options));
}

TEST(counts_are_whole_numbers)
{
    uint64_t count;
    assert_true(value_parse_count(" 250 ", &count) && count == 250);
    assert_true(value_parse_count("Off", &count) && count == 0);
    static const char *const texts[] = {"", "-1", "1.000", "1,000", "10k", "99999999999999999999"};
    for (size_t i = 0; i < LENGTH(texts); i++)
        assert_false(value_parse_count(texts[i], &count));
}

TEST(numbers_have_at_most_forty_digits)
{
    struct amount amount;
    assert_true(value_parse_amount("00000000000000000001.50000000000000000000k", &amount));
    assert_int_equal(amount.bytes, 1536);
    assert_false(value_parse_amount("00000000000000000001.500000000000000000000k", &amount));
    assert_false(value_parse_amount("00000000000000000000000000000000000000001", &amount));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(empty_and_unrelated_variables_leave_the_defaults),
        cmocka_unit_test(copy_threads_are_auto_or_a_small_number),
        cmocka_unit_test(sizes_read_as_people_type_them),
        cmocka_unit_test(doubtful_sizes_are_refused),
        cmocka_unit_test(times_default_to_seconds),
        cmocka_unit_test(words_read_in_any_case),
        cmocka_unit_test(bad_value_names_the_fix_and_leaves_the_default),
        cmocka_unit_test(near_miss_names_the_option_that_was_meant),
        cmocka_unit_test(file_name_is_expanded_and_anchored),
        cmocka_unit_test(unusable_file_name_is_refused),
        cmocka_unit_test(guard_is_a_switch_or_a_size_with_a_least),
        cmocka_unit_test(sleep_is_a_time_or_manual_and_off_by_default),
        cmocka_unit_test(spill_that_is_off_allows_nothing),
        cmocka_unit_test(counts_are_whole_numbers),
        cmocka_unit_test(numbers_have_at_most_forty_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
