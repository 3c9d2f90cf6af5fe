/* The C API's sleep and wake. */
#include "hooks/api.h"

#include "sleep/sleep.h"
#include "sleep/wake.h"

API cupool_status cupool_sleep(cupool_sleep_report *report, size_t report_size)
{
    struct entry entered;
    struct sleep_report ours = {.obstacle = "a process that has not used CUDA yet"};
    cupool_status status =
        report && !report_size ? CUPOOL_ERROR_INVALID_ARGUMENT : api_enter(&entered, false);
    if (status)
        return status;
    if (entered.state == API_ACTIVE)
        ours = sleep_now();
    status = api_leave(&entered, entered.state == API_DISABLED ? RESULT_DISABLED : CUDA_SUCCESS);
    if (status)
        return status;
    cupool_sleep_report theirs = {
        .obstacle = ours.obstacle,
        .moved_bytes = ours.moved,
        .exported_bytes = ours.staying[STAYS_EXPORTED],
        .stream_ordered_bytes = ours.staying[STAYS_STREAM_ORDERED],
        .array_bytes = ours.staying[STAYS_ARRAY],
        .managed_bytes = ours.staying[STAYS_MANAGED],
        .other_bytes = ours.staying[STAYS_OTHER],
    };
    if (report)
        api_fill(report, report_size, &theirs, sizeof theirs);
    return ours.obstacle ? CUPOOL_ERROR_STAYS_AWAKE : CUPOOL_SUCCESS;
}

API cupool_status cupool_wake(void)
{
    struct entry entered;
    cupool_status status = api_enter(&entered, false);
    if (status)
        return status;
    return api_leave(&entered, entered.state == API_DISABLED ? RESULT_DISABLED : wake_await(NULL));
}
