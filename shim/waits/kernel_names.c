#include "waits/kernel_names.h"

#include "base/hash.h"
#include "linker/scope.h"
#include "observe/log.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_NAMES = 1024,
    LONGEST_SHOWN = 600,
    LONGEST_DEMANGLED = 1024 /* the demangler takes stack in proportion */
};

static uint64_t hash_of(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = hash_mix((hash ^ hash >> 29) + (unsigned char)*name);
    return hash | 1;
}

/* Beyond MOST_NAMES, none is. */
static bool is_new(const char *name)
{
    static _Atomic uint64_t hashes[MOST_NAMES];
    uint64_t hash = hash_of(name);
    for (unsigned i = 0; i < MOST_NAMES; i++) {
        uint64_t there = 0;
        if (atomic_compare_exchange_strong(&hashes[i], &there, hash))
            return true;
        if (there == hash)
            break;
    }
    return false;
}

struct demangling {
    const char *name;
    char **result;
};

/* Called in the search, which keeps the library loaded. An unmarked one may be half loaded. */
static bool demangle_with(elf_object *object, const void *argument)
{
    const struct demangling *job = argument;
    if (!(elf_is_named(object, "libstdc++.so.6") || elf_is_named(object, "libc++abi.so.1")) ||
        !(scope_is_from_startup(object) || elf_is_marked(object)))
        return false;
    char *(*demangle)(const char *, char *, size_t *, int *) =
        elf_find(object, "__cxa_demangle").address;
    *job->result = demangle ? demangle(job->name, NULL, NULL, &(int){0}) : NULL;
    return demangle;
}

/* A text for free(), or null. */
static char *demangled(const char *name)
{
    char *result = NULL;
    if (!strncmp(name, "_Z", 2) && strlen(name) <= LONGEST_DEMANGLED)
        scope_first_that(demangle_with, &(struct demangling){name, &result});
    return result;
}

SLOW_PATH void kernel_names_log(CUfunction handle, bool in_library, unsigned index)
{
    const char *name;
    if (in_library ? DRIVER(cuKernelGetName)(&name, (CUkernel)handle)
                   : DRIVER(cuFuncGetName)(&name, handle))
        name = "a kernel";
    if (!is_new(name))
        return;
    char *plain = demangled(name);
    const char *shown = plain ? plain : name;
    log_line(LOG_INFO, "a free waits after %.*s%s, whose parameter %u holds a pinned address",
             LONGEST_SHOWN, shown, strlen(shown) > LONGEST_SHOWN ? "..." : "", index + 1);
    free(plain);
}
