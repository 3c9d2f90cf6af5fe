/* What the host has of memory and CPUs, and how much of that this process may take. */
#pragma once

#include <stdint.h>

uint64_t host_total_memory(void);

/*
 * The least of the kernel's estimate and the room under each enclosing cgroup's limit (version 1
 * or 2); UINT64_MAX if none can be read. `root` is put before /proc and /sys.
 */
uint64_t host_free_memory(const char *root);

/* As much of that as can be pinned, with a margin for everything else. */
uint64_t host_memory_to_spare(const char *root);

/* The whole CPUs that the tightest enclosing cgroup's quota comes to; UINT64_MAX for none. */
uint64_t host_cpu_quota(const char *root);

/* Those of all processes that are running or could be, the caller among them; 0 if unknown. */
uint64_t host_running_threads(const char *root);
