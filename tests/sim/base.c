#include "base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("simcuda: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *resized(void *old, size_t size)
{
    void *memory = realloc(old, size);
    if (!memory)
        die("the host is out of memory");
    return memory;
}

void *zeroed(size_t size)
{
    return memset(resized(NULL, size), 0, size);
}

char *map_pages(void *address, size_t size, int protection, int file, size_t offset)
{
    int flags = MAP_NORESERVE | (address ? MAP_FIXED : 0) | (file < 0 ? MAP_ANONYMOUS : 0) |
                (file == -1 ? MAP_PRIVATE : MAP_SHARED);
    void *pages = mmap(address, size, protection, flags, file < 0 ? -1 : file, (off_t)offset);
    if (pages == MAP_FAILED)
        die("cannot map %zu bytes: %s", size, strerror(errno));
    return pages;
}

uint64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t next_id(void)
{
    static uint64_t last;
    return ++last;
}
