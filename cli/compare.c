/* cupool compare: a program bare and pooled, by turns. */
#include "commands.h"

#include "base/sizes.h"
#include "common/child.h"
#include "common/files.h"
#include "common/flags.h"
#include "common/library.h"
#include "common/replace.h"
#include "common/tree.h"
#include "compare/judge.h"
#include "compare/spread.h"
#include "observe/trace_format.h"
#include "spending/advice.h"
#include "spending/views.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ERRORS_SHOWN = 2000 };

#define GOOD_SPEEDUP 1.2

static struct {
    const char *runs, *warmup, *input;
    struct texts ignored, output_files;
    bool json, exact, any_order;
} given;

static const struct flag flags[] = {
    {"runs", "N", "Timed runs of each kind; the default is 5.", .value = &given.runs},
    {"warmup", "N", "Untimed bare runs before those; the default is 1.", .value = &given.warmup},
    {"output-file", "FILE", "Also compare this file, which each run writes. May be repeated.",
     .values = &given.output_files},
    {"ignore", "REGEX", "Also leave what matches out of the comparison. May be repeated.",
     .values = &given.ignored},
    {"any-order", NULL, "Let lines come in any order, even if the bare runs keep to one.",
     .is_set = &given.any_order},
    {"exact", NULL, "Leave out nothing but what --ignore matches.", .is_set = &given.exact},
    {"input", "FILE", "Every run's standard input.", .value = &given.input},
    {"json", NULL, "Print the result as JSON.", .is_set = &given.json},
    {0},
};

static const struct usage_page page = {
    "compare [OPTION...] -- PROGRAM [ARGUMENT...]",
    "Runs the program bare and under cupool by turns, and compares the time, the\n"
    "memory, the exit status and the output. What varies between the bare runs, such\n"
    "as times, is left out and listed.",
    "  cupool compare -- ./solver input.dat\n"
    "  cupool compare --output-file result.csv -- ./solver -o result.csv\n"
    "  cupool compare --runs 10 --ignore '[0-9]+ MiB free' --free wait -- ./solver\n",
    "  0 cupool changed nothing that can be told, 1 it changed the status or output,\n"
    "  2 the program fails bare, 125 cupool failed, 126 it cannot be run, 127 not found\n",
    flags,
};

enum statistic { ALLOCS, POOL_HITS, PEAK_LIVE, PEAK_RESERVED, STATISTICS };

static const char *const statistic_keys[STATISTICS] = {"allocs", "pool_hits", "peak_live_bytes",
                                                       "peak_reserved_bytes"};

struct side {
    const char *name;
    LIST(double) seconds;
    struct spread time;
    uint64_t peak_host_bytes, statistics[STATISTICS]; /* the highest of any run */
    struct spending spending;                         /* the sum of the runs, then their mean */
    const char *other_ending; /* the first that is not the very first run's */
};

struct trial {
    char **program;
    const char *folder, *input;
    struct manner manner;
    LIST(struct output) outputs;       /* standard output, then the files */
    LIST(struct agreement) agreements; /* one for each of those */
    struct agreement exit_status;
    struct side bare, pooled;
    struct ending first;
    bool has_shown_errors;
    MAP(struct name) notes;
};

/* A job's processes are taken to have their peaks at once. */
static void take_statistics(struct side *side, const char *folder, double seconds)
{
    struct spending run = {0};
    uint64_t sums[STATISTICS] = {0};
    for (char **path = folder_list(folder, ".json"); path && *path; path++) {
        json_t *statistics = json_load_file(*path, 0, NULL);
        for (int i = 0; i < STATISTICS; i++) {
            sums[i] += number_at(statistics, statistic_keys[i]);
            side->statistics[i] = larger(side->statistics[i], sums[i]);
        }
        struct spending process = spending_read(json_object_get(statistics, "time"), statistics);
        spending_add(&run, &process);
        json_decref(statistics);
        file_remove(*path);
    }
    /* The speed-up is of the whole run, with what comes before its first CUDA call. */
    if (spending_is_known(&run))
        run.times.elapsed_ns = larger(run.times.elapsed_ns, (uint64_t)(seconds * 1e9));
    spending_add(&side->spending, &run);
}

/* The library's warnings become notes, and the first run to fail shows its last words. */
static void read_errors(struct trial *trial, const struct side *side, const char *path, bool failed)
{
    char line[1024], tail[ERRORS_SHOWN];
    FILE *errors = fopen(path, "re");
    if (!errors)
        return;
    while (fgets(line, sizeof line, errors))
        if (!strncmp(line, "cupool: ", strlen("cupool: ")))
            ENTER(trial->notes, text_printable(strtok(line, "\n")));
    size_t shown = smaller((size_t)ftell(errors), sizeof tail);
    if (failed && shown && !trial->has_shown_errors && !fseek(errors, -(long)shown, SEEK_CUR)) {
        complain("a %s run failed, and its standard error ends:", side->name);
        fwrite(tail, 1, fread(tail, 1, shown, errors), stderr);
        trial->has_shown_errors = true;
    }
    fclose(errors);
}

static bool is_recording(const char *path)
{
    const char *suffix = strrchr(basename(path), '.');
    bool is_named_so = suffix && (!strcmp(suffix, ".trace") || !strcmp(suffix, ".json") ||
                                  !strcmp(suffix, ".csv"));
    return file_begins_with(path, TRACE_MAGIC) || (is_named_so && access(path, X_OK));
}

static _Noreturn void suggest_diff(const struct ending *ending, char **files)
{
    complain("%s %s; for two traces or baselines, try: cupool diff %s %s", *files,
             child_describe(ending), *files, files[1] ? files[1] : "OTHER");
    exit(child_start_status(ending));
}

/* Returns its time. */
static double run_once(struct trial *trial, struct side *side)
{
    struct streams streams = {trial->input, text("%s/output", trial->folder),
                              .errors = text("%s/errors", trial->folder)};
    bool is_first = !trial->outputs.at->bare.count;
    FOR_EACH (output, trial->outputs)
        output_expect(output);
    if (side == &trial->pooled)
        library_preload();
    else
        library_unload();
    struct ending ending = child_run_or_stop(trial->program, streams);
    if (ending.start_error && is_recording(*trial->program))
        suggest_diff(&ending, trial->program);
    if (ending.start_error)
        child_imitate(&ending);
    if (is_first)
        trial->first = ending;
    if (!side->other_ending && ending.status != trial->first.status)
        side->other_ending = child_describe(&ending);
    FOR_EACH (output, trial->outputs) {
        output_keep(output, side == &trial->pooled, streams.output);
        if (is_first && !ending.status && !output->bare.at->at)
            die("the program did not write --output-file %s; name a file that each run writes",
                output->path);
    }
    side->peak_host_bytes = larger(side->peak_host_bytes, ending.peak_resident_bytes);
    /* A bare run has some if the library is linked in. */
    take_statistics(side, trial->folder, ending.seconds);
    read_errors(trial, side, streams.errors, ending.status);
    return ending.seconds;
}

/* A file can be read again by each run. A pipe or a terminal cannot. */
static const char *choose_input(struct trial *trial)
{
    struct stat status;
    if (given.input && (stat(given.input, &status) || access(given.input, R_OK)))
        die("cannot read --input %s: %s", given.input, strerror(errno));
    if (given.input && (S_ISFIFO(status.st_mode) || S_ISDIR(status.st_mode)))
        die("--input %s is not a file, so not every run could read it", given.input);
    if (given.input)
        return given.input;
    if (fstat(STDIN_FILENO, &status))
        return "/dev/null";
    if (S_ISFIFO(status.st_mode))
        ENTER(trial->notes, "the runs had no standard input, since a pipe can be read only once; "
                            "see --input");
    return S_ISREG(status.st_mode) ? "/proc/self/fd/0" : "/dev/null";
}

static struct agreement judge_exit_status(const struct trial *trial)
{
    const char *expected = child_describe(&trial->first);
    if (trial->bare.other_ending)
        return (struct agreement){UNSTABLE, expected, .found = trial->bare.other_ending};
    return (struct agreement){trial->pooled.other_ending ? DIFFERS : SAME, expected,
                              .found = trial->pooled.other_ending};
}

/* Returns the exit status. Cupool is to blame for a difference only where the bare runs agree. */
static int conclude(struct trial *trial)
{
    struct side *bare = &trial->bare, *pooled = &trial->pooled;
    bare->time = spread_of(bare->seconds.at, (unsigned)bare->seconds.count);
    pooled->time = spread_of(pooled->seconds.at, (unsigned)pooled->seconds.count);
    spending_divide(&pooled->spending, pooled->time.count);
    const char *obstacle = library_obstacle(*trial->program);
    if (!pooled->statistics[ALLOCS])
        ENTER(trial->notes,
              text_printable(text("cupool saw no allocation, so it played no part%s%s",
                                  obstacle ? "; " : "", obstacle ? obstacle : "")));
    if (trial->first.status)
        ENTER(trial->notes, text("without cupool, the program %s", child_describe(&trial->first)));
    trial->exit_status = judge_exit_status(trial);
    bool differs = trial->exit_status.result == DIFFERS;
    FOR_EACH (output, trial->outputs) {
        struct agreement agreement = judge_output(output, trial->manner);
        differs |= agreement.result == DIFFERS;
        *APPEND(trial->agreements) = agreement;
    }
    if (differs)
        return STATUS_WORSE;
    bool fails_bare = trial->first.status || bare->other_ending;
    return fails_bare ? STATUS_COMMAND_FAILED : STATUS_PASSED;
}

static json_t *side_as_json(const struct side *side, bool with_statistics)
{
    json_t *object = json_pack("{sI}", "peak_host_bytes", (json_int_t)side->peak_host_bytes);
    for (int i = 0; with_statistics && i < STATISTICS; i++)
        set_number(object, statistic_keys[i], side->statistics[i]);
    if (with_statistics)
        json_object_set_new(object, "time", spending_as_json(&side->spending, false));
    struct spread time = side->time;
    json_object_set_new(object, "seconds",
                        json_pack("{sf sf sf sf sf}", "median", time.median, "mean", time.mean,
                                  "deviation", time.deviation, "least", time.least, "most",
                                  time.most));
    return object;
}

static void print_json(const struct trial *trial, int status)
{
    const struct side *bare = &trial->bare, *pooled = &trial->pooled;
    json_t *result = json_pack(
        "{si si s[] so so sf ss}", "schema", 1, "runs", bare->time.count, "notes", "bare",
        side_as_json(bare, false), "pooled", side_as_json(pooled, true), "speedup",
        bare->time.median / pooled->time.median, "speed", spread_verdict(bare->time, pooled->time));
    FOR_EACH (note, trial->notes)
        append_text(list_at(result, "notes"), note->name);
    json_object_set_new(result, "exit_status", agreement_as_json(&trial->exit_status));
    json_object_set_new(result, "output", agreement_as_json(trial->agreements.at));
    json_t *files = list_at(result, "files");
    for (size_t i = 1; i < trial->outputs.count; i++) {
        json_t *file = agreement_as_json(&trial->agreements.at[i]);
        set_text(file, "path", trial->outputs.at[i].path);
        json_array_append_new(files, file);
    }
    set_number(result, "status", (uint64_t)status);
    stream_print_whole(tree_text(result));
}

static void print_side(const struct side *side)
{
    printf("%-7s %8.3f s  %8.3f s  %-22s %s\n", side->name, side->time.median, side->time.deviation,
           text("%.3f to %.3f s", side->time.least, side->time.most),
           text_of_size(side->peak_host_bytes));
}

static void print_spending(const struct spending *spending, double speedup)
{
    printf("\nTime in calls, in a pooled run of %s:\n", text_of_time(spending->times.elapsed_ns));
    spending_print(stdout, 2, spending);
    int column = printf("%s:", speedup < GOOD_SPEEDUP ? "Why it gained little" : "What remains");
    text_print_wrapped(stdout, column, 2, advice_on(spending).text);
}

static void print_for_people(const struct trial *trial)
{
    const struct side *bare = &trial->bare, *pooled = &trial->pooled;
    printf("%-7s %10s  %10s  %-22s %s\n", "", "median", "deviation",
           text("range of %u runs", bare->time.count), "peak host memory");
    print_side(bare);
    print_side(pooled);
    printf("\nTime: %s\n", spread_verdict_text(spread_verdict(bare->time, pooled->time),
                                               bare->time.median / pooled->time.median, stdout));
    if (pooled->statistics[ALLOCS])
        printf("Peak GPU memory: the program asks for %s, and cupool reserves %s\n",
               text_of_size(pooled->statistics[PEAK_LIVE]),
               text_of_size(pooled->statistics[PEAK_RESERVED]));
    agreement_print("Exit status", &trial->exit_status);
    for (size_t i = 0; i < trial->outputs.count; i++)
        agreement_print(i ? text_printable(text("File %s", trial->outputs.at[i].path)) : "Output",
                        &trial->agreements.at[i]);
    FOR_EACH (note, trial->notes)
        printf("note: %s\n", note->name);
    if (spending_is_known(&pooled->spending))
        print_spending(&pooled->spending, bare->time.median / pooled->time.median);
}

int compare_main(int count, char **words)
{
    char **program = flags_parse_with_program(&page, count, words);
    if (given.exact && given.any_order)
        die("--exact and --any-order exclude each other; leave one out");
    unsigned runs = flags_count("runs", given.runs, 2, 5);
    unsigned warmup = flags_count("warmup", given.warmup, 0, 1);
    if (library_preloaded_for_everyone())
        die("no run would be bare, since " PRELOAD_FILE " has cupool; compare on another machine");
    struct trial trial = {program, folder_temporary(NULL),
                          .manner = {lines_mask(given.ignored), given.exact, given.any_order},
                          .bare.name = "bare", .pooled.name = "pooled"};
    APPEND(trial.outputs)->path = NULL;
    FOR_EACH (path, given.output_files)
        APPEND(trial.outputs)->path = *path;
    trial.input = choose_input(&trial);
    library_preload(); /* so that a missing library shows before any run */
    if (*library_options()->stats)
        ENTER(trial.notes, "CUPOOL_STATS was not written, since compare reads it itself");
    setenv("CUPOOL_STATS", text("%s/%%h-%%p.json", library_pattern_for(trial.folder)), true);
    setenv("CUPOOL_TIMES", "1", false);

    while (warmup--)
        run_once(&trial, &trial.bare);
    /* Bare, pooled, pooled, bare: a machine that warms up or slows down favours neither. */
    for (unsigned turn = 0; turn < 2 * runs; turn++) {
        struct side *side = (turn + 1) / 2 % 2 ? &trial.pooled : &trial.bare;
        *APPEND(side->seconds) = run_once(&trial, side);
    }

    int status = conclude(&trial);
    if (given.json)
        print_json(&trial, status);
    else
        print_for_people(&trial);
    return status;
}
