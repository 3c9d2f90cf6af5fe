#include "core/exposure.h"

#include "core/fence.h"
#include "observe/log.h"

#include <link.h>
#include <stdatomic.h>
#include <string.h>

static _Atomic enum wait_reason first_reason = WAIT_NONE;
static _Atomic unsigned long long loads_checked;

void exposure_begin(enum wait_reason reason, const char *cause)
{
    enum wait_reason none = WAIT_NONE;
    if (first_reason == WAIT_NONE && atomic_compare_exchange_strong(&first_reason, &none, reason))
        log_line(LOG_INFO, "frees wait from now on, because of %s", cause);
    fence_pay();
}

enum wait_reason exposure_reason(void)
{
    return first_reason;
}

struct scan {
    unsigned long long loads;
    const char *found;
};

static int inspect(struct dl_phdr_info *object, size_t size, void *argument)
{
    static const char *const engines[] = {"libnvcuvid.so", "libnvidia-encode.so",
                                          "libnvidia-opticalflow.so", "libnvidia-fbc.so", NULL};
    struct scan *scan = argument;
    (void)size;
    scan->loads = object->dlpi_adds;
    if (scan->loads == loads_checked)
        return 1;
    for (const char *const *engine = engines; *engine; engine++)
        if (strstr(object->dlpi_name, *engine))
            scan->found = *engine;
    return scan->found != NULL;
}

void exposure_check_libraries(void)
{
    struct scan scan = {0};
    dl_iterate_phdr(inspect, &scan);
    if (scan.found)
        exposure_begin(WAIT_SHARED, scan.found);
    if (scan.loads != loads_checked)
        loads_checked = scan.loads;
}
