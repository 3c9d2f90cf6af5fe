/* How much memory the host has, and how much of it this process may still take. */
#pragma once

#include <stdint.h>

uint64_t host_total_memory(void);

/*
 * The least of the kernel's estimate and the room under each enclosing cgroup's limit (version 1
 * or 2); UINT64_MAX if none can be read. `root` is put before /proc and /sys.
 */
uint64_t host_free_memory(const char *root);
