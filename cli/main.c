#include "commands.h"

#include "common/text.h"

#include <errno.h>
#include <string.h>

static const struct command {
    const char *name;
    int (*run)(int count, char **words);
    const char *purpose; /* null if it is not for people */
} commands[] = {
    {"run", run_main, "Run a program under cupool"},
    {"compare", compare_main, "Is it the same, and faster, under cupool?"},
    {"check", check_main, "Has its use of GPU memory got worse?"},
    {"replay", replay_main, "Try other options on a trace, with no GPU"},
    {"report", report_main, "Show where the memory of a traced run went"},
    {"diff", diff_main, "What grew between two traces or baselines, and where?"},
    {"top", top_main, "Watch the memory of your running processes"},
    {"metrics", metrics_main, "Print their figures for Prometheus"},
    {"sleep", sleep_main, "Have a process lend its GPU memory to others"},
    {"wake", wake_main, "Have it take that memory back"},
    {"info", info_main, "Show the driver, the devices and the options in force"},
    {"pytest-sites", pytest_sites_main, NULL},
    {0},
};

static void print_help(FILE *to)
{
    fputs("Usage: cupool COMMAND [OPTION...] [-- PROGRAM [ARGUMENT...]]\n\n"
          "A caching memory pool under unmodified CUDA programs.\n\nCommands:\n",
          to);
    for (const struct command *command = commands; command->name; command++)
        if (command->purpose)
            fprintf(to, "  %-9s %s\n", command->name, command->purpose);
    fputs("\nExamples:\n"
          "  cupool run --summary -- ./solver\n"
          "  cupool compare -- ./solver\n"
          "  cupool check --baseline memory.json --update -- ctest -j8\n\n"
          "See cupool COMMAND --help for each one's options, and cupool --version.\n",
          to);
}

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
}

static int dispatch(int count, char **words)
{
    if (!strcmp(*words, "--version")) {
        puts("cupool " CUPOOL_VERSION);
        return 0;
    }
    if (asks_for_help(*words)) {
        if (count > 1 && !asks_for_help(words[1]))
            return dispatch(2, (char *[]){words[1], "--help", NULL});
        print_help(stdout);
        return 0;
    }
    for (const struct command *command = commands; command->name; command++)
        if (!strcmp(*words, command->name))
            return command->run(count, words);
    die("\"%s\" is not a command; see cupool --help", *words);
}

int main(int count, char **words)
{
    if (count < 2) {
        print_help(stderr);
        return STATUS_ERROR;
    }
    json_set_alloc_funcs(allocate, free);
    int status = dispatch(count - 1, words + 1);
    if (fflush(stdout) || ferror(stdout))
        die("cannot write to standard output: %s", strerror(errno));
    return status;
}
