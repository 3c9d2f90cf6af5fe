/* dlsym and cuGetProcAddress: the real lookup runs, and its result is swapped by address. */
#include "hooks/hooks.h"

#include "core/cudnn.h"
#include "core/process.h"
#include "core/routes.h"
#include "driver/linker.h"

#include <dlfcn.h>
#include <string.h>

enum { FIRST_64_BIT_VERSION = 3020 };

static enum call_id hooked_call_named(const char *name)
{
    enum call_id id = 0;
    while (id < CALLS && !(entries[id] && !strcmp(name, driver_symbols[id])))
        id++;
    return id;
}

/* A real lookup that finds nothing, so that dlerror() has its usual message. */
static void *find_nothing(void *handle, const char *name)
{
    (void)handle;
    return linker_find(RTLD_NEXT, name);
}

static void *find_and_swap(void *handle, const char *name)
{
    enum call_id id = hooked_call_named(name);
    bool only_ours = !linker_find(RTLD_NEXT, name);
    void *unwrapped = linker_find(handle, name);
    void *volatile found = linker_next_dlsym()(handle, name);
    if (found == entries[id] && only_ours) /* through dlopen(NULL) */
        return find_nothing(handle, name);
    if (found && found != unwrapped && !driver_is_entry(id, found))
        routes_note_bypass();
    return driver_is_entry(id, found) && !process_is_disabled() ? entries[id] : found;
}

/* An interposer right after us is passing on a call that we have seen. Others are not. */
static bool next_is_behind_us(const char *name, const void *caller)
{
    int place = linker_place_of(caller);
    return place > linker_place_of((void *)find_nothing) &&
           place != linker_place_of(linker_find(RTLD_NEXT, name));
}

/* A plug-in may have libcuda in a scope of its own, which cannot be searched from here. */
static bool would_find_only_our_export(enum call_id id, const char *name, const void *caller)
{
    return !linker_find(RTLD_NEXT, name) && linker_find(RTLD_DEFAULT, name) == entries[id] &&
           (!driver_has(id) || linker_place_of(caller) == 0);
}

/* Sanitizers call dlsym while they start, so other names get through without a call into libc. */
lookup_function *lookup_route(void *handle, const char *name, const void *caller);
BEFORE_SANITIZERS lookup_function *lookup_route(void *handle, const char *name, const void *caller)
{
    bool is_driver_name = name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
    enum call_id id = is_driver_name ? hooked_call_named(name) : CALLS;
    lookup_function *next = linker_next_dlsym();
    cudnn_note_lookup(name);
    if (id == CALLS)
        return next;
    driver_bind();
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return find_and_swap;
    if (handle == RTLD_NEXT && next_is_behind_us(name, caller))
        routes_note_bypass();
    return would_find_only_our_export(id, name, caller) ? find_nothing : next;
}

void *load_route(const char *file, int flags);
void *load_route(const char *file, int flags)
{
    (void)file;
    routes_note_load(flags);
    return linker_next_dlopen();
}

/* Our own name for a call that is some version of `name`, or null. */
static const char *hooked_version_of(const char *name)
{
    size_t length = strlen(name);
    for (enum call_id id = 0; id < CALLS; id++)
        if (entries[id] && !strncmp(driver_symbols[id], name, length) &&
            (driver_symbols[id][length] == '\0' || driver_symbols[id][length] == '_'))
            return driver_symbols[id];
    return NULL;
}

CUresult hook_get_proc_address(const struct call *call)
{
    void **found = call_pointer(call, 1);
    CUresult result = driver_forward(call);
    if (result || !found || !*found || process_is_disabled())
        return result;
    for (enum call_id id = 0; id < CALLS; id++) {
        if (entries[id] && (*found == entries[id] || driver_is_entry(id, *found))) {
            *found = entries[id];
            return result;
        }
    }
    /* Calls made through it would free, capture or synchronise behind our back. */
    const char *known = hooked_version_of(call_pointer(call, 0));
    if (known && (int)call_unsigned(call, 2) >= FIRST_64_BIT_VERSION)
        process_only_record(known);
    return result;
}

CUresult hook_get_export_table(const struct call *call)
{
    routes_note_table(call_pointer(call, 1));
    if (process_state == PROCESS_ACTIVE)
        routes_review();
    return driver_forward(call);
}

/* AddressSanitizer refuses to start behind any preload, lest that replace malloc. We do not. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
