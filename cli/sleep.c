/* cupool sleep and cupool wake: have a running process give its GPU memory up, or take it back. */
#include "commands.h"

#include "common/flags.h"
#include "common/tree.h"
#include "top/ringing.h"

#include <limits.h>

static bool wants_json;

static const struct flag flags[] = {
    {"json", NULL, "Print the answers as JSON.", .is_set = &wants_json},
    {0},
};

static const struct usage_page pages[] = {
    [BELL_SLEEP] = {"sleep [OPTION...] PID...",
                    "Has each process move its GPU memory to the host, once its work has ended.\n"
                    "It must be your own, and have been started with CUPOOL_SLEEP=manual or with\n"
                    "a time. Its next call that needs the memory wakes it.",
                    "  cupool run --sleep manual -- ./server &\n"
                    "  cupool sleep $!\n",
                    "  0 all are asleep; 1 one stays awake; 125 one cannot be reached\n", flags},
    [BELL_WAKE] = {"wake [OPTION...] PID...",
                   "Has each sleeping process take its GPU memory back now, ahead of its next\n"
                   "request. It waits for room for as long as its own CUPOOL_WAKE_TIMEOUT.",
                   "  cupool wake $(pgrep -f llama-server)\n",
                   "  0 all are awake; 1 one sleeps on; 125 one cannot be reached\n", flags},
};

static int pid_in(const char *word)
{
    uint64_t pid;
    if (!value_parse_count(word, &pid) || !pid || pid > INT_MAX)
        die("\"%s\" is not a process id", text_of_name(word));
    return (int)pid;
}

static int ask_all(enum bell_request request, int count, char **words)
{
    char **pids = flags_parse(&pages[request], count, words);
    if (!*pids)
        die("%s needs the id of a process; see cupool %s --help", *words, *words);
    for (char **word = pids; *word; word++)
        pid_in(*word);

    int status = STATUS_PASSED;
    json_t *listing = json_pack("{si s[]}", "schema", 1, "processes");
    for (; *pids; pids++) {
        int pid = pid_in(*pids);
        struct reply reply = ringing_ask(pid, request);
        json_array_append_new(list_at(listing, "processes"),
                              json_pack("{si sb sb ss}", "pid", pid, "is_reached", reply.is_reached,
                                        "is_done", reply.is_done, "answer", reply.words));
        if (!reply.is_done) {
            complain("process %d: %s", pid, reply.words);
            status = reply.is_reached && status != STATUS_ERROR ? STATUS_WORSE : STATUS_ERROR;
        } else if (!wants_json) {
            printf("process %d: %s\n", pid, reply.words);
        }
    }
    if (wants_json) {
        json_dumpf(listing, stdout, JSON_INDENT(2));
        putchar('\n');
    }
    return status;
}

int sleep_main(int count, char **words)
{
    return ask_all(BELL_SLEEP, count, words);
}

int wake_main(int count, char **words)
{
    return ask_all(BELL_WAKE, count, words);
}
