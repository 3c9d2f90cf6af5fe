#include "replaying.h"

#include "harness.h"
#include "replay/replay.h"
#include "replay/settings.h"

#include <string.h>

struct trial {
    const struct reading *reading;
    json_t *changes;
};

static void check_statistics(const struct replay *replay, const char *text,
                             const struct reading *reading)
{
    json_t *statistics = json_loads(text, 0, NULL);
    REQUIRE(statistics);
    uint64_t live = number_at(statistics, "live_bytes");
    uint64_t peak = number_at(statistics, "peak_live_bytes");
    uint64_t reserved = number_at(statistics, "reserved_bytes");
    REQUIRE(replay->failed_allocs
                ? live <= reading->live_bytes && peak <= reading->peak_live_bytes
                : live == reading->live_bytes && peak == reading->peak_live_bytes);
    REQUIRE(peak <= number_at(statistics, "peak_reserved_bytes"));
    REQUIRE(live + number_at(statistics, "cached_bytes") + number_at(statistics, "parked_bytes") <=
            reserved);
}

static void replay_all(void *argument)
{
    const struct trial *trial = argument;
    struct trace *trace = trace_open(trial->reading->path, false);
    struct options options;
    struct event event = {0};
    bool more = trace_next(trace, &event);
    settings_in_force(&options, trace, trial->changes);
    struct replay *replay = replay_begin(trace, &options, 0);
    for (; more; more = trace_next(trace, &event))
        replay_take(replay, &event);
    check_statistics(replay, replay_finish(replay), trial->reading);
    replay_end(replay);
    trace_close(trace);
}

void replaying_check(const struct reading *reading, size_t choice)
{
    static const char *const changes[] = {"log=warn",   "split=0",      "limit=40M",
                                          "free=defer", "max-cached=0", "decay=0,guard=4K",
                                          "fail-at=2"};
    struct trial trial = {reading,
                          settings_parse(changes[choice % (sizeof changes / sizeof *changes)])};
    int status = status_of(replay_all, &trial);

    /* Only a replay follows the contexts. */
    REQUIRE(status < 0 || (status == STATUS_ERROR && strstr(last_errors(), "context")));
}
