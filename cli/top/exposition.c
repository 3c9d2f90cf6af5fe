#include "top/exposition.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* What a metric has one series for, within a process. */
enum breadth { WHOLE, BY_KIND, BY_REASON, BY_DEVICE };

#define OF_PROCESS(member) WHOLE, offsetof(struct counters, member)
#define OF_KIND(member) BY_KIND, offsetof(struct usage, member)
#define OF_DEVICE(member) BY_DEVICE, offsetof(struct board_device, member)

/* A name that ends in _total is a counter's. */
static const struct metric {
    const char *name;
    enum breadth breadth;
    size_t offset;
    const char *help;
} metrics[] = {
    {"live_bytes", OF_KIND(live_bytes), "Bytes that the program has asked for and not freed."},
    {"live_blocks", OF_KIND(live_blocks), "Allocations that the program has not freed."},
    {"peak_live_bytes", OF_PROCESS(total.peak_live_bytes), "The most that was live at once."},
    {"reserved_bytes", OF_PROCESS(reserved_bytes),
     "Memory of all kinds that the process holds from the driver."},
    {"peak_reserved_bytes", OF_PROCESS(peak_reserved_bytes), "The most that was reserved at once."},
    {"cached_bytes", OF_PROCESS(cached_bytes), "Reserved memory in empty slabs, kept for reuse."},
    {"allocations_total", OF_KIND(allocs), "Allocations that succeeded."},
    {"failed_allocations_total", OF_PROCESS(failed_allocs),
     "Calls that returned out of memory to the program."},
    {"pool_hits_total", OF_PROCESS(pool_hits), "Allocations served without a new slab."},
    {"driver_allocations_total", OF_PROCESS(driver_allocs), "Allocations made by the driver."},
    {"driver_frees_total", OF_PROCESS(driver_frees), "Frees made by the driver."},
    {"compactions_total", OF_PROCESS(compactions), "Times that a slab's holes were taken out."},
    {"sleeps_total", OF_PROCESS(sleeps), "Times that the process has gone to sleep."},
    {"wakes_total", OF_PROCESS(wakes), "Times that it has woken; one less while it is asleep."},
    {"sleeping_bytes", OF_PROCESS(sleeping_bytes), "Reserved memory that a sleep has on the host."},
    {"spilled_bytes", OF_PROCESS(spilled_bytes), "Reserved memory on the host for want of room."},
    {"peak_spilled_bytes", OF_PROCESS(peak_spilled_bytes), "The most that was spilled at once."},
    {"bad_frees_total", OF_PROCESS(bad_frees), "Frees refused as invalid."},
    {"waits_total", BY_REASON, 0, "Frees that waited for the GPU."},
    {"device_reserved_bytes", OF_DEVICE(reserved),
     "Memory that the process holds on the device, as CUPOOL_LIMIT counts it."},
    {"device_cached_bytes", OF_DEVICE(cached), "The device's memory in the process's empty slabs."},
    {"device_parked_bytes", OF_DEVICE(parked), "Freed blocks that still wait for a stream."},
    {"device_limit_bytes", OF_DEVICE(limit),
     "What the process may reserve on the device: CUPOOL_LIMIT, or else all of it."},
    {"device_capacity_bytes", OF_DEVICE(total), "The size of the device's memory."},
    {0},
};

static void print_head(FILE *to, const char *name, const char *help)
{
    fprintf(to, "# HELP cupool_%s %s\n# TYPE cupool_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

/* With its comma. One label that is not UTF-8 would have a collector refuse the whole file. */
static const char *label(const char *name, const char *bytes)
{
    return text(",%s=\"%s\"", name, text_escaped(text_of_name(bytes), "\\\"", "\\%c"));
}

static const char *labels_of(const struct process *process)
{
    return text("pid=\"%d\"%s%s", process->pid, label("program", basename(process->command)),
                process->has_rank ? text(",rank=\"%" PRIu64 "\"", process->rank) : "");
}

static void print_series(FILE *to, const struct metric *metric, const char *labels,
                         const char *more_labels, const void *figures)
{
    uint64_t value;
    memcpy(&value, (const char *)figures + metric->offset, sizeof value);
    fprintf(to, "cupool_%s{%s%s} %" PRIu64 "\n", metric->name, labels, more_labels, value);
}

/* Kinds and reasons appear once they have occurred, since most never do. */
static void print_metric(FILE *to, const struct metric *metric, const struct process *process)
{
    const struct counters *counters = &process->counters;
    const char *labels = labels_of(process);
    switch (metric->breadth) {
    case WHOLE:
        if (!process->is_old || metric->offset != offsetof(struct counters, failed_allocs))
            print_series(to, metric, labels, "", counters);
        break;
    case BY_KIND:
        /* Adopted memory may lie in another block, and would count twice in a sum. */
        for (int kind = 0; kind < KINDS; kind++)
            if (kind == KIND_DEVICE || (counters->kinds[kind].allocs && kind != KIND_ADOPTED))
                print_series(to, metric, labels, label("kind", kind_names[kind]),
                             &counters->kinds[kind]);
        break;
    case BY_REASON:
        for (int reason = 0; reason < WAIT_REASONS; reason++)
            if (counters->waits[reason])
                print_series(to, metric, labels, label("reason", reason_names[reason]),
                             &counters->waits[reason]);
        break;
    case BY_DEVICE:
        FOR_EACH (device, process->devices)
            print_series(to, metric, labels, text(",device=\"%" PRIu64 "\"", device->ordinal),
                         device);
        break;
    }
}

/* With the user's id, the files that several users write for one collector share no series. */
static void print_counts(FILE *to, const struct exposition *exposition)
{
    static const char *const states[] = {"running", "stopped", "stale", "unreadable", NULL};
    const char *user = exposition->of_all_users ? "all" : text("%u", geteuid());
    print_head(to, "processes", "Processes that publish their counters.");
    for (const char *const *state = states; *state; state++) {
        size_t count = 0;
        FOR_EACH (process, exposition->processes)
            count += !strcmp(*state, process->fault ? "unreadable" : process->state);
        fprintf(to, "cupool_processes{uid=\"%s\",state=\"%s\"} %zu\n", user, *state, count);
    }
}

static const char *command_of(const struct process *process)
{
    struct texts words = {0};
    const char *end = process->command + process->command_size;
    for (const char *word = process->command; word < end; word += strlen(word) + 1)
        texts_add(&words, word);
    return texts_quoted(words);
}

void exposition_print(FILE *to, const void *source)
{
    const struct exposition *exposition = source;
    struct processes readable = exposition->processes;
    readable.count = readable.readable;
    print_counts(to, exposition);
    print_head(to, "process_info", "Whose process it is; always 1.");
    FOR_EACH (process, readable)
        fprintf(to, "cupool_process_info{%s,uid=\"%u\"%s} 1\n", labels_of(process), process->user,
                exposition->with_arguments ? label("command", command_of(process)) : "");
    print_head(to, "sample_age_seconds", "How old the process's figures are.");
    FOR_EACH (process, readable)
        fprintf(to, "cupool_sample_age_seconds{%s} %.3f\n", labels_of(process), process->age);
    for (const struct metric *metric = metrics; metric->name; metric++) {
        print_head(to, metric->name, metric->help);
        FOR_EACH (process, readable)
            print_metric(to, metric, process);
    }
}
