/* The C API as a table of calls, for a program that finds cupool at run time. */
#include "hooks/api.h"

#include "lifecycle/start.h"

API const cupool_api *cupool_get_api(void)
{
    static const cupool_api api = {
        .size = sizeof api,
        .version = CUPOOL_VERSION,
        .status_text = cupool_status_text,
        .driver_error = cupool_driver_error,
        .alloc = cupool_alloc,
        .free = cupool_free,
        .record_stream = cupool_record_stream,
        .query = cupool_query,
        .get_deleter = cupool_get_deleter,
        .record_context = cupool_record_context,
        .adopt = cupool_adopt,
        .collect = cupool_collect,
        .trim = cupool_trim,
        .get_statistics = cupool_get_statistics,
        .get_usage = cupool_get_usage,
        .reset_peak = cupool_reset_peak,
        .scope_begin = cupool_scope_begin,
        .scope_end = cupool_scope_end,
        .get_scope = cupool_get_scope,
        .journal_begin = cupool_journal_begin,
        .journal_take = cupool_journal_take,
        .journal_end = cupool_journal_end,
        .journal_sites = cupool_journal_sites,
        .sleep = cupool_sleep,
        .wake = cupool_wake,
    };
    return process_is_disabled() ? NULL : &api;
}
