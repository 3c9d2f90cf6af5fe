#include "observe/times.h"

#include "observe/json.h"

const char *const spent_names[SPENT_KINDS] = {
    [SPENT_DEVICE_ALLOC] = "device_alloc",
    [SPENT_DEVICE_FREE] = "device_free",
    [SPENT_ASYNC_ALLOC] = "async_alloc",
    [SPENT_ASYNC_FREE] = "async_free",
    [SPENT_PINNED_ALLOC] = "pinned_alloc",
    [SPENT_PINNED_FREE] = "pinned_free",
    [SPENT_REGISTER] = "register",
    [SPENT_UNREGISTER] = "unregister",
    [SPENT_MANAGED_ALLOC] = "managed_alloc",
    [SPENT_MANAGED_FREE] = "managed_free",
    [SPENT_ARRAY_ALLOC] = "array_alloc",
    [SPENT_ARRAY_FREE] = "array_free",
    [SPENT_MAPPED_ALLOC] = "mapped_alloc",
    [SPENT_MAPPED_FREE] = "mapped_free",
    [SPENT_FREE_WAIT] = "free_wait",
    [SPENT_HMM_WAIT] = "hmm_wait",
    [SPENT_PAGEABLE_UPLOAD] = "pageable_upload",
    [SPENT_PAGEABLE_DOWNLOAD] = "pageable_download",
    [SPENT_OTHER_COPY] = "other_copy",
    [SPENT_SYNC] = "sync",
    [SPENT_SETUP] = "setup",
};

void times_emit(struct json *json, const struct times *times)
{
    json_open(json, "time");
    json_number(json, "elapsed_ns", times->elapsed_ns);
    json_open(json, "calls");
    for (int kind = 0; kind < SPENT_KINDS; kind++) {
        json_open(json, spent_names[kind]);
        json_number(json, "count", times->calls[kind].count);
        json_number(json, "ns", times->calls[kind].ns);
        json_number(json, "bytes", times->calls[kind].bytes);
        json_close(json);
    }
    json_close(json);
    json_close(json);
}
