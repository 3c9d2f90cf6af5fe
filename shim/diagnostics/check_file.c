#include "diagnostics/check_file.h"

#include "diagnostics/ledger.h"
#include "diagnostics/site_totals.h"
#include "diagnostics/statistics.h"
#include "diagnostics/timing.h"
#include "driver/driver.h"
#include "observe/identity.h"
#include "observe/json.h"
#include "observe/log.h"
#include "observe/output.h"
#include "observe/workers.h"
#include "state/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SCHEMA = 1 };

static struct {
    char name[NAME_MAX + 1], draft[NAME_MAX + 1];
    atomic_bool knows_gpu;
    bool is_worker;
    struct command_line parent; /* found at the start, since that process may end first */
} check;

static void emit_command(struct json *json, const char *key, struct command_line command)
{
    json_open_list(json, key);
    for (const char *word = NULL; (word = command_line_word_after(command, word));)
        json_text(json, NULL, word);
    json_close_list(json);
}

static void emit_identity(struct json *json)
{
    const struct identity *self = identity_get();
    json_number(json, "schema", SCHEMA);
    emit_command(json, "command", self->command);
    if (check.is_worker)
        emit_command(json, "worker_of", check.parent);
    json_text(json, "host", self->host);
    json_number(json, "pid", (uint64_t)getpid());
    json_text(json, "rank", self->rank);
    json_text(json, "ranks", self->ranks);
    json_number(json, "cuda", (uint64_t)state.driver_version);
    const char *blindness = coverage_blindness();
    if (blindness)
        json_text(json, "blind_because", blindness);
}

static bool emit_figures(struct json *json)
{
    bool was_mine = state_lock_at_exit();
    site_totals_finish(statistics_for_life());
    struct ledger_copy copy = ledger_take_copy(0);
    if (!was_mine)
        state_unlock();
    bool emitted = copy.bytes && ledger_emit(json, copy);
    free(copy.bytes);
    if (emitted && state.options.times) {
        struct times times = timing_so_far();
        times_emit(json, &times);
    }
    return emitted;
}

/* A text for free(), or null. A write through stdio could raise SIGXFSZ. */
static char *format_file(bool with_figures)
{
    struct json_draft draft;
    if (!json_draft_open(&draft))
        return NULL;
    emit_identity(&draft.json);
    return json_draft_close(&draft, !with_figures || emit_figures(&draft.json));
}

/* Only the first makes the folder: by the exit, the command may have removed it. */
static bool write_file(bool with_figures)
{
    char *text = format_file(with_figures);
    int folder = text ? output_enter_folder(state.options.reports, !with_figures) : -1;
    int file = folder < 0
                   ? -1
                   : openat(folder, check.draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool written = output_finish(file, text) && !renameat(folder, check.draft, folder, check.name);
    if (!written)
        log_line(LOG_WARN, "cannot write to CUPOOL_REPORTS, \"%.700s\": %s", state.options.reports,
                 output_fault(text ? errno : ENOMEM));
    if (folder >= 0)
        close(folder);
    free(text);
    return written;
}

/* The time is part of the name because containers share host names and process ids. */
static void make_name(char name[NAME_MAX + 1], struct timespec now, const char *ending)
{
    snprintf(name, NAME_MAX + 1, "%s-%d-%lld%09ld.%s", identity_get()->host, getpid(),
             (long long)now.tv_sec, now.tv_nsec, ending);
}

void check_file_start(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    make_name(check.draft, now, "part");
    make_name(check.name, now, "json");
    check.is_worker = workers_find_parent(&check.parent);
    write_file(false);
}

void check_file_open_ledger(void)
{
    char *path = NULL;
    if (*check.name && asprintf(&path, "%s/%s", state.options.reports, check.name) < 0)
        path = NULL;
    ledger_start(path ? path : "");
    free(path);
    LOCKED(site_totals_start(&statistics_peaks));
}

void check_file_learn_gpu(void)
{
    if (check.knows_gpu)
        return;
    int saved = errno;
    CUdevice device;
    char name[256] = "";
    if (!DRIVER(cuCtxGetDevice)(&device) &&
        !DRIVER(cuDeviceGetName)(name, sizeof name - 1, device) &&
        !atomic_exchange(&check.knows_gpu, true)) {
        /* The driver's release is in the name of its file. */
        elf_object *driver = driver_library();
        char *path = driver ? canonicalize_file_name(driver->l_name) : NULL;
        state_lock();
        ledger_add(LEDGER_GPU, NULL, 0, name);
        ledger_add(LEDGER_LIBCUDA, NULL, 0, path ? path : "");
        state_unlock();
        free(path);
    }
    errno = saved;
}

void check_file_finish(void)
{
    if (*check.name && write_file(true))
        ledger_retire();
}
