/* What is written when the process ends: the statistics, the report and the trace's end. */
#include "core/books.h"
#include "core/process.h"
#include "core/report.h"
#include "core/statistics.h"
#include "core/tracing.h"
#include "driver/driver.h"

#include <stdlib.h>
#include <unistd.h>

/* A destructor runs after the program's atexit handlers, so their frees are counted. */
__attribute__((destructor)) static void write_statistics(void)
{
    if (process_state == PROCESS_IDLE && statistics_have_scopes())
        options_read(&books.options, environ);
    if (process_state == PROCESS_BYPASSED || !*books.options.stats)
        return;

    /* The thread holds the lock if a signal handler has called exit() from inside a hook. */
    if (!driver_inside)
        books_lock();
    struct counters counters = statistics_for_life();
    char *text = counters_format(&counters, periods_scopes(&statistics_periods));
    if (!driver_inside)
        books_unlock();
    counters_write(text, books.options.stats);
    free(text);
}

static void finish(int status, void *unused)
{
    (void)status;
    (void)unused;
    report_finish();
    if (driver_inside || !tracing_is_ours()) /* inside a hook, a record may be half written */
        return;
    books_lock();
    tracing_finish();
    books_unlock();
}

/*
 * Other libraries' destructors run after this one, and what they free is no leak. A handler that
 * is registered now runs after them all.
 */
__attribute__((destructor)) static void finish_last(void)
{
    if (process_state == PROCESS_ACTIVE && (*books.options.reports || *books.options.trace) &&
        on_exit(finish, NULL))
        finish(0, NULL);
}
