#include "memory/request.h"

#include "diagnostics/tracing.h"
#include "streams/stream.h"
#include "waits/visible_memory.h"

struct stream *request_home(const struct request *request)
{
    return request->named ? request->named->stream : NULL;
}

void request_insert(struct record *record, const struct request *request, enum backing_id asked)
{
    if (request->named)
        record_set_home(record, stream_hold(request_home(request)));
    record->lasting = request->lasting;
    table_insert(&state.table, record);
    if (tracing_is_on())
        tracing_alloc(record, asked, request->stream, request->named ? TRACE_ORDERED : 0);
    if (kind_is_visible(record->kind))
        visible_add(record);
}
