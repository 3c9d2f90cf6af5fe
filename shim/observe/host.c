#include "observe/host.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TEXT_SIZE = 2048, FOLDER_SIZE = 1024 };

/* A tree of cgroups, and how to read one group's bound. */
struct hierarchy {
    const char *marker, *mount;
    uint64_t (*bound_in)(const char *folder, const struct hierarchy *hierarchy);
    const char *limit;
    const char *other, *key; /* the file with the usage or the period, and what leads to a figure */
};

/* Returns what follows `key` in the file, or null. */
static const char *read_after(const char *folder, const char *name, const char *key,
                              char text[TEXT_SIZE])
{
    char path[FOLDER_SIZE + NAME_MAX];
    snprintf(path, sizeof path, "%s%s", folder, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    ssize_t length = read(file, text, TEXT_SIZE - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    const char *found = strstr(text, key);
    return found ? found + strlen(key) : NULL;
}

static uint64_t number_at(const char *digit)
{
    uint64_t number = 0;
    for (; *digit >= '0' && *digit <= '9'; digit++)
        number = number * 10 + (uint64_t)(*digit - '0');
    return number;
}

static bool read_number(const char *folder, const char *name, const char *key, uint64_t *number)
{
    char text[TEXT_SIZE];
    const char *digit = read_after(folder, name, key, text);
    if (!digit)
        return false;
    digit += strspn(digit, " ");
    *number = number_at(digit);
    return *digit >= '0' && *digit <= '9';
}

static uint64_t room_in(const char *folder, const struct hierarchy *hierarchy)
{
    uint64_t limit, usage, reclaimable;
    if (!read_number(folder, hierarchy->limit, "", &limit) ||
        !read_number(folder, hierarchy->other, "", &usage))
        return UINT64_MAX;
    /* The page cache counts as usage, and fills any limit in a job that reads its data. */
    if (read_number(folder, "/memory.stat", hierarchy->key, &reclaimable))
        usage -= reclaimable < usage ? reclaimable : usage;
    return limit > usage ? limit - usage : 0;
}

static uint64_t cpus_in(const char *folder, const struct hierarchy *hierarchy)
{
    uint64_t quota, period;
    if (!read_number(folder, hierarchy->limit, "", &quota) ||
        !read_number(folder, hierarchy->other, hierarchy->key, &period) || !period)
        return UINT64_MAX;
    return quota / period;
}

static const struct hierarchy of_memory[] = {
    {"0::", "/sys/fs/cgroup", room_in, "/memory.max", "/memory.current", "\ninactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", room_in, "/memory.limit_in_bytes",
     "/memory.usage_in_bytes", "\ntotal_inactive_file "},
    {0},
};

static const struct hierarchy of_cpus[] = {
    {"0::", "/sys/fs/cgroup", cpus_in, "/cpu.max", "/cpu.max", " "},
    {":cpu,cpuacct:", "/sys/fs/cgroup/cpu", cpus_in, "/cpu.cfs_quota_us", "/cpu.cfs_period_us", ""},
    {":cpu:", "/sys/fs/cgroup/cpu", cpus_in, "/cpu.cfs_quota_us", "/cpu.cfs_period_us", ""},
    {0},
};

static uint64_t least_bound(const char *root, const struct hierarchy *hierarchy, uint64_t least)
{
    char text[TEXT_SIZE], folder[FOLDER_SIZE];
    const char *group = read_after(root, "/proc/self/cgroup", hierarchy->marker, text);
    if (!group)
        return least;
    snprintf(folder, sizeof folder, "%s%s%.*s", root, hierarchy->mount, (int)strcspn(group, "\n"),
             group);
    for (size_t top = strlen(root) + strlen(hierarchy->mount); strlen(folder) >= top;) {
        uint64_t bound = hierarchy->bound_in(folder, hierarchy);
        least = bound < least ? bound : least;
        *strrchr(folder, '/') = '\0';
    }
    return least;
}

uint64_t host_free_memory(const char *root)
{
    uint64_t kib, least = UINT64_MAX;
    if (read_number(root, "/proc/meminfo", "MemAvailable:", &kib))
        least = kib << 10;
    for (const struct hierarchy *hierarchy = of_memory; hierarchy->marker; hierarchy++)
        least = least_bound(root, hierarchy, least);
    return least;
}

uint64_t host_memory_to_spare(const char *root)
{
    enum { LEAST_MARGIN = 64 << 20, MARGIN_SHARE = 16 };
    uint64_t room = host_free_memory(root), margin = LEAST_MARGIN + room / MARGIN_SHARE;
    return room > margin ? room - margin : 0;
}

uint64_t host_cpu_quota(const char *root)
{
    uint64_t least = UINT64_MAX;
    for (const struct hierarchy *hierarchy = of_cpus; hierarchy->marker; hierarchy++)
        least = least_bound(root, hierarchy, least);
    return least;
}

/* The file reads like "0.20 0.18 0.12 1/80 11206". */
uint64_t host_running_threads(const char *root)
{
    char text[TEXT_SIZE];
    const char *after = read_after(root, "/proc/loadavg", "/", text);
    const char *space = after ? memrchr(text, ' ', (size_t)(after - text)) : NULL;
    return space ? number_at(space + 1) : 0;
}

uint64_t host_total_memory(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}
