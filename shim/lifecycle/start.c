#include "lifecycle/start.h"

#include "compact/permission.h"
#include "debug/audit.h"
#include "diagnostics/publish.h"
#include "diagnostics/statistics.h"
#include "diagnostics/timing.h"
#include "diagnostics/unwind.h"
#include "driver/bypass.h"
#include "linker/scope.h"
#include "memory/record_end.h"
#include "movable/registry.h"
#include "observe/host.h"
#include "observe/log.h"
#include "sleep/sleeper.h"
#include "streams/stream.h"
#include "sync/hold.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

static const char *_Atomic unknown_call;
static atomic_bool stands_aside;

/* CUDA does not work in the child, and our locks may have been copied while held. */
static void bypass(void)
{
    state.is_forked_child = true;
    recorder_abandon();
    hold_abandon();
    state.phase = PHASE_BYPASSED;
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
    if (!state.options.pool)
        return "CUPOOL_POOL is off";
    if (state.driver_version < 12000)
        return "the driver is older than CUDA 12.0";
    if (is_under_sanitizer())
        return "a pool would hide overruns from compute-sanitizer";
    return NULL;
}

static void warn_of_unknown_call(void)
{
    if (!unknown_call || !atomic_exchange(&state.pooling, false))
        return;
    coverage.is_told = true;
    registry_stop("a version of a call that cupool does not know");
    log_line(LOG_WARN,
             "this driver, or another interposer, has a version of %s that cupool does not "
             "know; only recording (try a newer cupool, or put it last in LD_PRELOAD)",
             unknown_call);
}

static void on_lost_slab(struct context *context)
{
    context->pools.is_lost = true;
}

/* The driver has destroyed the events, the streams and the memory along with the context. */
static void on_context_destroy(struct context *context)
{
    policy_abandon(&context->pools);
    stream_forget_all(context);
    event_forget_spares(context);
}

/* The lower folders tell the higher ones of what ends through these. */
static void set_up_state(void)
{
    static const struct table_listener listener = {
        .on_lost_slab = on_lost_slab, .on_discard = record_end_unfreed, .on_slab = tracing_slab};
    uint64_t host_total = host_total_memory();
    state_lock(); /* scopes do not wait for the start */
    table_init(&state.table, &listener, &state.lock);
    budgets_init(&state.budgets, &state.options, host_total);
    list_init(&state.contexts);
    state.abilities = (struct abilities){true, true, true, false};
    state.on_context_end = record_end_context;
    state.on_context_destroy = on_context_destroy;
    state_unlock();
}

static void log_start(const char *reason)
{
    if (!reason && coverage_blindness())
        reason = "calls can pass it unseen";
    log_line(LOG_INFO, "version " CUPOOL_VERSION " on a CUDA %d.%d driver; %s%s",
             state.driver_version / 1000, state.driver_version % 1000 / 10,
             reason ? "only recording, because " : "pooling", reason ? reason : "");
}

static const char *reason_not_to_move(void)
{
    if (coverage.level == COVERS_NOTHING)
        return "a cupool that is not preloaded or linked";
    if (!state.pooling)
        return "a pool that is off";
    if (!state.options.compact)
        return "CUPOOL_COMPACT=0";
    return state.options.split ? NULL : "CUPOOL_SPLIT=0";
}

static void start_moving(void)
{
    const char *reason = reason_not_to_move();
    state.moves_memory = !reason;
    if (reason) {
        registry_stop(reason);
        log_line(LOG_WARN, "CUPOOL_SLEEP and CUPOOL_SPILL have no effect, because of %s", reason);
    }
}

static void start(void)
{
    driver_keep();
    if (process_is_disabled() || pthread_atfork(NULL, NULL, bypass)) {
        state.phase = PHASE_BYPASSED;
        return;
    }
    options_read(&state.options, environ);
    if (DRIVER(cuDriverGetVersion)(&state.driver_version))
        state.driver_version = 0;
    if (state.driver_version > NEWEST_KNOWN_DRIVER)
        coverage_lower(COVERS_ALL_CALLS, NULL);
    bypass_review();
    set_up_state();
    timing_start();
    audit_start();
    tracing_start(&statistics_peaks);
    if (state.options.publish)
        publish_start();

    const char *reason = reason_not_to_pool();
    log_start(reason);
    state.pooling = state.may_have_slabs = !reason;
    warn_of_unknown_call();
    permission_warn_if_blind(false);
    if (state.options.sleep || options_spill(&state.options))
        start_moving();
    state.phase = PHASE_ACTIVE;
    if (state.options.sleep && state.moves_memory)
        sleeper_start();
}

void process_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (state.options.sites || state.options.guard)
        unwind_prepare();
}

void process_tell_of_unseen_calls(void)
{
    if (driver_inside || !scope_is_in_front() || process_is_disabled() || !driver_bind())
        return;
    driver_inside = true;
    bypass_review();
    const char *blindness = coverage_blindness();
    if (blindness && state.phase == PHASE_IDLE &&
        (driver_may_have_been_used() || !strcmp(blindness, BYPASS_BY_COPY)))
        process_start();
    if (state.phase == PHASE_ACTIVE)
        permission_warn_if_blind(false);
    driver_inside = false;
}

static bool is_second_copy(void)
{
    return scope_is_in_front() && scope_find_in_front(NULL, "cupool_get_api").object;
}

/* Once anything has been let past the hooks, it is too late to begin. */
bool process_is_disabled(void)
{
    if (state.phase != PHASE_IDLE)
        return state.phase == PHASE_BYPASSED;
    if (options_say(environ, "CUPOOL_DISABLE") || is_second_copy())
        stands_aside = true;
    return stands_aside;
}

void process_on_unknown_version(const char *call, bool is_only_a_query)
{
    if (is_only_a_query) {
        coverage.unknown_query = call;
        coverage_note_load();
        return;
    }
    unknown_call = call;
    warn_of_unknown_call();
    coverage_lower(COVERS_SOME_CALLS, "a version of a call that cupool does not know");
}
