/* cupool run: a program under the library. */
#include "commands.h"

#include "common/child.h"
#include "common/flags.h"
#include "common/frameworks.h"
#include "common/library.h"
#include "common/replace.h"
#include "gate/keeper.h"
#include "profile/profile.h"
#include "spending/advice.h"
#include "spending/views.h"

#include <inttypes.h>
#include <signal.h>

static bool wants_summary, wants_json;
static const char *framework_pools;

static const struct flag flags[] = {
    {"summary", NULL,
     "Afterwards print each CUDA process's peaks, hit rate, waits and time in memory calls on "
     "standard error.",
     .is_set = &wants_summary},
    {"json", NULL, "Print that summary as JSON.", .is_set = &wants_json},
    FRAMEWORKS_FLAG(&framework_pools),
    {0},
};

static const struct usage_page page = {
    "run [OPTION...] -- PROGRAM [ARGUMENT...]",
    "Runs the program with libcupool.so added to LD_PRELOAD. Signals, standard\n"
    "streams and the exit status pass through.",
    "  cupool run -- ./solver input.dat\n"
    "  cupool run --summary --max-cached 2G -- python3 train.py\n"
    "  cupool run --framework-pools off --sites --trace run.trace -- python3 train.py\n"
    "  cupool run --guard -- ./solver\n",
    "  The program's; or 125 cupool failed, 126 it cannot be run, 127 it was not found\n",
    flags,
};

static struct spending spending_of(const struct profile *profile)
{
    return spending_read(json_object_get(profile->json, "time"),
                         json_object_get(profile->json, "statistics"));
}

static void add_process(const struct profile *profile, void *processes)
{
    struct spending spending = spending_of(profile);
    json_array_append_new(
        processes,
        json_pack("{ss sI sO? so sb ss* ss* so}", "name", identity_name(&profile->identity), "pid",
                  (json_int_t)profile->pid, "statistics",
                  json_object_get(profile->json, "statistics"), "findings",
                  findings_as_json(profile->misuse), "exited", profile->is_finished,
                  "blind_because", profile->blind_because, "note", profile_pool_note(profile),
                  "time", spending_as_json(&spending, false)));
}

static void print_time(const struct profile *profile)
{
    struct spending spending = spending_of(profile);
    if (!spending_is_known(&spending))
        return;
    fprintf(stderr, "  time               %s since its first CUDA call\n",
            text_of_time(spending.times.elapsed_ns));
    spending_print(stderr, 4, &spending);
    text_print_wrapped(stderr, 0, 2, advice_on(&spending).text);
}

static void print_statistics(const struct profile *profile)
{
    fprintf(stderr, "  peak live          %s\n", text_of_size(profile->peak_live_bytes));
    FOR_EACH (kind, profile->parts[BY_KIND])
        fprintf(stderr, "    %-16s %s\n", kind->name, text_of_size(kind->peak_bytes));
    fprintf(stderr, "  peak reserved      %s\n", text_of_size(profile->peak_reserved_bytes));
    fprintf(stderr, "  hit rate           %.1f%% of %s\n",
            profile->allocs ? 100.0 * (double)profile->pool_hits / (double)profile->allocs : 0,
            text_of_count(profile->allocs, "allocation"));
    fprintf(stderr, "  out of memory      %s\n", text_of_count(profile->failed_allocs, "time"));
    const char *reasons = "";
    uint64_t waits = 0;
    FOR_EACH (wait, profile->waits) {
        if (wait->count)
            reasons =
                text("%s%s%s %" PRIu64, reasons, waits ? ", " : ": ", wait->reason, wait->count);
        waits += wait->count;
    }
    fprintf(stderr, "  frees that waited  %" PRIu64 " of %" PRIu64 "%s\n", waits, profile->frees,
            reasons);
    fprintf(stderr, "  live at the %-6s %s in %s\n", profile->is_finished ? "exit" : "end",
            text_of_size(profile->live_bytes), text_of_count(profile->live_blocks, "block"));
    print_time(profile);
    const char *note = profile_pool_note(profile);
    if (note)
        fprintf(stderr, "  note: %s\n", note);
}

static void print_process(const struct profile *profile, void *has_printed)
{
    if (!wants_summary && !profile->misuse.count && !profile->blind_because)
        return;
    *(bool *)has_printed = true;
    complain("%s, process %" PRIu64, identity_name(&profile->identity), profile->pid);
    if (profile->blind_because)
        fprintf(stderr, "  cupool cannot see its CUDA calls, because of %s\n",
                profile->blind_because);
    else if (!profile->has_figures)
        fputs("  it never reported: " PROFILE_EARLY_ENDS "\n", stderr);
    else if (!profile->is_finished)
        fputs("  " PROFILE_EARLY_ENDS "; until then:\n", stderr);
    if (wants_summary && profile->has_figures && !profile->blind_because)
        print_statistics(profile);
    FOR_EACH (finding, profile->misuse)
        fputs(finding_text(finding), stderr);
}

static void summarise(const char *folder, const char *program)
{
    struct texts errors = {0};
    if (wants_json) {
        json_t *summary = json_pack("{si}", "schema", 1);
        profiles_each(folder, &errors, add_process, list_at(summary, "processes"));
        json_object_set_new(summary, "errors", texts_as_json(errors));
        stream_write_whole(stderr, tree_text(summary));
        return;
    }
    bool has_printed = false;
    profiles_each(folder, &errors, print_process, &has_printed);
    FOR_EACH (error, errors)
        complain("%s", *error);
    if (wants_summary && !has_printed) {
        const char *obstacle = library_obstacle(program);
        complain("no process used CUDA under cupool%s%s", obstacle ? "; " : "",
                 obstacle ? obstacle : "");
    }
}

int run_main(int count, char **words)
{
    char **program = flags_parse_with_program(&page, count, words);
    const struct options *options = library_options();
    wants_summary |= wants_json;
    if (wants_summary && *options->reports)
        die("--summary collects the reports itself; leave out --reports or CUPOOL_REPORTS");
    if (wants_summary)
        setenv("CUPOOL_TIMES", "1", false);
    library_preload();
    bool has_folder = frameworks_set_pools(framework_pools, NULL);
    /* Only call sites show that a framework's pool is behind the figures. */
    if (wants_summary && !has_folder && frameworks_may_be_in(program))
        setenv("CUPOOL_SITES", "1", false);

    /* With a guard it stays too, to give an overrun's addresses their names. */
    bool collects = wants_summary || (options->guard && !*options->reports);
    if (!collects && !has_folder && (!*options->reports || keeper_is_above()))
        child_become(program);
    const char *folder = collects ? profiles_collect_in(NULL) : NULL;
    int shelf = keeper_open();
    struct ending ending = child_run(program, (struct streams){0});
    signal(SIGPIPE, SIG_IGN); /* the status is the program's, even if nobody reads the summary */
    keeper_close(shelf);
    if (collects && !ending.start_error)
        summarise(folder, *program);
    child_imitate(&ending);
}
