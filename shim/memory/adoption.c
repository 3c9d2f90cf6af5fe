#include "memory/adoption.h"

#include "driver/own_call.h"
#include "streams/stream_events.h"
#include "sync/discovery.h"
#include "sync/hold.h"

/* It outlasts its record, until the release has run. */
struct adoption {
    cupool_release release;
    void *user;
    struct range memory;
    unsigned long long context_id;

    struct link in_queue;
    struct users users;
    struct event *events;
};

static struct {
    struct link adoptions;
    atomic_uint length;
} queue = {.adoptions = {&queue.adoptions, &queue.adoptions}};

static CUresult adopt(struct adoption wanted, const struct named_stream *named)
{
    if (table_find_adopted(&state.table, wanted.memory.base, wanted.memory.size))
        return RESULT_BAD_ARGUMENT;
    struct record *record = record_passed(&state.table, KIND_ADOPTED, wanted.memory.base,
                                          wanted.memory.size, named->context, NO_DEVICE);
    if (!record)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (!record_extras(record) || !(record->extras->adoption = malloc(sizeof wanted))) {
        record_destroy(&state.table, record);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    wanted.context_id = named->context->id;
    *record->extras->adoption = wanted;
    record_set_home(record, stream_hold(named->stream));
    table_insert(&state.table, record);
    tracing_alloc(record, NOT_POOLED, named->handle, TRACE_ORDERED);
    return CUDA_SUCCESS;
}

CUresult adoption_begin(struct range memory, CUstream stream, cupool_release release, void *user)
{
    struct named_stream named;
    CUresult result = stream_name_lock(stream, &named);
    if (!result)
        result = adopt((struct adoption){release, user, .memory = memory}, &named);
    stream_unlock(&named);
    return result;
}

void adoption_wait_for(struct extras *extras, struct event *events)
{
    extras->adoption->events = events;
    users_drop(&extras->users);
}

void adoption_queue(struct extras *extras)
{
    ASSERT_LOCKED();
    extras->adoption->users = extras->users;
    extras->users = (struct users){0};
    list_append(&queue.adoptions, &extras->adoption->in_queue);
    queue.length++;
}

/* Users are left only if the block ended with its context, and another context's may run on. */
static bool is_due_unlocking(struct adoption *adoption, bool wait)
{
    for (unsigned i = 0; i < adoption->users.count; i++)
        if (stream_add_event_unlocking(adoption->users.streams[i], NULL, false, &adoption->events))
            return false;
    users_drop(&adoption->users);
    return !adoption->events || event_has_completed_unlocking(adoption->events, wait);
}

/* The release is the program's own code. A null context has ended. */
static void call_release(const struct adoption *adoption, CUcontext context)
{
    bool pushed;
    push_context(context, &pushed); /* if this fails, so will the release's own calls */
    hold_step_out();
    driver_inside = false;
    adoption->release(adoption->user, (void *)adoption->memory.base, adoption->memory.size,
                      !context);
    driver_inside = true;
    hold_step_in();
    pop_context(pushed);
}

static void release_unlocking(struct adoption *adoption)
{
    struct context *context = context_find_id(adoption->context_id);
    context_await_end_unlocking(context);
    CUcontext handle = context && !context->dead ? context->handle : NULL;
    context_drop(context);
    UNLOCKED(call_release(adoption, handle));
    free(adoption);
}

SLOW_PATH static bool release_queued(enum adoption_effort effort)
{
    /* A release that frees a block must not start on the queue again, however long that is. */
    static THREAD_LOCAL bool releasing;
    if (releasing)
        return false;
    releasing = true;
    bool any = false;
    discover_ended_contexts();
    state_lock();
    for (unsigned left = queue.length; left-- && !list_is_empty(&queue.adoptions);) {
        struct adoption *adoption = OWNER_OF(list_pop(&queue.adoptions), struct adoption, in_queue);
        if (is_due_unlocking(adoption, effort == ADOPTION_AWAIT)) {
            unsigned others = --queue.length;
            release_unlocking(adoption);
            if (queue.length > others) /* it has freed more */
                left += queue.length - others;
            any = true;
            continue;
        }
        list_append(&queue.adoptions, &adoption->in_queue);
        if (effort == ADOPTION_NEXT)
            break;
    }
    state_unlock();
    releasing = false;
    return any;
}

bool adoption_release(enum adoption_effort effort)
{
    return queue.length && release_queued(effort);
}
