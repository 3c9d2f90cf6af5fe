#include "core/cudnn.h"

#include "core/exposure.h"
#include "core/process.h"
#include "driver/linker.h"

#include <dlfcn.h>
#include <string.h>

bool cudnn_is_error_flag(const struct call *call, uint64_t size)
{
    Dl_info caller;
    return size == sizeof(uint32_t) && dladdr(call->caller, &caller) && caller.dli_fname &&
           strstr(caller.dli_fname, "libcudnn_graph.so.9");
}

BEFORE_SANITIZERS void cudnn_note_lookup(const char *name)
{
    static const char reader[] = "cudnnQueryRuntimeError";
    if (name[0] == 'c' && name[1] == 'u' && name[2] == 'd' && !strcmp(name, reader) &&
        process_state != PROCESS_BYPASSED)
        exposure_begin(WAIT_HOST_MEMORY, reader);
}
