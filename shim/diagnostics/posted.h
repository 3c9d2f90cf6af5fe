/*
 * A memfd that the command finds through /proc. The library uses it through a mapping, since the
 * descriptor's number may become the program's. One thread at a time may use each.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* Start with the first two, and a descriptor of -1. */
struct posted {
    const char *name;
    size_t size;
    void *mapped;
    int descriptor;
    struct stat file;
    bool was_closed;
};

/* These two set errno if they fail. Call the second at each tick; it may change `mapped`. */
bool posted_put_up(struct posted *posted, const void *contents);
bool posted_keep_up(struct posted *posted);

void posted_withdraw(struct posted *posted);

/* Whether only cupool's own threads are left, which must then end for the process to. */
bool posted_program_has_ended(void);
