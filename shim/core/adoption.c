#include "core/adoption.h"

#include "core/point.h"
#include "core/results.h"
#include "core/stream_points.h"
#include "core/tracing.h"
#include "driver/scope.h"

static struct link queue = {&queue, &queue};
static atomic_uint queued;

static CUresult adopt(struct range memory, const struct lease *lease, cupool_release release,
                      void *user)
{
    if (table_find_adopted(&books.table, memory.base, memory.size))
        return RESULT_BAD_ARGUMENT;
    struct record *record = record_passed(&books.table, KIND_ADOPTED, memory.base, memory.size,
                                          lease->context, NO_DEVICE);
    struct ties *ties = record ? ties_of(record) : NULL;
    if (!ties) {
        if (record)
            record_destroy(&books.table, record);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    ties->release = release;
    ties->user = user;
    ties->memory = memory;
    ties->context_id = lease->context->id;
    record_set_home(record, lease->stream ? stream_hold(lease->stream) : NULL);
    table_insert(&books.table, record);
    tracing_alloc(record, NOT_POOLED, lease->handle, TRACE_ORDERED);
    return CUDA_SUCCESS;
}

CUresult adoption_begin(struct range memory, CUstream stream, cupool_release release, void *user)
{
    struct lease lease;
    CUresult result = streams_lock(stream, &lease);
    if (!result)
        result = adopt(memory, &lease, release, user);
    streams_unlock(&lease);
    return result;
}

void adoption_queue(struct ties *ties)
{
    list_append(&queue, &ties->in_queue);
    queued++;
}

/* Streams are left only if the block ended with its context, and another context's may run on. */
static bool is_due(struct ties *ties, bool wait)
{
    for (unsigned i = 0; i < ties->count; i++)
        if (stream_add_point(ties->streams[i], NULL, false, &ties->points))
            return false;
    ties_drop_streams(ties);
    return !ties->points || point_has_completed(ties->points, wait);
}

/* Drops the lock meanwhile. */
static void run(struct ties *ties)
{
    struct context *context = context_find_id(ties->context_id);
    context_await_end(context);
    CUcontext handle = context && !context->dead ? context->handle : NULL;
    context_unlock(context);

    bool pushed = false;
    if (handle)
        scope_enter(handle, &pushed); /* if this fails, so will the release's own calls */
    driver_inside = false;
    ties->release(ties->user, (void *)ties->memory.base, ties->memory.size, !handle);
    driver_inside = true;
    scope_leave(pushed);
    free(ties);
    books_lock();
}

SLOW_PATH static bool release_queued(enum adoption_effort effort)
{
    /* A release that frees a block must not start on the queue again, however long that is. */
    static _Thread_local bool releasing __attribute__((tls_model("initial-exec")));
    if (releasing)
        return false;
    releasing = true;
    bool any = false;
    contexts_verify();
    books_lock();
    for (unsigned left = queued; left-- && !list_is_empty(&queue);) {
        struct ties *ties = OWNER_OF(list_pop(&queue), struct ties, in_queue);
        if (is_due(ties, effort == ADOPTION_AWAIT)) {
            unsigned others = --queued;
            run(ties);
            left += queued > others ? queued - others : 0; /* it has freed more */
            any = true;
            continue;
        }
        list_append(&queue, &ties->in_queue);
        if (effort == ADOPTION_NEXT)
            break;
    }
    books_unlock();
    releasing = false;
    return any;
}

bool adoption_release(enum adoption_effort effort)
{
    return queued && release_queued(effort);
}
