#include "driver/linker.h"

#include "driver/glibc.h"

#include <dlfcn.h>
#include <stdatomic.h>

static lookup_function *_Atomic glibc_dlsym, *_Atomic next_dlsym;

void *linker_find(void *handle, const char *name)
{
    if (!glibc_dlsym)
        glibc_dlsym = dlvsym(RTLD_NEXT, "dlsym", GLIBC_FIRST);
    /* As a tail call, it would take our caller for the place from which RTLD_NEXT counts. */
    void *volatile found = glibc_dlsym(handle, name);
    return found;
}

lookup_function *linker_next_dlsym(void)
{
    if (!next_dlsym)
        next_dlsym = linker_find(RTLD_NEXT, "dlsym");
    return next_dlsym;
}
