#include "core/process.h"

#include "core/audit.h"
#include "core/books.h"
#include "core/context.h"
#include "core/ledger.h"
#include "core/publish.h"
#include "core/ties.h"
#include "core/tracing.h"
#include "observe/log.h"

#include <string.h>
#include <unistd.h>

struct books books;
_Atomic enum process_state process_state;
bool process_is_child;

static const char *_Atomic unknown_call;

/* CUDA does not work in the child, and our locks may have been copied while held. */
static void bypass(void)
{
    process_is_child = true;
    recorder_is_on = false;
    process_state = PROCESS_BYPASSED;
}

static bool is_under_sanitizer(void)
{
    static const char prefix[] = "NV_SANITIZER_INJECTION_";
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, prefix, sizeof prefix - 1))
            return true;
    return false;
}

static const char *reason_not_to_pool(void)
{
    if (!books.options.pool)
        return "CUPOOL_POOL is off";
    if (books.driver_version < 12000)
        return "the driver is older than CUDA 12.0";
    if (is_under_sanitizer())
        return "a pool would hide overruns from compute-sanitizer";
    return NULL;
}

static void warn_of_unknown_call(void)
{
    if (unknown_call && atomic_exchange(&books.pooling, false))
        log_line(LOG_WARN,
                 "this driver, or another interposer, has a version of %s that cupool does not "
                 "know; only recording (try a newer cupool, or put it last in LD_PRELOAD)",
                 unknown_call);
}

/* A block that the end of its context takes was never freed. */
static void discard(struct record *record)
{
    bool leaked = record->span->context && record->span->context->dead;
    ledger_leave(record, leaked);
    tracing_free(record, leaked || books.table.contexts_ending ? HOW_LEAKED : HOW_UNSEEN, NULL);
    ties_cut(record);
}

static void start(void)
{
    if (options_say_disabled(environ) || pthread_atfork(NULL, NULL, bypass)) {
        process_state = PROCESS_BYPASSED;
        return;
    }
    options_read(&books.options, environ);
    if (DRIVER(cuDriverGetVersion)(&books.driver_version))
        books.driver_version = 0;
    books_lock(); /* scopes do not wait for the start */
    table_init(&books.table, context_lose);
    books.table.on_discard = discard;
    books.table.on_slab = tracing_slab;
    books_unlock();
    list_init(&books.contexts);
    audit_start();
    tracing_start();
    if (books.options.publish)
        publish_start();

    const char *reason = reason_not_to_pool();
    log_line(LOG_INFO, "version " CUPOOL_VERSION " on a CUDA %d.%d driver; %s%s",
             books.driver_version / 1000, books.driver_version % 1000 / 10,
             reason ? "only recording, because " : "pooling", reason ? reason : "");
    books.pooling = books.may_have_slabs = !reason;
    warn_of_unknown_call();
    process_state = PROCESS_ACTIVE;
}

void process_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

bool process_is_disabled(void)
{
    return process_state == PROCESS_IDLE ? options_say_disabled(environ)
                                         : process_state == PROCESS_BYPASSED;
}

void process_only_record(const char *because_of)
{
    unknown_call = because_of;
    warn_of_unknown_call();
}
