#include "core/report.h"

#include "core/books.h"
#include "core/ledger.h"
#include "core/misuse.h"
#include "core/process.h"
#include "core/statistics.h"
#include "driver/driver.h"
#include "observe/identity.h"
#include "observe/json.h"
#include "observe/log.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SCHEMA = 1 };

static char *report, *draft;
static atomic_bool knows_gpu;
static char gpu[256], *libcuda; /* under the books' lock */

static void emit_identity(struct json *json)
{
    const struct identity *self = identity_get();
    json_number(json, "schema", SCHEMA);
    json_open_list(json, "command");
    for (const char *word = NULL; (word = identity_word_after(word));)
        json_text(json, NULL, word);
    json_close_list(json);
    json_text(json, "host", self->host);
    json_number(json, "pid", (uint64_t)getpid());
    json_text(json, "rank", self->rank);
    json_text(json, "ranks", self->ranks);
    json_number(json, "cuda", (uint64_t)books.driver_version);
}

/* The thread holds the lock if a signal handler has called exit() from inside a hook. */
static void emit_figures(struct json *json)
{
    if (!driver_inside)
        books_lock();
    json_text(json, "gpu", gpu);
    json_text(json, "libcuda", libcuda ? libcuda : "");
    struct counters counters = statistics_for_life();
    counters_emit(json, "statistics", &counters, statistics_scopes());
    ledger_emit(json);
    misuse_emit(json);
    if (!driver_inside)
        books_unlock();
    sites_emit(json);
}

/* The draft is made exclusively, so it follows no link that was planted in a shared folder. */
static bool write_report(bool with_figures)
{
    struct json json = {.file = fopen(draft, "wxe")};
    if (!json.file)
        return false;
    json_open(&json, NULL);
    emit_identity(&json);
    if (with_figures)
        emit_figures(&json);
    json_close(&json);
    bool failed = ferror(json.file);
    return !fclose(json.file) && !failed && !rename(draft, report);
}

static void warn(void)
{
    log_line(LOG_WARN, "cannot write to CUPOOL_REPORTS, \"%.700s\": %m", books.options.reports);
}

/* The time is part of the name because containers share host names and process ids. */
static char *name_with(struct timespec now, const char *ending)
{
    char *path;
    return asprintf(&path, "%s/%s-%d-%lld%09ld.%s", books.options.reports, identity_get()->host,
                    getpid(), (long long)now.tv_sec, now.tv_nsec, ending) < 0
               ? NULL
               : path;
}

void report_start(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    draft = name_with(now, "part");
    report = draft ? name_with(now, "json") : NULL;
    mkdir(books.options.reports, 0777); /* if it fails and matters, so does the next call */
    if (!report || !write_report(false))
        warn();
}

void report_learn_gpu(void)
{
    if (knows_gpu)
        return;
    int saved = errno;
    CUdevice device;
    char name[sizeof gpu] = "";
    if (!DRIVER(cuCtxGetDevice)(&device) &&
        !DRIVER(cuDeviceGetName)(name, sizeof name - 1, device) &&
        !atomic_exchange(&knows_gpu, true)) {
        /* The driver's release is in the name of its file. */
        Dl_info driver;
        char *path = dladdr((void *)DRIVER(cuDeviceGetName), &driver)
                         ? realpath(driver.dli_fname, NULL)
                         : NULL;
        books_lock();
        memcpy(gpu, name, sizeof gpu);
        libcuda = path;
        books_unlock();
    }
    errno = saved;
}

static void finish(int status, void *unused)
{
    (void)status;
    (void)unused;
    if (!write_report(true))
        warn();
}

/*
 * Other libraries' destructors run after this one, and what they free is no leak. A handler that
 * is registered now runs after them all.
 */
__attribute__((destructor)) static void finish_last(void)
{
    if (process_state == PROCESS_ACTIVE && report && on_exit(finish, NULL))
        finish(0, NULL);
}
