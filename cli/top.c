/* cupool top: the memory of this user's running processes. */
#include "commands.h"

#include "base/clock.h"
#include "common/flags.h"
#include "common/tree.h"
#include "top/screen.h"

#include <limits.h>
#include <locale.h>
#include <math.h>
#include <string.h>

#define SHORTEST_INTERVAL (100 * MILLISECOND)
#define LONGEST_INTERVAL (3600 * SECOND)

static struct {
    bool once, json, all_users;
    const char *interval;
} given;

static const struct flag flags[] = {
    {"once", NULL, "Print the processes once, and exit.", .is_set = &given.once},
    {"json", NULL, "Print JSON; with --interval, an object a line.", .is_set = &given.json},
    {"interval", "TIME",
     "The time between updates; 1s by default. Without it, JSON and output that goes to no "
     "terminal are printed once.",
     .value = &given.interval},
    {"all-users", NULL, "Show every user's processes; for root.", .is_set = &given.all_users},
    {0},
};

static const struct usage_page page = {
    "top [OPTION...]",
    "Shows the memory, call rates, failed allocations, devices and limits of your\n"
    "processes that were started with cupool run --publish, or with\n"
    "CUPOOL_PUBLISH=1. The key q quits.",
    "  cupool top\n"
    "  cupool top --once --json\n"
    "  cupool top --interval 10s >memory.log\n",
    "  0 even if there is no process; 125 cupool failed\n",
    flags,
};

static void print_table(struct room room, FILE *to)
{
    struct processes processes = processes_find(given.all_users);
    table_print(&processes, room, to);
    free(processes.at);
}

static json_t *devices_as_json(const struct process *process)
{
    json_t *list = json_array();
    FOR_EACH (device, process->devices) {
        json_t *entry = json_object();
        set_number(entry, "ordinal", device->ordinal);
        set_number(entry, "total_bytes", device->total);
        set_number(entry, "limit_bytes", device->limit);
        set_number(entry, "reserved_bytes", device->reserved);
        set_number(entry, "cached_bytes", device->cached);
        set_number(entry, "parked_bytes", device->parked);
        json_array_append_new(list, entry);
    }
    return list;
}

/* docs/top.md lists the keys. Those of the statistics come from the library's own emitter. */
static json_t *process_as_json(const struct process *process)
{
    static const char *const keys[RATES] = {"allocs", "frees", "waits", "driver_allocs"};
    json_t *words = json_array(), *rates = json_object();
    const char *end = process->command + process->command_size;
    for (const char *word = process->command; word < end; word += strlen(word) + 1)
        append_text(words, word);
    for (int rate = 0; rate < RATES; rate++)
        json_object_set_new(rates, keys[rate], json_real(process->rates[rate]));
    char *formatted = counters_format(&process->counters, NULL);
    if (!formatted)
        die("out of memory");
    json_t *statistics = json_loads(formatted, 0, NULL);
    free(formatted);
    json_object_del(statistics, "scopes");
    if (process->is_old)
        json_object_del(statistics, "failed_allocs");
    return json_pack("{si sI so so ss sb sf so so so}", "pid", process->pid, "uid",
                     (json_int_t)process->user, "command", words, "rank",
                     process->has_rank ? json_integer((json_int_t)process->rank) : json_null(),
                     "state", process->state, "is_asleep", process_is_asleep(process),
                     "age_seconds", round(process->age * 1000) / 1000, "per_second", rates,
                     "devices", process->is_old ? json_null() : devices_as_json(process),
                     "statistics", statistics);
}

static void print_json(bool on_one_line)
{
    struct processes processes = processes_find(given.all_users);
    json_t *listing = json_pack("{si s[] s[]}", "schema", 1, "processes", "unreadable");
    FOR_EACH (process, processes) {
        if (process->fault)
            json_array_append_new(
                list_at(listing, "unreadable"),
                json_pack("{si ss}", "pid", process->pid, "cause", process->fault));
        else
            json_array_append_new(list_at(listing, "processes"), process_as_json(process));
    }
    json_dumpf(listing, stdout,
               (on_one_line ? JSON_COMPACT : JSON_INDENT(2)) | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(listing);
    free(processes.at);
}

static void print(bool repeats, uint64_t interval)
{
    for (;; clock_sleep(interval)) {
        if (given.json)
            print_json(repeats);
        else
            print_table((struct room){screen_room().width, INT_MAX}, stdout);
        if (repeats && !given.json)
            putchar('\n');
        if (!repeats || fflush(stdout))
            return;
    }
}

static void watch(uint64_t interval)
{
    screen_open();
    do {
        struct draft frame;
        print_table(screen_room(), draft_open(&frame));
        screen_show(draft_close(&frame));
        free(frame.bytes);
    } while (screen_wait(interval));
}

int top_main(int count, char **words)
{
    char **rest = flags_parse(&page, count, words);
    if (*rest)
        die("top runs no program; start it elsewhere with: cupool run --publish -- %s", *rest);
    uint64_t interval = SECOND;
    if (given.interval && (!value_parse_time(given.interval, &interval) ||
                           interval < SHORTEST_INTERVAL || interval > LONGEST_INTERVAL))
        die("--interval \"%s\" is not a time from 100ms to 1h (try 500ms or 5s)", given.interval);
    setlocale(LC_CTYPE, "");
    if (given.once || given.json || !screen_is_available())
        print(given.interval && !given.once, interval);
    else
        watch(interval);
    return 0;
}
