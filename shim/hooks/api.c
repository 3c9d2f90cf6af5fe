/* The C API's way in and out, and its statuses. */
#include "hooks/api.h"

#include "driver/own_call.h"
#include "lifecycle/start.h"
#include "memory/nested_free.h"
#include "observe/recorder.h"
#include "sleep/wake.h"
#include "sync/discovery.h"
#include "sync/hold.h"

#include <errno.h>
#include <string.h>

static THREAD_LOCAL CUresult driver_error;

SLOW_PATH static cupool_status enter_inactive(struct entry *entered, bool needs_driver)
{
    if (state.is_forked_child) {
        driver_inside = false;
        return CUPOOL_ERROR_DISABLED;
    }
    int saved = errno;
    bool bound = !needs_driver || driver_load();
    if (bound && needs_driver)
        process_start();
    errno = saved;
    entered->state = state.phase == PHASE_ACTIVE ? API_ACTIVE
                     : process_is_disabled()     ? API_DISABLED
                                                 : API_IDLE;
    driver_inside = bound;
    return bound ? CUPOOL_SUCCESS : CUPOOL_ERROR_NO_DRIVER;
}

SLOW_PATH static cupool_status enter_slowly(struct entry *entered, bool needs_driver)
{
    cupool_status status =
        state.phase == PHASE_ACTIVE ? CUPOOL_SUCCESS : enter_inactive(entered, needs_driver);
    if (status || entered->state != API_ACTIVE)
        return status;
    hold_enter();
    CUresult result = state.is_broken ? RESULT_BROKEN : CUDA_SUCCESS;
    if (!result && needs_driver)
        result = wake_await(NULL);
    return result ? api_leave(entered, result) : CUPOOL_SUCCESS;
}

cupool_status api_enter(struct entry *entered, bool needs_driver)
{
    *entered = (struct entry){API_ACTIVE, false};
    if (driver_inside)
        return CUPOOL_ERROR_REENTERED;
    driver_inside = true;
    return hold_enter_quickly() || !hold_must_stop() ? CUPOOL_SUCCESS
                                                     : enter_slowly(entered, needs_driver);
}

SLOW_PATH static cupool_status status_of(CUresult result)
{
    if (state.is_broken)
        result = RESULT_BROKEN;
    if (result == RESULT_BAD_ARGUMENT || result == CUDA_ERROR_INVALID_DEVICE)
        return CUPOOL_ERROR_INVALID_ARGUMENT;
    if (result == RESULT_FOREIGN)
        return CUPOOL_ERROR_FOREIGN;
    if (result == RESULT_NOT_LIVE)
        return CUPOOL_ERROR_NOT_LIVE;
    if (result == RESULT_DISABLED)
        return CUPOOL_ERROR_DISABLED;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return CUPOOL_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY)
        return CUPOOL_ERROR_NO_DRIVER;
    if (driver_is_fault(result))
        state.faults++;
    driver_error = result;
    return CUPOOL_ERROR_DRIVER;
}

cupool_status api_leave(const struct entry *entered, CUresult result)
{
    pop_context(entered->pushed);
    nested_free_complete();
    hold_leave();
    recorder_make_room();
    driver_inside = false;
    return result ? status_of(result) : CUPOOL_SUCCESS;
}

/* Being inside keeps the frees of an exit() from a signal handler off the lock. */
bool api_enter_and_lock(void)
{
    bool was_inside = driver_inside;
    driver_inside = true;
    atomic_signal_fence(memory_order_seq_cst);
    state_lock();
    return was_inside;
}

void api_leave_and_unlock(bool was_inside)
{
    state_unlock();
    recorder_make_room();
    atomic_signal_fence(memory_order_seq_cst);
    driver_inside = was_inside;
}

CUresult api_resolve(struct entry *entered, CUstream *stream, int device, const void *address)
{
    if (!*stream)
        *stream = CU_STREAM_LEGACY;
    if (*stream != CU_STREAM_LEGACY && *stream != CU_STREAM_PER_THREAD)
        return CUDA_SUCCESS;
    return discover_default_context(device, (uintptr_t)address, &entered->pushed);
}

cupool_status api_fill(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
    if (!theirs || !their_size)
        return CUPOOL_ERROR_INVALID_ARGUMENT;
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, smaller(their_size, our_size));
    return CUPOOL_SUCCESS;
}

API const char *cupool_status_text(cupool_status status)
{
    static const char *const texts[] = {
        [CUPOOL_SUCCESS] = "success",
        [CUPOOL_ERROR_INVALID_ARGUMENT] = "an argument is invalid",
        [CUPOOL_ERROR_OUT_OF_MEMORY] = "out of memory",
        [CUPOOL_ERROR_FOREIGN] = "the address is not cupool's",
        [CUPOOL_ERROR_NOT_LIVE] = "the block has already been freed",
        [CUPOOL_ERROR_NO_DRIVER] = "there is no CUDA driver, or no GPU",
        [CUPOOL_ERROR_DRIVER] = "a call to the CUDA driver failed",
        [CUPOOL_ERROR_DISABLED] = "cupool is disabled, by CUPOOL_DISABLE or in a forked child",
        [CUPOOL_ERROR_REENTERED] = "cupool was called from inside one of its own driver calls",
        [CUPOOL_ERROR_STAYS_AWAKE] = "the process cannot sleep now",
    };
    return (size_t)status < sizeof texts / sizeof *texts ? texts[status] : "an unknown status";
}

API int cupool_driver_error(void)
{
    return (int)driver_error;
}
