/*
 * Threads that help one of the program's with work on host memory. They never call the driver, and
 * serve one job at a time. The caller must be able to do all of the job itself, since any helper
 * may come late or not at all. Call without the state's lock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How many threads may work at once, the caller among them, by its affinity and the CPU quota. */
unsigned crew_cpus_allowed(void);

/* The same by the CPUs that the host has idle at this moment. */
unsigned crew_cpus_idle(void);

/*
 * Has `threads` - 1 helpers call `help`, on the caller's CPUs. They then wait for another job until
 * `linger` nanoseconds from now, and end. False if another thread has the crew.
 */
bool crew_begin(void (*help)(void *job), void *job, unsigned threads, uint64_t linger);

/* Returns once no helper is in the job, and none will enter it. */
void crew_end(void);

/* One round of polling, for a thread that has had nothing to do for so long. */
void crew_pause(uint64_t waited);
