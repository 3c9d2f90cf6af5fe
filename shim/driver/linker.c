#include "driver/linker.h"

#include "driver/glibc.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

static lookup_function *_Atomic glibc_dlsym, *_Atomic next_dlsym;
static void *_Atomic next_dlopen;

BEFORE_SANITIZERS void *linker_find(void *handle, const char *name)
{
    if (!glibc_dlsym)
        glibc_dlsym = dlvsym(RTLD_NEXT, "dlsym", GLIBC_FIRST);
    /* As a tail call, it would take our caller for the place from which RTLD_NEXT counts. */
    void *volatile found = glibc_dlsym(handle, name);
    return found;
}

BEFORE_SANITIZERS lookup_function *linker_next_dlsym(void)
{
    if (!next_dlsym)
        next_dlsym = linker_find(RTLD_NEXT, "dlsym");
    return next_dlsym;
}

void *linker_next_dlopen(void)
{
    if (!next_dlopen)
        next_dlopen = linker_find(RTLD_NEXT, "dlopen");
    return next_dlopen;
}

bool linker_lookups_reach_us(void)
{
    /* By the program's scope: if we were opened with RTLD_DEEPBIND, ours would find our own. */
    void *program = dlopen(NULL, RTLD_LAZY);
    return program &&
           linker_place_of(linker_find(program, "dlsym")) == linker_place_of((void *)linker_find);
}

struct search {
    uintptr_t address;
    int place;
};

static int holds(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct search *search = argument;
    (void)size;
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++)
        if (at->p_type == PT_LOAD &&
            search->address - object->dlpi_addr - at->p_vaddr < at->p_memsz)
            return 1;
    search->place++;
    return 0;
}

int linker_place_of(const void *address)
{
    struct search search = {(uintptr_t)address, 0};
    return dl_iterate_phdr(holds, &search) ? search.place : -1;
}
