#include "memory/stream_alloc.h"

#include "cache/decay.h"
#include "debug/audit.h"
#include "driver/own_call.h"
#include "memory/adoption.h"
#include "memory/alloc.h"
#include "memory/from_pool.h"
#include "memory/record_end.h"
#include "streams/stream_events.h"
#include "sync/discovery.h"
#include "sync/wait.h"

/* A capture elsewhere is no reason to refuse a stream-ordered allocation. */
static CUresult alloc_in(const struct context *context, const struct request *request)
{
    discover_ended_contexts();
    return OWN_CALL(context->handle, alloc_request(request));
}

SLOW_PATH static CUresult alloc_slowly_unlocking(struct context *context, struct request request)
{
    struct call call = {CALL_cuMemAlloc_v2, .word = {(uintptr_t)request.out, request.size}};
    request.call = &call;
    CUresult result;
    UNLOCKED(result = alloc_in(context, &request));
    if (result != CUDA_ERROR_OUT_OF_MEMORY || !context->driver_frees_pending)
        return result;
    context->driver_frees_pending = false;
    if (!wait_despite_captures_unlocking(context))
        UNLOCKED(result = alloc_in(context, &request));
    return result;
}

CUresult stream_alloc(uint64_t *address, uint64_t size, CUstream stream, bool lasting)
{
    struct named_stream named;
    CUresult result = stream_name_lock(stream, &named);
    struct request request = {.kind = KIND_DEVICE,
                              .backing = BACKING_DEVICE,
                              .size = size,
                              .out = address,
                              .stream = stream,
                              .named = &named,
                              .lasting = lasting};
    if (!result && !from_pool_reuse_unlocking(named.context, &request))
        result = alloc_slowly_unlocking(named.context, request);
    stream_unlock(&named);
    return result;
}

static CUresult why_none_at(uint64_t address)
{
    if (table_find_innermost(&state.table, address))
        return RESULT_BAD_ARGUMENT;
    return table_find_slab(&state.table, address) ? RESULT_NOT_LIVE : RESULT_FOREIGN;
}

/* Registered memory is its owner's to free. */
static struct record *find_start(uint64_t address)
{
    struct record *record = table_find_adopted_start(&state.table, address);
    if (!record)
        record = table_find_start(&state.table, KIND_DEVICE, address);
    return record && record->kind != KIND_REGISTERED ? record : NULL;
}

static CUresult add_user(struct record *record, const struct named_stream *named, bool lasting)
{
    record->lasting &= lasting;
    if (!named->stream)
        record->captured = true;
    else if (!users_add(record, named->stream))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return CUDA_SUCCESS;
}

CUresult stream_record_use(uint64_t address, CUstream stream, bool lasting)
{
    struct named_stream named;
    CUresult result = stream_name_lock(stream, &named);
    struct record *record = table_find_innermost(&state.table, address);
    if (!record)
        result = table_find_slab(&state.table, address) ? RESULT_NOT_LIVE : CUDA_SUCCESS;
    else if (!result)
        result = add_user(record, &named, lasting);
    stream_unlock(&named);
    return result;
}

uint64_t stream_address_of_id(uint64_t id)
{
    discover_ended_contexts();
    state_lock();
    const struct record *record = table_find_id(&state.table, id);
    uint64_t address = record ? record->address : 0;
    state_unlock();
    return address;
}

CUresult stream_record_use_of_id(uint64_t id, CUstream stream)
{
    struct named_stream named;
    CUresult result = stream_name_lock(stream, &named);
    struct record *record = table_find_id(&state.table, id);
    if (!record)
        result = RESULT_NOT_LIVE;
    else if (!result)
        result = add_user(record, &named, false);
    stream_unlock(&named);
    return result;
}

CUresult stream_list_id(uint64_t address, uint64_t *id)
{
    discover_ended_contexts();
    state_lock();
    struct record *record = find_start(address);
    CUresult result = CUDA_SUCCESS;
    if (!record)
        result = why_none_at(address);
    else if (table_list_id(&state.table, record))
        *id = record->id;
    else
        result = CUDA_ERROR_OUT_OF_MEMORY;
    state_unlock();
    return result;
}

/* The one stream that uses the block, if it can have it again at once. */
static struct stream *sole_user(const struct record *record, const struct named_stream *named)
{
    struct stream *home = record->has_home ? record->home : NULL;
    struct stream *stream = named ? named->stream : home;
    if (!record->block || record->kind != KIND_DEVICE || record_user_count(record) || !stream ||
        (home && home != stream) || stream->context != record->span->context)
        return NULL;
    return named || (stream_is_followed(stream) && !capture_is_open()) ? stream : NULL;
}

static bool give_to_stream_unlocking(const struct record *record, const struct named_stream *named)
{
    struct stream *stream = sole_user(record, named);
    if (!stream)
        return false;
    struct pool *pool = record_pool(record);
    if (!stream->cache && !(stream->cache = stream_cache_create(pool, stream)))
        return false;
    stream_cache_give(pool, stream->cache, record->block);
    if (tracing_is_on())
        tracing_outcome(OUTCOME_STREAM_CACHE);
    if (named && (!stream_is_followed(stream) || capture_is_open()))
        stream_cover_named_unlocking(pool, named);
    state.table.counters.parks++;
    return true;
}

/* The program's stream must not be made to wait for others. A lone event is its own. */
static CUresult free_async_behind_unlocking(const struct record *record, struct context *context,
                                            const struct named_stream *named,
                                            const struct event *events)
{
    CUstream stream = named && !(events && events->next) ? named->handle : NULL;
    CUresult result = CUDA_SUCCESS;
    if (!stream) {
        UNLOCKED(result = own_stream(context, OWN_FOR_FREES, &stream));
        if (!result)
            result = event_precede_unlocking(events, stream);
    }
    if (!result)
        UNLOCKED(result = OWN_CALL(NULL, DRIVER(cuMemFreeAsync)(record->address, stream)));
    if (!result)
        context->driver_frees_pending = true;
    return result;
}

static CUresult pass_on_unlocking(const struct record *record, struct context *context,
                                  const struct named_stream *named, struct event *events)
{
    if (context && (record->kind == KIND_DEVICE || !record->span->context)) {
        CUresult result =
            free_async_behind_unlocking(record, named ? named->context : context, named, events);
        event_drop(events);
        return result;
    }
    event_await_unlocking(events);
    CUresult result = record_end_at_driver_unlocking(record);
    if (!result && record->block)
        tracing_outcome(OUTCOME_DROPPED);
    return result;
}

SLOW_PATH static CUresult free_behind_events_unlocking(struct record *record,
                                                       struct context *context,
                                                       const struct named_stream *named)
{
    struct event *events = NULL;
    CUresult result = users_add_events_unlocking(record, named, &events);
    if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
        record->captured = true;
        if (record->block)
            tracing_outcome(OUTCOME_KEPT);
        return CUDA_SUCCESS;
    }
    if (result)
        return result;
    if (record->kind == KIND_ADOPTED) {
        adoption_wait_for(record->extras, events);
        return CUDA_SUCCESS;
    }
    if (!record_is_reusable_as_it_is(record))
        return pass_on_unlocking(record, context, named, events);
    uint64_t user = record_user_count(record) ? record->extras->users.streams[0]->by_id.base : 0;
    event_park(record, QUEUES_OF_SHARED_BLOCKS | user, events);
    return CUDA_SUCCESS;
}

static void trace_free(const struct record *record, const struct named_stream *named)
{
    const struct stream *home = record->has_home ? record->home : NULL;
    enum trace_how how = HOW_ORDERED;
    if (record->captured)
        how = HOW_CAPTURED;
    else if (record_user_count(record) || (named && home && home != named->stream))
        how = HOW_ASYNC;
    CUstream stream = home ? home->handle : NULL;
    tracing_free(record, how, named ? named->handle : stream);
}

CUresult stream_free_record_unlocking(struct record *record, const struct named_stream *named)
{
    struct context *context = context_hold(record->span->context);
    if (!context) /* somewhere to keep it for a graph */
        context = named ? context_hold(named->context) : context_find_primary(record->span->device);
    table_remove(&state.table, record);
    if (named && !named->stream)
        record->captured = true;
    if (tracing_is_on())
        trace_free(record, named);
    CUresult result = CUDA_SUCCESS;
    if (!record->captured && !give_to_stream_unlocking(record, named))
        result = free_behind_events_unlocking(record, context, named);
    state.async_frees++;
    record_end_free(record, context, result);
    context_drop(context);
    return result;
}

CUresult stream_free(uint64_t address, uint64_t size, CUstream stream)
{
    if (state.audits)
        audit_free(KIND_DEVICE, address, size);
    if (state.several_contexts)
        discover_ended_contexts();
    struct named_stream named;
    CUresult result = stream_name_lock(stream, &named);
    struct record *record = find_start(address);
    if (!record) {
        result = why_none_at(address);
        state.table.counters.bad_frees++;
        audit_refusal(KIND_DEVICE, address, CUDA_ERROR_INVALID_VALUE);
    } else if (!result) {
        if (size != ANY_SIZE && size != record->size)
            state.table.counters.wrong_sizes++;
        result = stream_free_record_unlocking(record, &named);
    }
    stream_unlock(&named);
    decay_arm();
    return result;
}

SLOW_PATH CUresult stream_free_adopted(uint64_t address)
{
    state_lock();
    struct record *record = table_find_adopted_start(&state.table, address);
    struct context *context = record ? context_hold(record->span->context) : NULL;
    CUresult result = CUDA_SUCCESS;
    if (context)
        UNLOCKED(result = dummy_free(context));
    record = table_find_adopted_start(&state.table, address);
    if (!result)
        result = record ? stream_free_record_unlocking(record, NULL) : CUDA_ERROR_INVALID_VALUE;
    context_unlock(context);
    if (!result)
        adoption_release(ADOPTION_AWAIT);
    return result;
}
