#include "memory/record_end.h"

#include "debug/audit.h"
#include "diagnostics/site_totals.h"
#include "driver/own_call.h"
#include "memory/adoption.h"
#include "sync/fence.h"
#include "waits/visible_memory.h"
#include "waits/visible_work.h"

SLOW_PATH static void end_extras(struct record *record)
{
    site_totals_leave(record, false);
    if (record->extras->adoption)
        adoption_queue(record->extras);
    users_drop(&record->extras->users);
}

void record_end(struct record *record)
{
    ASSERT_LOCKED();
    if (record->has_home)
        stream_drop(record->home);
    if (record->extras)
        end_extras(record);
    record_destroy(&state.table, record);
}

static void end_freed(struct record *record)
{
    if (!record->block && !record->is_cached && record->kind != KIND_ADOPTED)
        state.table.counters.driver_frees++;
    record_end(record);
}

SLOW_PATH static void keep_for_graphs(struct context *context, struct record *record)
{
    site_totals_leave(record, false);
    record->next = context->graph_blocks;
    context->graph_blocks = record;
}

SLOW_PATH static void end_refused(struct record *record, const struct context *context,
                                  CUresult result)
{
    bool outlives_contexts = !record->block && !record->span->context;
    bool is_gone = context && context->dead && !outlives_contexts;
    if (is_gone || (record->block && !record->span->listed)) {
        record_end(record);
        return;
    }
    table_insert(&state.table, record);
    tracing_alloc(record, record->block ? record->span->backing : NOT_POOLED, NULL, TRACE_RETURNS);
    if (kind_is_visible(record->kind)) { /* work on it has gone unnoticed meanwhile */
        visible_add(record);
        visible_work_doze();
    }
    audit_refusal(record->kind, record->address, result);
}

/* A block that was given back may be in use again, and its slab gone: this looks at neither. */
void record_end_free(struct record *record, struct context *context, CUresult result)
{
    if (result)
        end_refused(record, context, result);
    else if (!record->captured)
        end_freed(record);
    else if (context && !context->dead)
        keep_for_graphs(context, record);
    else
        record_end(record);
}

/* A block that the end of its context takes was never freed. */
void record_end_unfreed(struct record *record)
{
    bool leaked = record->span->context && record->span->context->dead;
    site_totals_leave(record, leaked);
    tracing_free(record, leaked || state.table.contexts_ending ? HOW_LEAKED : HOW_UNSEEN, NULL);
    record_end(record);
}

struct call record_end_call(const struct record *record)
{
    return (struct call){record->kind == KIND_PINNED ? CALL_cuMemFreeHost : CALL_cuMemFree_v2,
                         .word = {record->address}};
}

static CUresult forward_unlocking(const struct call *call)
{
    CUresult result;
    UNLOCKED(fence_pay(); result = driver_forward(call));
    return result;
}

CUresult record_end_by_call_unlocking(const struct record *record, const struct call *call)
{
    if (!record->block)
        return forward_unlocking(call);
    struct span *span = record->span;
    struct slab *slab = record->block->slab;

    /* It leaves the table first, because the driver may hand the address out at once. */
    bool was_listed = span->listed;
    table_remove_slab(&state.table, span);
    CUresult result = forward_unlocking(call);
    if (!result) {
        state.table.counters.driver_frees++;
        slabs_drop(record_pool(record), slab);
    } else if (was_listed && !span->context->dead) {
        table_add_slab(&state.table, span, slab->base);
    }
    return result;
}

CUresult record_end_at_driver_unlocking(const struct record *record)
{
    struct call call = record_end_call(record);
    struct own_call saved;
    UNLOCKED(own_call_begin(&saved, NULL));
    CUresult result = record_end_by_call_unlocking(record, &call);
    UNLOCKED(own_call_end(&saved, result));
    return result;
}

static CUresult free_graph_block_unlocking(const struct context *context, struct record *record)
{
    CUresult result = users_await_others_unlocking(record, context);
    if (!result && record_is_reusable_as_it_is(record))
        slabs_give(record_pool(record), record->block);
    else if (!result && record->kind != KIND_ADOPTED)
        result = record_end_at_driver_unlocking(record);
    return result;
}

CUresult record_end_graph_blocks_unlocking(struct context *context, struct record *records,
                                           CUresult waited)
{
    CUresult result = waited;
    for (struct record *record = records, *next; record; record = next) {
        next = record->next;
        if (!result)
            result = free_graph_block_unlocking(context, record);
        if (result)
            keep_for_graphs(context, record);
        else
            end_freed(record);
    }
    return result;
}

void record_end_context(struct context *context)
{
    tracing_mark(TRACE_CONTEXT_END, context->number);
    for (struct record *record; (record = context->graph_blocks);) {
        context->graph_blocks = record->next;
        record_end(record);
    }
}
