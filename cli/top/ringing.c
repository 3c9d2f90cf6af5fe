#include "top/ringing.h"

#include "base/clock.h"
#include "common/text.h"
#include "top/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define LOOK_INTERVAL (100 * MILLISECOND)

struct visit {
    int folder;
    enum bell_request request;
    struct reply reply;
};

static struct reply ring(const struct visit *visit, struct bell *bell)
{
    uint32_t number = ((bell->rung | 1) + 1) | visit->request, answered;
    bell_store(&bell->rung, number);
    while ((answered = bell->answered) != number) {
        if (!descriptors_has_thread(visit->folder, BELL_NAME) && bell->answered != number)
            return (struct reply){.words = "it has ended without an answer"};
        bell_await(&bell->answered, answered, LOOK_INTERVAL);
    }
    const char *words = text("%.*s", (int)sizeof bell->answer, bell->answer);
    return (struct reply){true, bell->is_done, text_printable(words)};
}

/* A child has its parent's file, if the fork ran no handlers. */
static bool take_bell(int file, struct task task, void *argument)
{
    struct visit *visit = argument;
    struct board_head head;
    struct stat status;
    if (pread(file, &head, sizeof head, 0) != sizeof head || fstat(file, &status) ||
        memcmp(head.magic, BOARD_MAGIC, sizeof head.magic) != 0 || head.pid != task.inner_pid)
        return false;
    if (head.version != BELL_VERSION || status.st_size != sizeof(struct bell)) {
        visit->reply.words = "its library is of another version; use the command that came with it";
        return false;
    }
    if (task.state == 'T' || task.state == 't') {
        visit->reply.words = "it is stopped, and cannot answer";
        return true;
    }
    struct bell *bell = mmap(NULL, sizeof *bell, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (bell == MAP_FAILED || flock(file, LOCK_EX))
        die("cannot use the file by which a process is put to sleep: %s", strerror(errno));
    visit->reply = ring(visit, bell);
    munmap(bell, sizeof *bell);
    return true;
}

/* Linux would let root reach every process. */
struct reply ringing_ask(int pid, enum bell_request request)
{
    struct stat status;
    struct visit visit = {
        open(text("/proc/%d", pid), O_PATH | O_CLOEXEC), request,
        .reply.words = "it has not opted in; start it with CUPOOL_SLEEP=manual, or with a time "
                       "such as 30s. It answers from its first CUDA call."};
    if (visit.folder < 0)
        return (struct reply){.words = "there is no such process"};
    if (fstat(visit.folder, &status) || status.st_uid != geteuid())
        visit.reply.words = "it is another user's; run this command as that user";
    else if (descriptors_has_thread(visit.folder, BELL_NAME))
        descriptors_search(visit.folder, pid,
                           &(struct search){BELL_NAME, O_RDWR, take_bell, &visit});
    close(visit.folder);
    return visit.reply;
}
