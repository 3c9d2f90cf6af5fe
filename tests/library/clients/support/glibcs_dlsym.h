/* glibc's own dlsym, read out of its symbol table as some overlays do, so that nothing can hook it.
 */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

static inline const void *table_in(const struct link_map *object, Elf64_Sxword tag)
{
    const Elf64_Dyn *entry = object->l_ld;
    while (entry->d_tag != tag)
        entry++;
    return (const void *)entry->d_un.d_ptr;
}

static inline __typeof__(dlsym) *glibcs_dlsym(void)
{
    Dl_info info;
    struct link_map *glibc = NULL;
    dladdr1((void *)dlinfo, &info, (void **)&glibc, RTLD_DL_LINKMAP);
    const char *names = (const char *)table_in(glibc, DT_STRTAB);
    const Elf64_Sym *symbol = (const Elf64_Sym *)table_in(glibc, DT_SYMTAB);
    while (strcmp(names + symbol->st_name, "dlsym") != 0)
        symbol++;
    return (__typeof__(dlsym) *)(glibc->l_addr + symbol->st_value);
}
