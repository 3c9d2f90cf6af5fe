#include "sync/fence.h"

#include "driver/bypass.h"
#include "driver/own_call.h"
#include "driver/quirks.h"
#include "observe/log.h"

static struct {
    _Atomic CUevent owed_event;
    _Atomic uint64_t issued, paid;
    _Atomic enum wait_reason forbidden_by;
    atomic_bool exit_hooked;
} fences = {.forbidden_by = WAIT_NONE};

static void count_as_paid(uint64_t count)
{
    for (uint64_t seen = fences.paid;
         seen < count && !atomic_compare_exchange_weak(&fences.paid, &seen, count);)
        ;
}

static CUresult await_owed(void)
{
    return OWN_CALL(NULL, DRIVER(cuEventSynchronize)(fences.owed_event));
}

SLOW_PATH static void pay(uint64_t count)
{
    /* Memory may be unmapped next. The program's next call returns a kernel's fault as well. */
    CUresult result = await_owed();
    if (result && !driver_is_fault(result))
        result = PERSISTENTLY(await_owed());
    if (driver_is_fault(result))
        state.faults++;
    count_as_paid(count);
}

void fence_pay(void)
{
    ASSERT_UNLOCKED();
    uint64_t count = fences.issued;
    if (fences.paid < count)
        pay(count);
}

uint64_t fence_count(void)
{
    return fences.issued;
}

void fence_on_wait(const struct context *context, uint64_t count)
{
    if (context->fence == fences.owed_event)
        count_as_paid(count);
}

/* Returns whether it is the first reason. */
static bool forbid(enum wait_reason reason)
{
    enum wait_reason none = WAIT_NONE;
    return fences.forbidden_by == WAIT_NONE &&
           atomic_compare_exchange_strong(&fences.forbidden_by, &none, reason);
}

/* Device printf output is lost unless something waits for the kernel before the driver goes. */
static void pay_at_exit(void)
{
    forbid(WAIT_EXITING);
    if (state.phase != PHASE_ACTIVE || driver_inside)
        return;
    driver_inside = true;
    fence_pay();
    driver_inside = false;
}

CUresult fence_issue(struct context *context)
{
    /* Registered this late so that it runs before the handlers that shut CUDA down. */
    if (!fences.exit_hooked && !atomic_exchange(&fences.exit_hooked, true) && atexit(pay_at_exit))
        forbid(WAIT_EXITING);

    /* A racing thread can only move the event later, which still covers this thread's work. */
    CUresult result = DRIVER(cuCtxRecordEvent)(context->handle, context->fence);
    if (!result)
        result = DRIVER(cuCtxWaitEvent)(context->handle, context->fence);
    if (result)
        return result;
    if (fences.owed_event != context->fence)
        fences.owed_event = context->fence;
    fences.issued++;
    return CUDA_SUCCESS;
}

SLOW_PATH void fence_forbid(enum wait_reason reason, const char *cause)
{
    if (forbid(reason))
        log_line(LOG_INFO, "frees wait from now on, because of %s", cause);
    fence_pay();
}

enum wait_reason fence_forbidden_by(void)
{
    return fences.forbidden_by;
}

SLOW_PATH static void review(uint64_t loads)
{
    const char *library = quirk_video_library();
    if (library || (library = quirk_network_library()))
        fence_forbid(WAIT_SHARED, library);
    bypass_review();
    if (coverage.level < COVERS_ALL_CALLS)
        fence_forbid(WAIT_UNWATCHED, coverage.cause);
    coverage.loads_reviewed = loads;
}

void fence_review_libraries(void)
{
    uint64_t loads = coverage.loads;
    if (loads != coverage.loads_reviewed)
        review(loads);
}
