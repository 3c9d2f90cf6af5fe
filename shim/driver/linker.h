/*
 * The dynamic linker's own dlsym and dlopen, which ours hide. Safe to call before libc and the
 * sanitizers have started.
 */
#pragma once

#include <stdbool.h>

/* For what our dlsym runs for any name: a sanitizer calls it before it has its shadow memory. */
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread")))

typedef void *lookup_function(void *handle, const char *name);

/* glibc's dlsym, called from this library: RTLD_NEXT means after cupool. */
void *linker_find(void *handle, const char *name);

/* The dlsym that the program would have called without us: another interposer's, or glibc's. */
lookup_function *linker_next_dlsym(void);
void *linker_next_dlopen(void);

/* Whether the dlsym that the program calls is ours. */
bool linker_lookups_reach_us(void);

/* The object that holds the address, counted in loading order from 0, the program; or -1. */
int linker_place_of(const void *address);
