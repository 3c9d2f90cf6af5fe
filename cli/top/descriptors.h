/* Finds the memfds that the library posts, among a process's descriptors in /proc. */
#pragma once

#include <dirent.h>
#include <stdbool.h>

/* What /proc says of a thread. */
struct task {
    char state;
    unsigned long inner_pid; /* the process's, in its own namespace */
};

struct search {
    const char *name;
    int access; /* O_RDONLY or O_RDWR */

    /* Gets each file of that name, and returns true to end the search. The file is closed then. */
    bool (*take)(int file, struct task task, void *argument);
    void *argument;
};

/* `folder` is the process's. Being open, it stays with that process even if the id is used again.
 */
void descriptors_search(int folder, int pid, const struct search *search);

/* Whether the process has a thread of that name. */
bool descriptors_has_thread(int folder, const char *name);

/* Zero for a name that is no number. */
int number_named(const struct dirent *entry);
