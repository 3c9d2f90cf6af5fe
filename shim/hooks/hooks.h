/* The hooks that driver/calls.h names. Each unpacks a call's arguments and hands them to a folder
 * below. */
#pragma once

#include "driver/driver.h"

typedef CUresult hook(const struct call *call);

/* Several calls share a hook, so most are declared more than once. */
#define HOOKED(id, symbol, name, per_thread) hook hook_##name;
#define UNHOOKED(id, symbol)
#include "driver/calls.h"

/* From entries.c: our entry point for each call; null for one that is not intercepted. */
extern void *const entries[CALLS];

/*
 * What to hand out for `function`, a version of the call of that name that driver/calls.h lacks: a
 * spare entry point, or the function itself.
 */
void *entries_for_unknown_version(const char *name, void *function);

/* From copies.c. An end is zero if it cannot be host memory; all is zero for another call. */
struct copy_ends {
    uint64_t to, from, size;
};
struct copy_ends copies_ends(const struct call *call, hook *handle);

/* From timed.c: runs the hook, and counts its time if it is that of a memory call or a sync. */
CUresult timed_call(const struct call *call, hook *handle);

/* From waking.c: wakes a sleeping process, if the call needs that. */
CUresult waking_before(const struct call *call, hook *handle);

/* From watched.c: the program has a reference to this symbol, or has looked it up. */
void watched_on_name(const char *name);

/* Defines what jumping.inc calls: the linker's functions have at most three arguments. */
typedef void *linker_route(void *first, void *second, void *third, const void *caller);
#define LINKER_ROUTE(name)                                                                         \
    linker_route name;                                                                             \
    void *name(void *first __attribute__((unused)), void *second __attribute__((unused)),          \
               void *third __attribute__((unused)), const void *caller __attribute__((unused)))

/*
 * Besides the exported dlsym there are two that swap as it does. The first goes on to an
 * interposer's dlsym that comes before cupool, and the second straight to glibc's.
 */
void *lookup_before_all(void *handle, const char *name);
void *lookup_after_all(void *handle, const char *name);

/* Likewise a dlopen, a dlmopen and a dlclose that go straight on to glibc's. */
void *lookup_glibcs_dlopen(const char *file, int flags);
void *lookup_glibcs_dlmopen(long namespace, const char *file, int flags);
int lookup_glibcs_dlclose(void *handle);
