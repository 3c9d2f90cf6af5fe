/*
 * The frees of pooled blocks. A free takes time, and meanwhile no other thread can have its block;
 * so it lasts until the trace tells how it ended.
 */
#pragma once

#include "replay/machine.h"

enum { MOST_PENDING = 256 };

struct frees {
    struct pending {
        struct block *block;
        uint64_t thread, stream, number; /* among the trace's frees */
        uint64_t address, size;          /* as the trace has them */
        enum trace_how how;
    } pending[MOST_PENDING];
    unsigned count;
    uint64_t keeping; /* the thread whose free has no block to give back, or zero */
};

void frees_begin(struct frees *frees, const struct event *event, struct block *block);

/* For an EVENT_ORDER or EVENT_WAIT. */
void frees_end(struct frees *frees, struct counters *counters, const struct event *event);

/* Ends those that are under way in the context. */
void frees_end_in(struct frees *frees, const struct model_context *context);

/* Undoes the thread's free; null if none of this block is under way. */
struct block *frees_take_back(struct frees *frees, const struct event *event);
