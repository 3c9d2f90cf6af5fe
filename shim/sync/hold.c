#include "sync/hold.h"

#include "driver/own_call.h"
#include "sync/submissions.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <pthread.h>

#define FIRST_TRY (64 * MILLISECOND)
#define LONGEST_TRY (4096 * MILLISECOND)

static struct visitor stranger = {.detours = VISITOR_MUST_STOP};
THREAD_LOCAL struct visitor *hold_visitor = &stranger;
THREAD_LOCAL bool hold_stands_by;

/* Under MUTEX_HOLD, but for the atomic ones. */
static struct {
    struct visitor *visitors;
    pthread_key_t key;
    bool has_key, has_stranger;
    atomic_uint waiting, paused_calls;
    atomic_bool has_uncaptured_work, has_given_up;
} hold;

static THREAD_LOCAL unsigned own_captures;

static bool membarrier(int command)
{
    return !syscall(SYS_membarrier, command, 0, 0);
}

/* This takes milliseconds once the process has a second thread. */
__attribute__((constructor)) static void register_early(void)
{
    int saved = errno;
    membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    errno = saved;
}

bool hold_is_possible(void)
{
    return coverage.level > COVERS_NOTHING && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

static void on_thread_exit(void *visitor)
{
    hold_leave(); /* it may have been cancelled inside the driver */
    hold_visitor = &stranger;
    ((struct visitor *)visitor)->is_taken = false;
}

static void set_stop(struct visitor *visitor, bool must_stop)
{
    visitor->detours =
        (must_stop ? VISITOR_MUST_STOP : 0) | (state.is_timed ? VISITOR_IS_TIMED : 0);
}

static bool all_must_stop(void)
{
    return state.is_broken || state.is_asleep;
}

static void enrol(void)
{
    struct visitor *visitor = hold.visitors;
    while (visitor && visitor->is_taken)
        visitor = visitor->next;
    if (!visitor && (visitor = aligned_alloc(alignof(struct visitor), sizeof *visitor))) {
        *visitor = (struct visitor){.next = hold.visitors};
        hold.visitors = visitor;
    }
    if (!visitor) {
        hold.has_stranger = true;
        return;
    }
    visitor->is_taken = true;
    hold_visitor = visitor;
    hold.has_key = hold.has_key || !pthread_key_create(&hold.key, on_thread_exit);
    if (hold.has_key) /* without it, the visitor is only not used again */
        pthread_setspecific(hold.key, visitor);
}

SLOW_PATH void hold_enter(void)
{
    int saved = errno;
    hold_leave();
    hold.waiting++;
    mutex_take(MUTEX_HOLD);
    if (hold_visitor == &stranger)
        enrol();
    if (hold_visitor != &stranger) /* it is new, or the process may have woken */
        set_stop(hold_visitor, all_must_stop());
    hold_visitor->is_inside = true;
    mutex_release(MUTEX_HOLD);
    hold.waiting--;
    errno = saved;
}

void hold_step_out(void)
{
    if (!hold_stands_by)
        hold.paused_calls++;
    hold_leave();
}

void hold_step_in(void)
{
    hold_enter();
    if (!hold_stands_by)
        hold.paused_calls--;
}

void hold_sleep_outside(uint64_t duration)
{
    hold_step_out();
    clock_sleep(duration);
    hold_step_in();
}

unsigned hold_paused_calls(void)
{
    return hold.paused_calls;
}

void hold_abandon(void)
{
    hold_visitor = &stranger;
}

static bool has_time(uint64_t deadline)
{
    uint64_t now = clock_now();
    if (now + HOLD_GLANCE < deadline)
        clock_sleep(20 * MICROSECOND);
    return now < deadline;
}

static bool await_others(uint64_t deadline)
{
    for (struct visitor *visitor = hold.visitors; visitor; visitor = visitor->next)
        set_stop(visitor, true);
    if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        return false;
    for (const struct visitor *visitor = hold.visitors; visitor; visitor = visitor->next)
        while (visitor != hold_visitor && visitor->is_inside)
            if (!has_time(deadline))
                return false;
    return true;
}

static CUresult await_probe(const struct context *context, uint64_t deadline)
{
    CUresult result = CUDA_SUCCESS;
    if (!capture_is_open())
        result = DRIVER(cuCtxRecordEvent)(context->handle, context->probe);
    if (result)
        return result;
    do
        result = DRIVER(cuEventQuery)(context->probe);
    while (result == CUDA_ERROR_NOT_READY && has_time(deadline));
    return result;
}

/* Before CUDA 12.5 one cannot ask, only know that nothing has followed the last wait. */
static CUresult await_context(const struct context *context, uint64_t deadline)
{
    if (context->probe)
        return OWN_CALL(NULL, await_probe(context, deadline));
    return submissions_returned() == context->submitted_at_last_wait ? CUDA_SUCCESS
                                                                     : CUDA_ERROR_NOT_SUPPORTED;
}

/* Any context's copies and kernels may use any other's memory. */
static CUresult await_work(uint64_t deadline)
{
    CUresult result = CUDA_SUCCESS;
    if (capture_is_open() && (hold.has_uncaptured_work || state.several_contexts))
        return own_captures ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_ERROR_NOT_READY;
    state_lock();
    FOR_EACH_CONTEXT_IN_USE (context)
        if (!result)
            UNLOCKED(result = await_context(context, deadline));
    state_unlock();
    return result;
}

/* CUDA_ERROR_NOT_READY if another try may succeed. Threads that wait at the door go first. */
static CUresult try_for(uint64_t for_others, uint64_t patience)
{
    if (!hold_is_possible())
        return CUDA_ERROR_NOT_SUPPORTED;
    if (hold.waiting || !mutex_try(MUTEX_HOLD))
        return CUDA_ERROR_NOT_READY;
    uint64_t began = clock_now(), deadline = began + patience;
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;
    if (!hold.has_stranger && !state.is_broken)
        result = await_others(began + for_others) ? await_work(deadline) : CUDA_ERROR_NOT_READY;
    if (result)
        hold_end();
    return result;
}

bool hold_begin(uint64_t patience)
{
    return !try_for(patience, patience);
}

bool hold_begin_if_alone(uint64_t patience)
{
    return !try_for(HOLD_GLANCE, patience);
}

/* Where this cannot be done, the next try is only made sooner. */
static void mark_long_work(void)
{
    state_lock();
    FOR_EACH_CONTEXT_IN_USE (context) {
        if (!context->long_work || !capture_hold_off(context))
            continue;
        UNLOCKED(OWN_CALL(NULL, DRIVER(cuCtxRecordEvent)(context->handle, context->long_work)));
        capture_allow(context);
    }
    state_unlock();
}

static bool is_long_work_running(void)
{
    CUresult result = CUDA_SUCCESS;
    state_lock();
    FOR_EACH_CONTEXT_IN_USE (context)
        if (context->long_work && result != CUDA_ERROR_NOT_READY)
            UNLOCKED(result = OWN_CALL(NULL, DRIVER(cuEventQuery)(context->long_work)));
    state_unlock();
    return result == CUDA_ERROR_NOT_READY;
}

/* Other threads run meanwhile, so a kernel that is spinning on one of them gets to end. */
static void await_long_work(uint64_t least, uint64_t deadline)
{
    mark_long_work();
    hold_sleep_outside(least);
    while (clock_now() < deadline && is_long_work_running())
        hold_sleep_outside(MILLISECOND);
}

/* Work that has outlasted all patience once, as a persistent kernel does, is not awaited again. */
bool hold_begin_patiently(void)
{
    if (hold.has_given_up && is_long_work_running())
        return false;
    hold.has_given_up = false;
    uint64_t deadline = clock_now() + smaller(state.options.patience, UINT64_MAX / 2);
    for (uint64_t length = FIRST_TRY;;) {
        uint64_t began = clock_now();
        CUresult result = try_for(length, length);
        if (result != CUDA_ERROR_NOT_READY)
            return !result;
        if (clock_now() - began >= length) {
            await_long_work(length / 4, deadline);
            length = smaller(4 * length, LONGEST_TRY);
        } else {
            hold_sleep_outside(MILLISECOND);
        }
        if (clock_now() >= deadline)
            break;
    }
    hold.has_given_up = true;
    return false;
}

void hold_end(void)
{
    for (struct visitor *visitor = hold.visitors; visitor; visitor = visitor->next)
        set_stop(visitor, all_must_stop());
    mutex_release(MUTEX_HOLD);
}

void hold_open_capture(CUcontext handle)
{
    uint64_t returned = submissions_returned();
    state_lock();
    struct context *context = context_find(handle);
    bool has_asked = context && context->probe && capture_hold_off(context);
    if (has_asked) {
        hold.has_uncaptured_work = false;
        UNLOCKED(has_asked = !OWN_CALL(NULL, DRIVER(cuCtxRecordEvent)(handle, context->probe)));
        capture_allow(context);
    }
    state.open_captures++;
    own_captures++;
    context_unlock(context);
    if (!has_asked || submissions_begun() != returned)
        hold_on_uncaptured_work();
}

void hold_close_capture(void)
{
    state.open_captures--;
    if (own_captures) /* it may have been another thread's */
        own_captures--;
}

void hold_on_uncaptured_work(void)
{
    hold.has_uncaptured_work = true;
}
