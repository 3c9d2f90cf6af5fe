#include "diagnostics/posted.h"

#include "base/thread.h"
#include "observe/inode.h"
#include "observe/log.h"

#include <errno.h>
#include <sys/mman.h>

/* Writing it out, unlike ftruncate(), gets the pages now and survives a limit on file sizes. */
bool posted_put_up(struct posted *posted, const void *contents)
{
    int created = inode_keep_apart(memfd_create(posted->name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (created < 0)
        return false;
    fchmod(created, 0600); /* /proc keeps others out even where this cannot be set */
    void *mapped = log_write(created, contents, posted->size)
                       ? mmap(NULL, posted->size, PROT_READ | PROT_WRITE, MAP_SHARED, created, 0)
                       : MAP_FAILED;
    if (mapped == MAP_FAILED) {
        int error = errno;
        close(created);
        errno = error;
        return false;
    }
    fcntl(created, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL); /* or SIGBUS */
    madvise(mapped, posted->size, MADV_DONTFORK);
    inode_describe(created, "", &posted->file);
    if (posted->mapped)
        munmap(posted->mapped, posted->size);
    posted->mapped = mapped;
    posted->descriptor = created;
    return true;
}

/* A program that closes all descriptors gets a tick to open the ones that it wants. */
bool posted_keep_up(struct posted *posted)
{
    if (posted->was_closed && !posted_put_up(posted, posted->mapped))
        return false;
    posted->was_closed = !inode_is_behind(posted->descriptor, &posted->file);
    return true;
}

void posted_withdraw(struct posted *posted)
{
    if (inode_is_behind(posted->descriptor, &posted->file))
        close(posted->descriptor);
    posted->descriptor = -1;
}

/*
 * After the main thread's pthread_exit(), a process ends with its last thread. The main one still
 * counts then, but has no executable. Opening a file for this would take a descriptor's number.
 */
bool posted_program_has_ended(void)
{
    enum { FOLDER_LINKS = 2 };
    char path;
    struct stat tasks;
    if (readlink("/proc/self/exe", &path, 1) >= 0 || errno != ENOENT)
        return false;
    unsigned ours = thread_count();
    return inode_describe(AT_FDCWD, "/proc/self/task", &tasks) &&
           tasks.st_nlink == FOLDER_LINKS + 1 + ours && ours == thread_count();
}
