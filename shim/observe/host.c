#include "observe/host.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TEXT_SIZE = 2048, FOLDER_SIZE = 1024 };

struct hierarchy {
    const char *marker, *mount, *limit, *usage, *stat_key;
};

static const struct hierarchy hierarchies[] = {
    {"0::", "/sys/fs/cgroup", "/memory.max", "/memory.current", "\ninactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
     "\ntotal_inactive_file "},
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

static bool read_number(const char *folder, const char *name, const char *key, uint64_t *number)
{
    char text[TEXT_SIZE];
    const char *digit = read_after(folder, name, key, text);
    if (!digit)
        return false;
    digit += strspn(digit, " ");
    size_t digits = strspn(digit, "0123456789");
    for (*number = 0; *digit >= '0' && *digit <= '9'; digit++)
        *number = *number * 10 + (uint64_t)(*digit - '0');
    return digits > 0;
}

static uint64_t room_in(const char *folder, const struct hierarchy *hierarchy)
{
    uint64_t limit, usage, reclaimable;
    if (!read_number(folder, hierarchy->limit, "", &limit) ||
        !read_number(folder, hierarchy->usage, "", &usage))
        return UINT64_MAX;
    /* The page cache counts as usage, and fills any limit in a job that reads its data. */
    if (read_number(folder, "/memory.stat", hierarchy->stat_key, &reclaimable))
        usage -= reclaimable < usage ? reclaimable : usage;
    return limit > usage ? limit - usage : 0;
}

static uint64_t least_room(const char *root, const struct hierarchy *hierarchy, uint64_t least)
{
    char text[TEXT_SIZE], folder[FOLDER_SIZE];
    const char *group = read_after(root, "/proc/self/cgroup", hierarchy->marker, text);
    if (!group)
        return least;
    snprintf(folder, sizeof folder, "%s%s%.*s", root, hierarchy->mount, (int)strcspn(group, "\n"),
             group);
    for (size_t top = strlen(root) + strlen(hierarchy->mount); strlen(folder) >= top;) {
        uint64_t room = room_in(folder, hierarchy);
        least = room < least ? room : least;
        *strrchr(folder, '/') = '\0';
    }
    return least;
}

uint64_t host_free_memory(const char *root)
{
    uint64_t kib, least = UINT64_MAX;
    if (read_number(root, "/proc/meminfo", "MemAvailable:", &kib))
        least = kib << 10;
    for (size_t i = 0; i < sizeof hierarchies / sizeof *hierarchies; i++)
        least = least_room(root, &hierarchies[i], least);
    return least;
}

uint64_t host_total_memory(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}
