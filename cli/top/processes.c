#include "top/processes.h"

#include "observe/inode.h"

#include <dirent.h>
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct finding {
    struct process *process;
    bool has_board;
};

/* A damaged one may have a good one after it. */
static bool take_board(int file, struct task task, void *argument)
{
    struct finding *finding = argument;
    finding->has_board |= reading_take(file, task, finding->process);
    return finding->has_board && !finding->process->fault;
}

static bool read_process(int proc, const char *name, bool of_all_users, struct process *process)
{
    struct stat status;
    struct finding finding = {.process = process};
    int folder = openat(proc, name, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return false;
    process->user = fstat(folder, &status) ? (uid_t)-1 : status.st_uid;
    if (of_all_users || process->user == geteuid())
        descriptors_search(folder, process->pid,
                           &(struct search){BOARD_NAME, O_RDONLY, take_board, &finding});
    close(folder);
    return finding.has_board;
}

static int in_order(const void *first, const void *second)
{
    const struct process *one = first, *other = second;
    if (!one->fault != !other->fault)
        return one->fault ? 1 : -1;
    int order = ORDER(other->counters.reserved_bytes, one->counters.reserved_bytes);
    return order ? order : one->pid - other->pid;
}

/* A container's root usually may not, and would find nothing with no sign of why. */
static bool may_look_into_others(void)
{
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets);
    return !geteuid() && sets->effective & 1U << CAP_SYS_PTRACE;
}

struct processes processes_find(bool of_all_users)
{
    if (of_all_users && !may_look_into_others())
        die("only root, with CAP_SYS_PTRACE, may read the counters of other users; use sudo, or "
            "leave out --all-users");
    DIR *proc = access("/proc/self", F_OK) ? NULL : opendir("/proc");
    if (!proc)
        die("cannot read /proc, where the processes are found: %s", strerror(errno));
    struct processes found = {0};
    for (const struct dirent *entry; (entry = readdir(proc));) {
        struct process process = {.pid = number_named(entry)};
        if (!process.pid || !read_process(dirfd(proc), entry->d_name, of_all_users, &process))
            continue;
        *APPEND(found) = process;
        if (!process.fault)
            found.readable++;
    }
    closedir(proc);
    SORT(found, in_order);
    return found;
}
