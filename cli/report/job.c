#include "report/job.h"

#include "base/sizes.h"
#include "replay/timeline.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

enum { MOST_BUCKETS = 4096, LEAST_BUCKETS = 64, BUCKETS_FOR_ALL = 65536 };

static int by_rank(const void *first, const void *second)
{
    const struct process *one = first, *other = second;
    int order = strverscmp(text_at(one->about, "rank"), text_at(other->about, "rank"));
    return order ? order : strverscmp(one->path, other->path);
}

enum naming { BY_RANK, BY_FILE, BY_PATH };

/* Whether that gives each process a name of its own. */
static bool name_all(struct job *job, enum naming naming)
{
    MAP(struct name) taken = {0};
    FOR_EACH (process, *job) {
        const char *rank = text_at(process->about, "rank"), *path = process->trace->input.name;
        const char *names[] = {text("rank %s", rank), basename(path), path};
        if (naming != BY_RANK || *rank)
            ENTER(taken, process->name = text_of_name(names[naming]));
    }
    return taken.count == job->count;
}

static void warn_of_missing_ranks(const struct job *job)
{
    json_t *about = job->at->about;
    if (strtoull(text_at(about, "ranks"), NULL, 10) <= job->count)
        return;
    const char *warning = text("the job had %s ranks, and the sum is of only %zu",
                               text_of_name(text_at(about, "ranks")), job->count);
    complain("%s", warning);
    append_text(list_at(about, "warnings"), warning);
}

/* A file that does not say when it began begins with the first. */
static void align(struct job *job)
{
    uint64_t first = UINT64_MAX;
    FOR_EACH (process, *job) {
        uint64_t started = number_at(process->about, "started_unix_ns");
        if (started && started < first)
            first = started;
    }
    FOR_EACH (process, *job) {
        uint64_t started = number_at(process->about, "started_unix_ns");
        process->start = started ? started - first : 0;
        job->duration = larger(job->duration, process_time(process, process->duration));
    }
}

static void add_totals(struct totals *sum, const struct totals *more)
{
    sum->allocs += more->allocs;
    sum->frees += more->frees;
    sum->driver_allocs += more->driver_allocs;
    sum->failures += more->failures;
    sum->sleeps += more->sleeps;
    sum->wakes += more->wakes;
    sum->wake_ns = capped_sum(sum->wake_ns, more->wake_ns);
    sum->peak_sleeping = capped_sum(sum->peak_sleeping, more->peak_sleeping);
    sum->peak_spilled = capped_sum(sum->peak_spilled, more->peak_spilled);
    spending_add_times(&sum->times, &more->times);
    for (int i = 0; i < OUTCOMES; i++)
        sum->outcomes[i] += more->outcomes[i];
    for (int i = 0; i < WAIT_REASONS; i++) {
        sum->waits[i] += more->waits[i];
        sum->wait_ns[i] = capped_sum(sum->wait_ns[i], more->wait_ns[i]);
    }
    for (int i = 0; i < SIZE_BINS; i++) {
        sum->sizes[i].allocs += more->sizes[i].allocs;
        sum->sizes[i].bytes = capped_sum(sum->sizes[i].bytes, more->sizes[i].bytes);
    }
}

enum { BATCH = 512, STACK_BYTES = 1 << 20 };

struct change {
    uint64_t time;
    struct level by;
};

/*
 * Adding the processes' own series would not do: they keep peaks that may never have coincided.
 * timeline_each() keeps control until its trace ends, so each runs as a coroutine that hands over
 * its changes in batches.
 */
struct feed {
    const struct process *process;
    ucontext_t reader, merger;
    void *stack;
    struct tally tally;
    struct change changes[BATCH];
    size_t taken, count;
    bool has_ended;
};

/* makecontext() passes no pointer. */
static struct feed *resumed;

static void hand_over(struct feed *feed, uint64_t time, struct level by)
{
    feed->changes[feed->count++] = (struct change){time, by};
    if (feed->count == BATCH)
        swapcontext(&feed->reader, &feed->merger);
}

static void take_event(const struct event *event, void *argument)
{
    struct feed *feed = argument;
    struct level by = level_negated(feed->tally.level);
    if (!tally_take(&feed->tally, event))
        return;
    level_add(&by, feed->tally.level);
    hand_over(feed, process_time(feed->process, event->time), by);
}

/* What a process leaves behind goes back to the system just after its end. */
static void read_trace(void)
{
    struct feed *feed = resumed;
    const struct process *process = feed->process;
    trace_rewind(process->trace);
    timeline_each(process->trace, take_event, feed);
    hand_over(feed, process_time(process, process->duration) + 1, level_negated(feed->tally.level));
    tally_clear(&feed->tally);
    feed->has_ended = true;
}

/* Whether there is a next change. */
static bool refill(struct feed *feed)
{
    if (feed->taken == feed->count && !feed->has_ended) {
        feed->taken = feed->count = 0;
        resumed = feed;
        swapcontext(&feed->merger, &feed->reader);
    }
    return feed->taken < feed->count;
}

static struct feed *open_feed(const struct process *process)
{
    struct feed *feed = allocate(sizeof *feed);
    feed->process = process;
    feed->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (feed->stack == MAP_FAILED || mprotect(feed->stack, (size_t)getpagesize(), PROT_NONE) ||
        getcontext(&feed->reader))
        die("cannot read so many traces at once: %s", strerror(errno));
    feed->reader.uc_stack = (stack_t){.ss_sp = feed->stack, .ss_size = STACK_BYTES};
    feed->reader.uc_link = &feed->merger;
    makecontext(&feed->reader, read_trace, 0);
    refill(feed);
    return feed;
}

static uint64_t next_time(const struct feed *feed)
{
    return feed->changes[feed->taken].time;
}

/* The feeds form a heap, with the earliest next change on top. */
static void sink(struct feed **feeds, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && next_time(feeds[child + 1]) < next_time(feeds[child]))
            child++;
        if (next_time(feeds[at]) <= next_time(feeds[child]))
            return;
        struct feed *later = feeds[at];
        feeds[at] = feeds[child];
        feeds[child] = later;
    }
}

/* Reads the traces once more, side by side, for a sum that is exact at every event of each. */
static void sum_levels(struct job *job)
{
    size_t count = job->count;
    series_open(&job->series, MOST_BUCKETS);
    struct feed **feeds = allocate(count * sizeof *feeds);
    for (size_t i = count; i--;) {
        feeds[i] = open_feed(&job->at[i]);
        sink(feeds, count, i);
    }
    for (struct level level = {0}; count; sink(feeds, count, 0)) {
        struct feed *feed = feeds[0];
        struct change change = feed->changes[feed->taken++];
        level_add(&level, change.by);
        if (change.time <= job->duration) {
            peaks_take(&job->peaks, change.time, level);
            series_add(&job->series, change.time, level);
        }
        if (!refill(feed)) {
            feeds[0] = feeds[--count];
            munmap(feed->stack, STACK_BYTES);
            free(feed);
        }
    }
    series_settle(&job->series);
    free(feeds);
}

struct job *job_read(char **paths)
{
    struct job *job = allocate(sizeof *job);
    for (char **path = paths; *path; path++)
        APPEND(*job)->path = *path;
    struct rlimit files; /* every trace stays open until the sum has been taken */
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    size_t buckets = larger(LEAST_BUCKETS, smaller(MOST_BUCKETS, BUCKETS_FOR_ALL / job->count));
    FOR_EACH (process, *job)
        process_read(process, buckets);
    SORT(*job, by_rank);
    bool are_ranks = job->count > 1 && name_all(job, BY_RANK);
    if (!are_ranks && !name_all(job, BY_FILE))
        name_all(job, BY_PATH);
    if (are_ranks)
        warn_of_missing_ranks(job);
    align(job);

    uint64_t most = 0;
    FOR_EACH (process, *job) {
        add_totals(&job->totals, &process->totals);
        most = capped_sum(most, capped_sum(process->peaks.live, process->peaks.reserved));
    }
    if (most == INT64_MAX)
        die("the traces hold more bytes between them than can be counted");
    if (job->count > 1) {
        sum_levels(job);
    } else {
        job->peaks = job->at->peaks;
        job->series = job->at->series;
    }
    return job;
}
