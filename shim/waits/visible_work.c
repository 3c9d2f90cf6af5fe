#include "waits/visible_work.h"

#include "cache/out_of_memory.h"
#include "observe/log.h"
#include "sync/fence.h"
#include "sync/hold.h"
#include "sync/submissions.h"
#include "waits/fence_cost.h"
#include "waits/kernel_names.h"
#include "waits/kernel_parameters.h"
#include "waits/visible_memory.h"

/* A program that goes this long without a free has a pool of its own, and gains nothing by us. */
enum { SEARCHES_BEFORE_DOZING = 4096 };

#define SEVERAL_STREAMS UINT64_MAX

static struct {
    uint64_t begun, settled;
    _Atomic uint64_t ended;
    enum wait_reason reason;
    uint64_t stream; /* the id of the one that has all the unsettled work */

    /* A doze counts as one piece of work, which ends after the last call that went unsearched. */
    unsigned searches;
    bool in_doze;
    atomic_bool skipping;

    /* Lets a stream's sync go by without the lock. */
    atomic_bool awaits_one_stream;
} watch;

bool visible_work_matters(void)
{
    unsigned mode = state.options.free_mode;
    return (mode == FREE_AUTO || mode == FREE_NO_PAGEABLE) && state_can_fence() &&
           fence_forbidden_by() == WAIT_NONE && state.may_have_slabs;
}

static void begin(enum wait_reason reason, uint64_t stream)
{
    ASSERT_LOCKED();
    watch.stream =
        watch.begun == watch.settled || watch.stream == stream ? stream : SEVERAL_STREAMS;
    watch.reason = reason;
    watch.begun++;
    watch.awaits_one_stream = watch.stream != SEVERAL_STREAMS;
}

void visible_work_doze(void)
{
    if (!watch.in_doze)
        begin(WAIT_UNWATCHED, SEVERAL_STREAMS);
    watch.in_doze = true;
    watch.skipping = true;
}

static bool is_among_parameters_unlocking(const struct work *work)
{
    struct kernel *kernel = kernel_parameters_find_unlocking(work->kernel);
    if (!kernel)
        return true;
    for (const struct parameter *at = kernel->parameters; at < kernel->parameters + kernel->count;
         at++) {
        const void *value = work->parameters[at->index];
        if (!value || !visible_among(value, at->size))
            continue;
        if (!kernel->logged && log_wants(LOG_INFO)) {
            kernel->logged = true;
            struct kernel head = *kernel; /* it may be unloaded once the lock is dropped */
            unsigned index = at->index;
            UNLOCKED(kernel_names_log(head.handle, head.in_library, index));
        }
        return true;
    }
    return false;
}

static bool touches_visible_memory(const struct work *work)
{
    if (!visible_may_be_live())
        return false;
    state_lock();
    bool touches = visible_is_live() && ((work->bytes && visible_among(work->bytes, work->size)) ||
                                         (work->launches && !work->kernel) ||
                                         (work->parameters && is_among_parameters_unlocking(work)));
    if (++watch.searches > SEARCHES_BEFORE_DOZING)
        visible_work_doze();
    state_unlock();
    return touches;
}

/* A GPU that reaches pageable memory need not be done with it when a copy returns. */
static bool copies_pageable_memory(const struct work *work)
{
    return !work->launches && state.reaches_pageable_memory &&
           visible_any_pageable(work->bytes, work->size);
}

/* Handles are reused and ids are not. A capture may refuse the question. */
static uint64_t id_of(CUstream stream)
{
    unsigned long long id;
    return !stream || capture_is_open() || DRIVER(cuStreamGetId)(stream, &id) ? SEVERAL_STREAMS
                                                                              : id;
}

static bool begin_if_visible(const struct work *work)
{
    if (watch.skipping || !visible_work_matters())
        return false;
    if (work->launches)
        fence_cost_on_launch(work->stream);
    if (work->reason == WAIT_NONE && !touches_visible_memory(work) && !copies_pageable_memory(work))
        return false;
    uint64_t stream = id_of(work->stream);
    LOCKED(begin(work->reason == WAIT_NONE ? WAIT_HOST_MEMORY : work->reason, stream));
    return true;
}

static CUresult attempt(const struct work *work)
{
    struct stripe *stripe = submissions_enter();
    bool visible = begin_if_visible(work);
    CUresult result = driver_forward(work->call);
    if (visible)
        watch.ended++;
    if (capture_is_open() && !(work->stream && capture_includes(work->stream)))
        hold_on_uncaptured_work();
    submissions_leave(stripe);
    return result;
}

CUresult visible_work_submit(const struct work *work)
{
    CUresult result = attempt(work);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return result;
    struct remedies remedies = {0};
    return out_of_memory_relieve(&remedies) ? WITH_REMEDIES(&remedies, attempt(work)) : result;
}

/* A call looks at `skipping` once it is counted, so with none under way none is left that saw it.
 */
SLOW_PATH static void wake(void)
{
    watch.skipping = false;
    uint64_t returned = submissions_returned();
    if (submissions_begun() != returned)
        return;
    watch.in_doze = false;
    watch.ended++;
}

enum wait_reason visible_work_take_reason(void)
{
    watch.searches = 0;
    if (watch.in_doze)
        wake();
    return watch.begun == watch.settled ? WAIT_NONE : watch.reason;
}

uint64_t visible_work_ended(void)
{
    return watch.ended;
}

void visible_work_settle(uint64_t ended)
{
    ASSERT_LOCKED();
    watch.settled = larger(watch.settled, ended);
    if (watch.settled == watch.begun && watch.awaits_one_stream)
        watch.awaits_one_stream = false;
}

CUresult visible_work_await_stream(const struct call *call, CUstream stream)
{
    uint64_t id = watch.awaits_one_stream ? id_of(stream) : SEVERAL_STREAMS;
    if (id == SEVERAL_STREAMS)
        return out_of_memory_forward(call);

    uint64_t ended;
    LOCKED(ended = watch.stream == id ? watch.ended : 0);
    CUresult result = out_of_memory_forward(call);
    if (!result)
        LOCKED(visible_work_settle(ended));
    return result;
}
