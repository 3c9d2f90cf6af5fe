/*
 * The dynamic linker's own dlsym, which ours hides. Safe to call before libc and the sanitizers
 * have started.
 */
#pragma once

typedef void *lookup_function(void *handle, const char *name);

/* glibc's dlsym, called from this library: RTLD_NEXT means after cupool. */
void *linker_find(void *handle, const char *name);

/* The dlsym that the program would have called without us: another interposer's, or glibc's. */
lookup_function *linker_next_dlsym(void);
