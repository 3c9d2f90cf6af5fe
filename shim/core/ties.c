#include "core/ties.h"

#include "core/adoption.h"
#include "core/ledger.h"
#include "core/point.h"
#include "core/stream_points.h"

static struct range *published;

struct ties *ties_of(struct record *record)
{
    if (!record->ties && (record->ties = malloc(sizeof *record->ties)))
        *record->ties = (struct ties){.record = record};
    return record->ties;
}

static bool uses(const struct record *record, const struct stream *stream)
{
    for (unsigned i = 0; record->ties && i < record->ties->count; i++)
        if (record->ties->streams[i] == stream)
            return true;
    return record->has_home && record->home == stream;
}

bool ties_add_stream(struct record *record, struct stream *stream)
{
    if (uses(record, stream))
        return true;
    struct ties *ties = ties_of(record);
    struct stream **streams =
        ties ? realloc(ties->streams, (ties->count + 1) * sizeof(struct stream *)) : NULL;
    if (!streams)
        return false;
    streams[ties->count++] = stream_hold(stream);
    ties->streams = streams;
    return true;
}

bool ties_publish(struct record *record)
{
    struct ties *ties = ties_of(record);
    if (ties && !ties->by_id.size) {
        ties->by_id = (struct range){.base = record->id, .size = 1};
        ranges_insert(&published, &ties->by_id);
    }
    return ties;
}

struct record *ties_find(uint64_t id)
{
    const struct ties *ties = (struct ties *)ranges_find(published, id, 1);
    struct record *record = ties ? ties->record : NULL;

    /* It is out of the table while another thread is freeing it. */
    return record && table_find_start(&books.table, record->kind, record->address) == record
               ? record
               : NULL;
}

/* Of the driver's stream-ordered memory we have only the stream's handle, which may be reused. */
static bool has_another_stream(const struct record *record, const struct lease *lease)
{
    if (record->has_home || !record->stream)
        return false;
    if (!lease || lease->handle != record->stream || lease->handle == CU_STREAM_PER_THREAD)
        return true;
    return lease->handle == CU_STREAM_LEGACY ? books.several_contexts
                                             : streams_may_have_ended_since(record->id);
}

CUresult ties_add_points(const struct record *record, const struct lease *lease,
                         struct point **points)
{
    CUresult result = CUDA_SUCCESS;
    if (lease && !uses(record, lease->stream))
        result = stream_add_point(lease->stream, lease, record->lasting, points);
    if (!result && record->has_home)
        result = stream_add_point(record->home, lease, record->lasting, points);
    for (unsigned i = 0; !result && record->ties && i < record->ties->count; i++)
        result = stream_add_point(record->ties->streams[i], lease, record->lasting, points);
    if (!result && has_another_stream(record, lease))
        result = streams_add_device_points(record->span->device, points);
    if (result) {
        point_drop(*points);
        *points = NULL;
    }
    return result;
}

SLOW_PATH CUresult ties_await_strangers(const struct record *record, const struct context *awaited)
{
    struct point *points = NULL;
    CUresult result = CUDA_SUCCESS;
    for (unsigned i = 0; !result && i < record->ties->count; i++)
        if (record->ties->streams[i]->context != awaited)
            result = stream_add_point(record->ties->streams[i], NULL, record->lasting, &points);
    point_await(points);
    return result;
}

void ties_drop_streams(struct ties *ties)
{
    while (ties->count)
        stream_drop(ties->streams[--ties->count]);
    free(ties->streams);
    ties->streams = NULL;
}

SLOW_PATH static void cut(struct ties *ties)
{
    ledger_leave(ties->record, false);
    if (ties->by_id.size)
        ranges_remove(&published, &ties->by_id);
    if (ties->release) {
        adoption_queue(ties);
    } else {
        ties_drop_streams(ties);
        free(ties);
    }
}

void ties_cut(struct record *record)
{
    if (record->has_home)
        stream_drop(record->home);
    if (record->ties)
        cut(record->ties);
}
