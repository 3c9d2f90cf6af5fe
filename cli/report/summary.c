/* The report as plain text. */
#include "report/outputs.h"

#include "report/document.h"
#include "spending/advice.h"
#include "spending/views.h"

#include <inttypes.h>
#include <string.h>

enum { HOLDERS = 5, FAILURES = 3, ROWS = 5, UNDER_AMOUNT = 17 };

static const char *size_at(const json_t *object, const char *key)
{
    return text_of_size(number_at(object, key));
}

static const char *time_at(const json_t *object, const char *key)
{
    return text_of_time(number_at(object, key));
}

static const char *count_at(const json_t *object, const char *key, const char *noun)
{
    return text_of_count(number_at(object, key), noun);
}

static bool is_log(const json_t *process)
{
    return strcmp(text_at(process, "format"), "cupool") != 0;
}

static bool is_snapshot(const json_t *process)
{
    return !strcmp(text_at(process, "format"), "pytorch");
}

static const char *text_of_sizes(const json_t *holder)
{
    const char *smallest = size_at(holder, "smallest_bytes");
    const char *largest = size_at(holder, "largest_bytes");
    return strcmp(smallest, largest) ? text("%s to %s", smallest, largest) : smallest;
}

static const char *text_of_keeper(const json_t *holder)
{
    const char *keeper = text_at(holder, "keeper");
    if (!strcmp(keeper, keeper_names[KEEPER_LIBRARY]))
        return ", a CUDA library's";
    return strcmp(keeper, keeper_names[KEEPER_CACHE]) ? "" : ", a framework's cache";
}

/* Ends a line that has named an amount. */
static void write_origin(FILE *to, int indent, const json_t *holder)
{
    json_t *item;
    fprintf(to, "%s memory", text_at(holder, "kind"));
    if (json_is_integer(json_object_get(holder, "device")))
        fprintf(to, " on GPU %" PRIu64, number_at(holder, "device"));
    EACH (item, json_object_get(holder, "scopes"))
        fprintf(to, "%s%s", item_index ? " > " : ", scope ", json_string_value(item));
    fprintf(to, "%s\n", text_of_keeper(holder));
    uint64_t wrappers = number_at(holder, "wrappers");
    EACH (item, json_object_get(holder, "stack")) {
        fprintf(to, "%*s%s\n", indent, "", json_string_value(item));
        if (wrappers && !item_index)
            fprintf(to, "%*s  through %s%s\n", indent, "", text_at(holder, "wrapper"),
                    wrappers > 1 ? text(" and %s", text_of_count(wrappers - 1, "more wrapper"))
                                 : "");
    }
}

static void write_holders(FILE *to, const json_t *moment)
{
    json_t *holder;
    uint64_t rest = number_at(moment, "live_bytes");
    EACH (holder, json_object_get(moment, "holders")) {
        fprintf(to, "  %11s  %s of ", size_at(holder, "bytes"),
                count_at(holder, "blocks", "block"));
        if (number_at(holder, "blocks") > 1)
            fprintf(to, "%s, ", text_of_sizes(holder));
        write_origin(to, UNDER_AMOUNT, holder);
        rest -= number_at(holder, "bytes");
    }
    if (number_at(moment, "holders_left_out"))
        fprintf(to, "  %11s  %s\n", text_of_size(rest),
                count_at(moment, "holders_left_out", "other holder"));
}

static void write_moment(FILE *to, const char *title, const json_t *moment)
{
    if (!number_at(moment, "live_blocks"))
        return;
    fprintf(to, "\n%s (%s): %s live in %s, %s reserved\n", title, time_at(moment, "time_ns"),
            size_at(moment, "live_bytes"), count_at(moment, "live_blocks", "block"),
            size_at(moment, "reserved_bytes"));
    write_holders(to, moment);
    if (number_at(moment, "slabs"))
        fprintf(to, "  In %s: %s, of which %s is live and %s cached\n",
                count_at(moment, "slabs", "slab"), size_at(moment, "slab_bytes"),
                size_at(moment, "slab_live_bytes"), size_at(moment, "cached_bytes"));
}

static void write_failures(FILE *to, const json_t *process, const json_t *advice)
{
    json_t *failures = json_object_get(process, "failures"), *failure;
    if (!json_array_size(failures))
        return;
    fprintf(to, "\n%s %s%s\n", text_in(COLOUR_RED, "Out of memory", to),
            count_at(process, "failed_allocs", "time"),
            number_at(process, "failed_allocs") > FAILURES ? "; the last ones:" : ":");
    EACH (failure, failures) {
        fprintf(to, "  At %s, for %s of ", time_at(failure, "time_ns"), size_at(failure, "bytes"));
        write_origin(to, 6, failure);
        fprintf(to, "    %s was live there and %s reserved%s\n", size_at(failure, "live_bytes"),
                size_at(failure, "reserved_bytes"),
                number_at(failure, "device_bytes")
                    ? text(", of %s", size_at(failure, "device_bytes"))
                    : "");
        const char *cause = text_at(failure, "cause");
        if (strcmp(cause, text_at(json_array_get(failures, failure_index + 1), "cause")) != 0)
            text_print_wrapped(to, 0, 4, text_at(advice, cause));
    }
    write_moment(to, "At the last failure", json_object_get(process, "last_failure"));
}

static void write_held(FILE *to, const char *title, const json_t *held)
{
    if (number_at(held, "live_blocks"))
        fprintf(to, "\n%s: %s in %s\n", title, size_at(held, "live_bytes"),
                count_at(held, "live_blocks", "block"));
    else
        fprintf(to, "\n%s: none\n", title);
    write_holders(to, held);
}

static const json_t *never_freed(const json_t *process, enum keeper keeper)
{
    return json_object_get(json_object_get(process, "never_freed"), keeper_names[keeper]);
}

static void write_end(FILE *to, const json_t *process)
{
    static const char *const titles[KEEPERS] = {
        [KEEPER_PROGRAM] = "Leaks",
        [KEEPER_LIBRARY] = "Kept by CUDA's libraries",
        [KEEPER_CACHE] = "Kept by a framework's cache",
        [KEEPER_UNKNOWN] = "Never freed",
    };
    const json_t *cut = json_object_get(process, "live_at_cut");
    if (!json_is_null(cut)) {
        const char *of_log =
            is_snapshot(process) ? "Live in the snapshot" : "Live at the log's end";
        write_held(to, is_log(process) ? of_log : "Live where the trace was cut", cut);
        return;
    }
    bool is_certain = !number_at(never_freed(process, KEEPER_UNKNOWN), "live_blocks");
    for (enum keeper keeper = 0; keeper < KEEPERS; keeper++)
        if (number_at(never_freed(process, keeper), "live_blocks") ||
            (keeper == KEEPER_PROGRAM && is_certain))
            write_held(to, titles[keeper], never_freed(process, keeper));
    if (!is_certain)
        fputs("  Without call sites, a leak looks like what a library or a cache keeps.\n", to);
}

static const char *text_of_fate(const json_t *process, const json_t *growth)
{
    if (!number_at(growth, "bytes_at_end"))
        return "all freed at the end";
    return text(json_is_null(json_object_get(process, "leaks")) ? "%s live at the end"
                                                                : "%s never freed",
                size_at(growth, "bytes_at_end"));
}

static void write_growth(FILE *to, const json_t *process)
{
    json_t *growth;
    EACH (growth, json_object_get(process, "growth")) {
        if (!growth_index)
            fprintf(to, "\n%s, with no sign of levelling off\n",
                    text_in(COLOUR_YELLOW, "Steady growth", to));
        fprintf(to, "  %11s  from %s to %s, on top of %s; %s\n%*s",
                text("+%s", size_at(growth, "bytes")), time_at(growth, "from_time_ns"),
                time_at(growth, "to_time_ns"), size_at(growth, "from_bytes"),
                text_of_fate(process, growth), UNDER_AMOUNT - 2, "");
        if (json_is_true(json_object_get(growth, "is_sum")))
            fputs("the sum of all ", to);
        else
            fprintf(to, "blocks of %s, ", text_of_sizes(growth));
        write_origin(to, UNDER_AMOUNT, growth);
    }
    if (number_at(process, "growth_left_out"))
        fprintf(to, "  And %s.\n", count_at(process, "growth_left_out", "smaller one"));
}

static void write_sites(FILE *to, const json_t *process)
{
    json_t *site;
    EACH (site, json_object_get(process, "sites")) {
        if (number_at(site, "blocks") + number_at(site, "failed_allocs") < 2)
            break;
        fprintf(to, "%s  %11" PRIu64 "  of %s", site_index ? "" : "\nMost allocations\n",
                number_at(site, "blocks"), text_of_sizes(site));
        if (number_at(site, "failed_allocs"))
            fprintf(to, ", and %" PRIu64 " that failed", number_at(site, "failed_allocs"));
        if (number_at(site, "blocks"))
            fprintf(to, ", mean life %s", time_at(site, "mean_life_ns"));
        fputs(", ", to);
        write_origin(to, UNDER_AMOUNT, site);
    }
}

static void write_scopes(FILE *to, const json_t *process)
{
    static const char row[] = "  %11s  %11s  %11s  %11s  %8s  %9s  %s%s\n";
    json_t *scope;
    EACH (scope, json_object_get(process, "scopes")) {
        if (!scope_index) {
            fputs("\nScopes\n", to);
            fprintf(to, row, "Peak growth", "Peak live", "Left", "Allocations", "Times", "Open",
                    "Name", "");
        }
        fprintf(to, row, size_at(scope, "peak_growth_bytes"), size_at(scope, "peak_live_bytes"),
                size_at(scope, "left_bytes"), text("%" PRIu64, number_at(scope, "allocs")),
                text("%" PRIu64, number_at(scope, "count")), time_at(scope, "open_ns"),
                text_at(scope, "name"),
                number_at(scope, "failed_allocs")
                    ? text(" (%s)", count_at(scope, "failed_allocs", "failure"))
                    : "");
    }
    if (number_at(process, "scopes_left_out"))
        fprintf(to, "  And %s.\n", count_at(process, "scopes_left_out", "other scope"));
}

static void write_figures(FILE *to, const json_t *figures)
{
    fprintf(to, "  Peak live      %s, at %s of %s\n", size_at(figures, "peak_live_bytes"),
            time_at(figures, "peak_time_ns"),
            text_of_time(number_at(figures, "start_ns") + number_at(figures, "duration_ns")));
    fprintf(to, "  Peak reserved  %s\n", size_at(figures, "peak_reserved_bytes"));
    fprintf(to, "  Allocations    %" PRIu64 " (%" PRIu64 " from the driver)\n",
            number_at(figures, "allocs"), number_at(figures, "driver_allocs"));
    if (number_at(figures, "failed_allocs"))
        fprintf(to, "  Failed         %s, which the peaks do not include\n",
                count_at(figures, "failed_allocs", "allocation"));
    if (number_at(figures, "sleeps"))
        fprintf(to, "  Slept          %s, with up to %s on the host; %s took %s\n",
                count_at(figures, "sleeps", "time"), size_at(figures, "peak_sleeping_bytes"),
                count_at(figures, "wakes", "wake"), time_at(figures, "wake_ns"));
    if (number_at(figures, "peak_spilled_bytes"))
        fprintf(to, "  Spilled        up to %s, on which kernels are slow\n",
                size_at(figures, "peak_spilled_bytes"));
}

static void write_process(FILE *to, const json_t *process, const json_t *advice)
{
    const char *command = texts_quoted(texts_at(process, "command"));
    fprintf(to, "%s%s%s\n", text_at(process, "name"), *command ? ": " : "", text_of_name(command));
    write_figures(to, process);
    if (is_snapshot(process))
        fprintf(to,
                "  The slabs are those that cupool would have used. PyTorch reserved up to %s.\n",
                size_at(process, "pytorch_peak_reserved_bytes"));
    else if (is_log(process))
        fputs("  This is an RMM log: the slabs are those that cupool would have used.\n", to);
    write_failures(to, process, json_object_get(advice, "failures"));
    write_moment(to, "At the peak", json_object_get(process, "peak"));
    write_growth(to, process);
    write_end(to, process);
    write_scopes(to, process);
    write_sites(to, process);
    if (!json_is_true(json_object_get(process, "has_sites")) && number_at(process, "allocs") &&
        !is_log(process))
        fputs("\nTo see call sites, record the trace with CUPOOL_SITES=1.\n", to);
}

static const char *ending_of(const json_t *process)
{
    if (is_log(process))
        return "-";
    if (json_is_null(json_object_get(process, "leaks")))
        return "(cut)";
    const json_t *leaks = never_freed(process, KEEPER_PROGRAM);
    return number_at(never_freed(process, KEEPER_UNKNOWN), "live_blocks") &&
                   !number_at(leaks, "live_blocks")
               ? "(no sites)"
               : size_at(leaks, "live_bytes");
}

static void write_growing(FILE *to, const struct job *job)
{
    struct texts names = {0};
    size_t count = 0;
    FOR_EACH (process, *job)
        if (process->growths.count && count++ < ROWS)
            *APPEND(names) = process->name;
    if (count)
        fprintf(to, "\nMemory grows steadily in %s: %s%s\n", text_of_count(count, "process"),
                texts_joined(names, ", "), count > ROWS ? ", ..." : "");
}

static void write_job(FILE *to, const json_t *document)
{
    static const char row[] = "  %11s  %13s  %11s  %8s  %11s  %s\n";
    json_t *processes = json_object_get(document, "processes"), *process;
    fprintf(to, "%s together\n", text_of_count(json_array_size(processes), "process"));
    write_figures(to, document);
    fputc('\n', to);
    fprintf(to, row, "Peak live", "Peak reserved", "Allocations", "Failures", "Leaks", "Process");
    EACH (process, processes)
        fprintf(to, row, size_at(process, "peak_live_bytes"),
                size_at(process, "peak_reserved_bytes"),
                text("%" PRIu64, number_at(process, "allocs")),
                text("%" PRIu64, number_at(process, "failed_allocs")), ending_of(process),
                text_at(process, "name"));
}

/* The first to run out of memory, whose end often brings down the rest; or the highest peak. */
static const struct process *most_telling(const struct job *job)
{
    const struct process *failed = NULL, *highest = job->at;
    FOR_EACH (process, *job) {
        if (process->peaks.live > highest->peaks.live)
            highest = process;
        if (process->totals.failures &&
            (!failed || process_time(process, process->last_failure.time) <
                            process_time(failed, failed->last_failure.time)))
            failed = process;
    }
    return failed ? failed : highest;
}

static void write_sizes(FILE *to, const json_t *document)
{
    json_t *bin;
    EACH (bin, json_object_get(document, "sizes"))
        fprintf(to, "%s  up to %10s  %11" PRIu64 "  %11s\n",
                bin_index ? "" : "\nSizes               Allocations        Bytes\n",
                size_at(bin, "up_to_bytes"), number_at(bin, "allocs"), size_at(bin, "bytes"));
}

static int by_time(const void *first, const void *second, void *wait_ns)
{
    const char *one = *(const char *const *)first, *other = *(const char *const *)second;
    int order = ORDER(number_at(wait_ns, other), number_at(wait_ns, one));
    return order ? order : strcmp(one, other);
}

/* There is advice for just those reasons that occurred. */
static void write_waits(FILE *to, json_t *document, json_t *advice)
{
    json_t *waits = object_at(document, "waits"), *wait_ns = object_at(document, "wait_ns");
    struct texts reasons = map_names(advice, NULL);
    if (reasons.count)
        qsort_r(reasons.at, reasons.count, sizeof *reasons.at, by_time, wait_ns);
    FOR_EACH (reason, reasons) {
        fprintf(to, "%s  %s: %s, %s\n", reason == reasons.at ? "\nWaits\n" : "", *reason,
                count_at(waits, *reason, "free"), time_at(wait_ns, *reason));
        text_print_wrapped(to, 0, 4, text_at(advice, *reason));
    }
}

static void write_time(FILE *to, const struct job *job)
{
    struct spending spending = totals_spending(&job->totals);
    if (!spending_is_known(&spending))
        return;
    fprintf(to, "\nTime in calls, of %s\n", text_of_time(spending.times.elapsed_ns));
    spending_print(to, 2, &spending);
    text_print_wrapped(to, 0, 2, advice_on(&spending).text);
}

void summary_write(FILE *to, const struct job *job, struct depth depth)
{
    json_t *document = document_of(job, (struct detail){0});
    json_t *advice = object_at(document, "advice");
    const struct process *process = most_telling(job);
    if (job->count > 1) {
        write_job(to, document);
        write_growing(to, job);
        fprintf(to, "\nThe one that %s follows; name another's file alone to see it.\n\n",
                process->totals.failures ? "failed first" : "has the highest peak");
    }
    write_process(
        to, document_of_process(process, (struct detail){HOLDERS, FAILURES, true, ROWS, depth}),
        advice);
    if (job->count > 1)
        fputs("\nThe rest is of all processes together.\n", to);
    write_sizes(to, document);
    write_waits(to, document, json_object_get(advice, "waits"));
    write_time(to, job);
}
