/*
 * What stands in for the driver and the GPU under the library's own pools: devices that only count
 * bytes, and streams whose work is done when the trace says so.
 */
#pragma once

#include "core/ranges.h"
#include "trace/trace.h"

enum { MOST_CONTEXTS = 1024, MOST_STREAMS = 4096 };

struct model_device {
    uint64_t total; /* what a share is of */
    uint64_t room;  /* the limit, or the total, less what is reserved */
    struct pool_budget budget;
};

struct model_store {
    struct pool pool;
    struct machine *machine;
    struct model_context *context;
    int16_t device;
    struct link kept; /* the blocks that a graph may use */
};

struct model_context {
    struct link link;
    uint32_t number;
    uint64_t held; /* blocks that are live, or still being freed */
    struct model_store *stores[STORES];
    struct range *streams;
};

struct machine {
    const struct options *options;
    struct counters counters;
    struct model_device devices[TRACE_MOST_DEVICES];
    struct pool_budget pinned;
    struct link contexts;
    unsigned context_count, stream_count;
    uint64_t time, next_address;
    uint64_t frees, all_done; /* all work before that many frees is done */
    bool is_hooked, is_quiet;
    bool guesses_done; /* the trace cannot say when a parked block's work ends */

    /* If set, it is told of each slab that comes or goes. */
    void (*on_slab)(const struct event *event, void *argument);
    void *argument;
};

void machine_set_device(struct machine *machine, int ordinal, uint64_t total, bool is_bounded);

/* False if the device, which may be -1, has no room. */
bool machine_reserve(struct machine *machine, int device, uint64_t size);
void machine_unreserve(struct machine *machine, int device, uint64_t size);

/* The pool for this block, made on first use. Null if there are too many contexts. */
struct model_store *machine_store(struct machine *machine, const struct allocation *block);

/* Null if it has no pool. */
struct model_context *machine_find_context(struct machine *machine, uint32_t number);

/* Its slabs vanish, with any blocks in them. */
void machine_end_context(struct machine *machine, struct model_context *context);

/* Calls `act` for each pool on the device, or with -1 for every pool. */
void machine_each_store(struct machine *machine, int device,
                        void (*act)(struct model_store *store));
