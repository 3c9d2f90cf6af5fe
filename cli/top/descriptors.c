#include "top/descriptors.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int number_named(const struct dirent *entry)
{
    return (int)strtol(entry->d_name, NULL, 10);
}

static DIR *open_list(int at, const char *name)
{
    int folder = openat(at, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? NULL : fdopendir(folder);
}

static struct task describe_task(int folder, int pid)
{
    struct task task = {.inner_pid = (unsigned long)pid};
    int file = openat(folder, "status", O_RDONLY | O_CLOEXEC);
    FILE *status = file < 0 ? NULL : fdopen(file, "r");
    char *line = NULL;
    for (size_t room; status && getline(&line, &room, status) > 0;) {
        sscanf(line, "State: %c", &task.state);
        if (!strncmp(line, "NStgid:\t", strlen("NStgid:\t")))
            task.inner_pid = strtoul(strrchr(line, '\t'), NULL, 10);
    }
    free(line);
    if (status)
        fclose(status);
    return task;
}

/* Opening a program's pipe or device could disturb it, so the name and the type come first. */
static int open_if_named(int descriptors, const char *number, const struct search *search)
{
    char name[64], target[64] = "";
    struct stat status;
    snprintf(name, sizeof name, "memfd:%s", search->name);
    if (readlinkat(descriptors, number, target, sizeof target - 1) < 0 ||
        strncmp(target + (*target == '/'), name, strlen(name)) != 0 ||
        fstatat(descriptors, number, &status, 0) || !S_ISREG(status.st_mode))
        return -1;
    return openat(descriptors, number, search->access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

/* The folder is a process's or a thread's. False if it shows no descriptor. */
static bool search_in(int folder, int pid, const struct search *search)
{
    bool has_any = false, is_done = false;
    DIR *list = open_list(folder, "fd");
    for (const struct dirent *entry; list && !is_done && (entry = readdir(list));) {
        if (*entry->d_name == '.')
            continue;
        has_any = true;
        int file = open_if_named(dirfd(list), entry->d_name, search);
        if (file >= 0) {
            is_done = search->take(file, describe_task(folder, pid), search->argument);
            close(file);
        }
    }
    if (list)
        closedir(list);
    return has_any;
}

/* Once the main thread has ended, only the others show the descriptors. */
void descriptors_search(int folder, int pid, const struct search *search)
{
    bool has_any = search_in(folder, pid, search);
    DIR *tasks = has_any ? NULL : open_list(folder, "task");
    for (const struct dirent *entry; tasks && !has_any && (entry = readdir(tasks));) {
        int task =
            number_named(entry) ? openat(dirfd(tasks), entry->d_name, O_PATH | O_CLOEXEC) : -1;
        if (task >= 0) {
            has_any = search_in(task, pid, search);
            close(task);
        }
    }
    if (tasks)
        closedir(tasks);
}

static bool is_named(int tasks, int number, const char *name)
{
    char path[32], found[32] = "";
    snprintf(path, sizeof path, "%d/comm", number);
    int file = openat(tasks, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool is_read = read(file, found, sizeof found - 1) > 0;
    close(file);
    found[strcspn(found, "\n")] = '\0';
    return is_read && !strcmp(found, name);
}

bool descriptors_has_thread(int folder, const char *name)
{
    bool has = false;
    DIR *tasks = open_list(folder, "task");
    for (const struct dirent *entry; tasks && !has && (entry = readdir(tasks));)
        has = is_named(dirfd(tasks), number_named(entry), name);
    if (tasks)
        closedir(tasks);
    return has;
}
