#include "observe/counters.h"

#include "observe/json.h"
#include "observe/log.h"
#include "observe/output.h"
#include "observe/times.h"

#include <errno.h>
#include <stdlib.h>

enum { SCHEMA = 1 };

const char *const kind_names[KINDS] = {
    [KIND_DEVICE] = "device",   [KIND_ASYNC] = "async",           [KIND_PINNED] = "pinned",
    [KIND_MANAGED] = "managed", [KIND_REGISTERED] = "registered", [KIND_MAPPED] = "mapped",
    [KIND_ARRAY] = "array",     [KIND_ADOPTED] = "adopted",
};

const char *const reason_names[WAIT_REASONS] = {
    [WAIT_MODE] = "mode",       [WAIT_OLD_DRIVER] = "old_driver",
    [WAIT_SHARED] = "shared",   [WAIT_HOST_MEMORY] = "host_memory",
    [WAIT_MANAGED] = "managed", [WAIT_CALLBACK] = "callback",
    [WAIT_GRAPH] = "graph",     [WAIT_LAST_BLOCK] = "last_block",
    [WAIT_CAPTURE] = "capture", [WAIT_TRIM] = "trim",
    [WAIT_FILL] = "fill",       [WAIT_FAULT] = "fault",
    [WAIT_EXITING] = "exiting", [WAIT_THREADS] = "threads",
    [WAIT_STREAMS] = "streams", [WAIT_UNWATCHED] = "unwatched",
};

static void emit_usage(struct json *json, const struct usage *usage)
{
    json_number(json, "allocs", usage->allocs);
    json_number(json, "frees", usage->allocs - usage->live_blocks);
    json_number(json, "live_blocks", usage->live_blocks);
    json_number(json, "live_bytes", usage->live_bytes);
    json_number(json, "peak_live_bytes", usage->peak_live_bytes);
}

void counters_emit(struct json *json, const struct counters *counters)
{
    json_number(json, "schema", SCHEMA);
    emit_usage(json, &counters->total);
    json_number(json, "failed_allocs", counters->failed_allocs);
    json_number(json, "reserved_bytes", counters->reserved_bytes);
    json_number(json, "peak_reserved_bytes", counters->peak_reserved_bytes);
    json_number(json, "cached_bytes", counters->cached_bytes);
    json_number(json, "parked_bytes", counters->parked_bytes);
    json_number(json, "driver_allocs", counters->driver_allocs);
    json_number(json, "driver_frees", counters->driver_frees);
    json_number(json, "pool_hits", counters->pool_hits);
    json_number(json, "compactions", counters->compactions);
    json_number(json, "sleeps", counters->sleeps);
    json_number(json, "wakes", counters->wakes);
    json_number(json, "sleeping_bytes", counters->sleeping_bytes);
    json_number(json, "spilled_bytes", counters->spilled_bytes);
    json_number(json, "peak_spilled_bytes", counters->peak_spilled_bytes);
    json_number(json, "fences", counters->fences);
    json_number(json, "quiet_frees", counters->quiet_frees);
    json_number(json, "parks", counters->parks);
    json_number(json, "stale_records", counters->stale_records);
    json_number(json, "bad_frees", counters->bad_frees);
    json_number(json, "wrong_sizes", counters->wrong_sizes);
    json_open(json, "waits");
    for (int reason = 0; reason < WAIT_REASONS; reason++)
        json_number(json, reason_names[reason], counters->waits[reason]);
    json_close(json);
    json_open(json, "kinds");
    for (int kind = 0; kind < KINDS; kind++) {
        json_open(json, kind_names[kind]);
        emit_usage(json, &counters->kinds[kind]);
        json_close(json);
    }
    json_close(json);
}

void counters_emit_scope(struct json *json, const char *name, const struct scope_counts *scope)
{
    json_open(json, name);
    json_number(json, "count", scope->count);
    json_number(json, "allocs", scope->allocs);
    json_number(json, "peak_live_bytes", scope->peak_live_bytes);
    json_number(json, "peak_growth_bytes", scope->peak_growth_bytes);
    json_number(json, "left_bytes", scope->left_bytes);
    json_close(json);
}

char *counters_format(const struct counters *counters, const struct scope *scopes)
{
    return counters_format_run(counters, scopes, (struct staged){0}, NULL);
}

char *counters_format_run(const struct counters *counters, const struct scope *scopes,
                          struct staged staged, const struct times *times)
{
    struct json_draft draft;
    if (!json_draft_open(&draft))
        return NULL;
    counters_emit(&draft.json, counters);
    json_open(&draft.json, "scopes");
    for (const struct scope *scope = scopes; scope; scope = scope->next)
        counters_emit_scope(&draft.json, scope->name, &scope->figures);
    json_close(&draft.json);
    if (staged.copies) {
        json_open(&draft.json, "staged");
        json_number(&draft.json, "copies", staged.copies);
        json_number(&draft.json, "bytes", staged.bytes);
        json_close(&draft.json);
    }
    if (times)
        times_emit(&draft.json, times);
    return json_draft_close(&draft, true);
}

void counters_write(const char *text, const char *path)
{
    if (!text || !output_write(path, text))
        log_line(LOG_WARN, "cannot write CUPOOL_STATS to \"%.700s\": %s", path,
                 output_fault(text ? errno : ENOMEM));
}
