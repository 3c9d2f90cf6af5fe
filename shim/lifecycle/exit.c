/* What is written when the process ends: the statistics, the file for `cupool check` and the
 * trace's end. */
#include "diagnostics/check_file.h"
#include "diagnostics/statistics.h"
#include "diagnostics/timing.h"
#include "diagnostics/tracing.h"
#include "lifecycle/start.h"

#include <stdlib.h>
#include <unistd.h>

static void write_statistics(void)
{
    if (state.phase == PHASE_IDLE && statistics_have_scopes())
        options_read(&state.options, environ);
    if (state.phase == PHASE_BYPASSED || !*state.options.stats)
        return;

    bool was_mine = state_lock_at_exit();
    struct counters counters = statistics_for_life();
    struct times times = timing_so_far();
    char *text = counters_format_run(&counters, peaks_scopes(&statistics_peaks), state.staged,
                                     state.options.times ? &times : NULL);
    if (!was_mine)
        state_unlock();
    counters_write(text, state.options.stats);
    free(text);
}

static void finish(int status, void *unused)
{
    (void)status;
    (void)unused;
    check_file_finish();
    timing_trace();
    tracing_finish();
}

/*
 * A destructor runs after the program's atexit handlers, so their frees are counted. Other
 * libraries' destructors run after this one, and what they free is no leak. A handler that is
 * registered now runs after them all.
 */
__attribute__((destructor)) static void end(void)
{
    process_tell_of_unseen_calls();
    write_statistics();
    if (state.phase == PHASE_ACTIVE && (*state.options.reports || *state.options.trace) &&
        on_exit(finish, NULL))
        finish(0, NULL);
}
