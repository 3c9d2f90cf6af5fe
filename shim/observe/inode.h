/* What stat() and its like tell. By system call, as they are symbols only from glibc 2.33 on. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* An empty name means the descriptor itself. A link at the name's end is not followed. */
static inline bool inode_describe(int at, const char *name, struct stat *status)
{
    *status = (struct stat){0};
    return !syscall(SYS_newfstatat, at, name, status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

static inline bool inode_is_same(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* A program may close any descriptor, and its number may then be one of the program's files. */
static inline bool inode_is_behind(int descriptor, const struct stat *file)
{
    struct stat now;
    return inode_describe(descriptor, "", &now) && inode_is_same(&now, file);
}

/*
 * Takes over a descriptor that is to be kept, or -1. A program that has closed a standard stream
 * expects its next file there, and its printf() would land in ours.
 */
static inline int inode_keep_apart(int descriptor)
{
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}
