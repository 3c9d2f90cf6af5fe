#include "core/report.h"

#include "core/books.h"
#include "core/ledger.h"
#include "core/misuse.h"
#include "core/statistics.h"
#include "driver/driver.h"
#include "observe/identity.h"
#include "observe/json.h"
#include "observe/log.h"
#include "observe/output.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SCHEMA = 1 };

static char report[NAME_MAX + 1], draft[NAME_MAX + 1];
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
    counters_emit(json, "statistics", &counters, periods_scopes(&statistics_periods));
    ledger_emit(json);
    misuse_emit(json);
    if (!driver_inside)
        books_unlock();
    sites_emit(json);
}

/* A text for free(), or null. A write through stdio could raise SIGXFSZ. */
static char *format_report(bool with_figures)
{
    char *text = NULL;
    size_t length;
    struct json json = {.file = open_memstream(&text, &length)};
    if (!json.file)
        return NULL;
    json_open(&json, NULL);
    emit_identity(&json);
    if (with_figures)
        emit_figures(&json);
    json_close(&json);
    bool failed = ferror(json.file);
    if (!fclose(json.file) && !failed)
        return text;
    free(text);
    return NULL;
}

/* Only the first makes the folder: by the exit, the command may have removed it. */
static void write_report(bool with_figures)
{
    char *text = format_report(with_figures);
    int folder = text ? output_enter_folder(books.options.reports, !with_figures) : -1;
    int file =
        folder < 0 ? -1 : openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (!output_finish(file, text) || renameat(folder, draft, folder, report))
        log_line(LOG_WARN, "cannot write to CUPOOL_REPORTS, \"%.700s\": %s", books.options.reports,
                 output_fault(text ? errno : ENOMEM));
    if (folder >= 0)
        close(folder);
    free(text);
}

/* The time is part of the name because containers share host names and process ids. */
static void make_name(char name[NAME_MAX + 1], struct timespec now, const char *ending)
{
    snprintf(name, NAME_MAX + 1, "%s-%d-%lld%09ld.%s", identity_get()->host, getpid(),
             (long long)now.tv_sec, now.tv_nsec, ending);
}

void report_start(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    make_name(draft, now, "part");
    make_name(report, now, "json");
    write_report(false);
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

void report_finish(void)
{
    if (*report)
        write_report(true);
}
