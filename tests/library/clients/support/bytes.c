#include "bytes.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "check.h"

/* A prime, so that no two parts that begin at multiples of a page look alike. */
enum { PERIOD = 4093 };

char *bytes_map(size_t size)
{
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(bytes != MAP_FAILED);
    return bytes;
}

static void make_period(char period[PERIOD], unsigned seed)
{
    for (size_t i = 0; i < PERIOD; i++)
        period[i] = (char)((seed = seed * 1664525 + 1013904223) >> 24);
}

void bytes_fill(char *bytes, size_t size, unsigned seed)
{
    char period[PERIOD];
    make_period(period, seed);
    for (size_t at = 0; at < size; at += PERIOD)
        memcpy(bytes + at, period, size - at < PERIOD ? size - at : PERIOD);
}

void bytes_check(const char *bytes, size_t size, unsigned seed)
{
    char period[PERIOD];
    make_period(period, seed);
    size_t right = 0;
    while (right < size &&
           !memcmp(bytes + right, period, size - right < PERIOD ? size - right : PERIOD))
        right += PERIOD;
    AT_LEAST(right, size);
}

unsigned threads_named(const char *name)
{
    unsigned count = 0;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (const struct dirent *task; (task = readdir(tasks));) {
        char path[300], found[32];
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = *task->d_name == '.' ? NULL : fopen(path, "r");
        if (!file)
            continue;
        count += fscanf(file, "%31s", found) == 1 && !strcmp(found, name);
        OK(fclose(file));
    }
    OK(closedir(tasks));
    return count;
}
