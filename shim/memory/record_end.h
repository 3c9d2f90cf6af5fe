/*
 * Where every record ends, once it has left the table. Under the state's lock.
 *
 * A freed block that a captured graph may still use becomes one of its context's *graph blocks*.
 * Nothing tells us when a graph has run for the last time, so they wait for the program's word.
 */
#pragma once

#include "state/context.h"

void record_end(struct record *record);

/* After a free in that context: a refused record returns to the table, and a graph's is kept. */
void record_end_free(struct record *record, struct context *context, CUresult result);

/* For the table's listener: a record that ends with no free. */
void record_end_unfreed(struct record *record);

/* Whether its pool can have it back. A managed block would have to be cleared first. */
static inline bool record_is_reusable_as_it_is(const struct record *record)
{
    return record->block && record->kind != KIND_MANAGED;
}

/* The call that frees any other record. The second makes it, in spite of any capture. */
struct call record_end_call(const struct record *record);
CUresult record_end_at_driver_unlocking(const struct record *record);

/* The same by the program's call. For a managed block, success ends its slab and its span too. */
CUresult record_end_by_call_unlocking(const struct record *record, const struct call *call);

/*
 * Frees a list that was taken from the context's `graph_blocks` before waiting for it. If that wait
 * has failed, or once a free does, the rest are put back.
 */
CUresult record_end_graph_blocks_unlocking(struct context *context, struct record *records,
                                           CUresult waited);

/* For the state's on_context_end. */
void record_end_context(struct context *context);
