#include "settings.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base.h"

static struct settings current;

static size_t number(const char *name, size_t fallback)
{
    const char *text = getenv(name);
    if (!text)
        return fallback;
    char *unit;
    size_t value = strtoull(text, &unit, 10);
    size_t scale = !*unit ? 1 : !strcmp(unit, "M") ? MIB : !strcmp(unit, "G") ? GIB : 0;
    if (unit == text || !scale)
        die("%s=\"%s\" is not a number", name, text);
    return value * scale;
}

static void read_environment(void)
{
    current = (struct settings){
        .seed = (unsigned)number("SIMCUDA_SEED", 0),
        .preempt = (unsigned)number("TEST_PREEMPT", 0),
        .devices = (int)number("SIMCUDA_DEVICES", 1),
        .version = (int)number("SIMCUDA_VERSION", DRIVER_VERSION),
        .memory = number("SIMCUDA_MEMORY", 80 * GIB),
        .host_memory = number("SIMCUDA_HOST_MEMORY", 64 * GIB),
        .upload_buffer = number("SIMCUDA_UPLOAD_BUFFER", 2 * MIB),
        .lag_ns = number("SIMCUDA_LAG_MS", 20) * 1000000,
        .refusals = number("SIMCUDA_REFUSALS", 0),
        .lose_regions = number("SIMCUDA_LOSE_REGIONS", 0),
        .pools = number("SIMCUDA_POOLS", 1),
        .mapping = number("SIMCUDA_MAPPING", 1),
        .integrated = number("SIMCUDA_INTEGRATED", 0),
        .pageable = number("SIMCUDA_PAGEABLE", 0),
        .other_ipc_layout = number("SIMCUDA_OTHER_IPC_LAYOUT", 0),
        .fail = getenv("SIMCUDA_FAIL"),
        .calls = getenv("SIMCUDA_CALLS"),
        .machine = getenv("SIMCUDA_MACHINE"),
    };
    if (current.devices > MAX_DEVICES)
        die("SIMCUDA_DEVICES is at most %d", MAX_DEVICES);
}

const struct settings *settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return &current;
}
