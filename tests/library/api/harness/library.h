/* cupool's calls, however the program came by them: found.c looks them up, linked.c links them. */
#pragma once

#include <cupool.h>
#include <stdbool.h>

/* clang-format off */
#define TABLE_CALLS(X) \
    X(status_text) X(driver_error) X(alloc) X(free) X(record_stream) X(query) X(get_deleter) \
    X(record_context) X(adopt) X(collect) X(trim) X(get_statistics) X(get_usage) X(reset_peak) \
    X(scope_begin) X(scope_end) X(get_scope) X(journal_begin) X(journal_take) X(journal_end) \
    X(journal_sites) X(sleep) X(wake)
#define FRAMEWORK_CALLS(X) \
    X(torch_alloc) X(torch_free) X(torch_record_stream) X(torch_empty_cache) X(cupy_alloc) \
    X(cupy_free)
/* clang-format on */

struct library {
#define MEMBER(name) __typeof__(cupool_##name) *(name);
    TABLE_CALLS(MEMBER)
    FRAMEWORK_CALLS(MEMBER)
#undef MEMBER
    void *handle;            /* from dlopen(), or null */
    const cupool_api *table; /* what cupool_find() gave */
    bool is_hooked;
};

extern struct library cupool;

/* Fills in `cupool`, and makes no CUDA call. */
void library_open(void);
