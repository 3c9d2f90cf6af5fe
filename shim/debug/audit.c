#include "debug/audit.h"

#include "debug/guard.h"
#include "diagnostics/check_file.h"
#include "diagnostics/misuse.h"
#include "diagnostics/site_totals.h"
#include "diagnostics/tracing.h"
#include "diagnostics/unwind.h"
#include "observe/log.h"
#include "state/state.h"

#include <errno.h>
#include <inttypes.h>

/* A refusal is seen under the state's lock, where the stack cannot be walked. */
static THREAD_LOCAL struct site *last_free;
static THREAD_LOCAL struct site *last_request;

void audit_start(void)
{
    const struct options *options = &state.options;
    state.audits = *options->reports || options->sites || options->guard || options->fail_at;
    state.fills_or_audits = state.audits || options->fill != FILL_OFF;
    if (*options->reports)
        check_file_start();
    if (state.audits)
        check_file_open_ledger();
}

static struct site *site_if(bool wanted, struct site *(*unwind)(void))
{
    int saved = errno;
    struct site *site = wanted ? unwind() : &site_unknown;
    errno = saved;
    return site;
}

static struct site *current_site(struct site *(*unwind)(void))
{
    return site_if(state.options.sites || state.options.guard, unwind);
}

SLOW_PATH bool audit_admit(uint64_t size, struct site **site)
{
    static _Atomic uint64_t allocations;
    *site = last_request = current_site(unwind_current_site);
    tracing_set_site(*site);
    if (++allocations != state.options.fail_at)
        return true;
    char place[SITE_TEXT];
    log_line(LOG_WARN, "CUPOOL_FAIL_AT fails allocation %" PRIu64 ", of %" PRIu64 " bytes, at %s",
             state.options.fail_at, size, site_describe(site_if(true, unwind_current_site), place));
    return false;
}

SLOW_PATH void audit_enter(enum kind kind, uint64_t address, struct site *site, uint32_t guard)
{
    if (*state.options.reports)
        check_file_learn_gpu();
    state_lock();
    struct record *record = table_find_start(&state.table, kind, address);
    if (record)
        site_totals_enter(record, site, guard);
    state_unlock();
}

SLOW_PATH void audit_failure(enum kind kind, uint64_t size)
{
    state_lock();
    state.table.counters.failed_allocs++;
    if (last_request)
        site_totals_fail(kind, size, last_request);
    state_unlock();
}

static void check_guard(struct misuse overrun, uint64_t address, uint32_t guard)
{
    if (!guard_is_damaged(address + overrun.size, guard, &overrun.offset))
        return;
    overrun.offset += overrun.size;
    bool is_new;
    LOCKED(is_new = misuse_add(overrun));
    char place[SITE_TEXT];
    if (is_new)
        log_line(LOG_WARN,
                 "overrun: byte %" PRIu64 " of a block of %" PRIu64
                 " bytes was written; it was allocated at %s",
                 overrun.offset, overrun.size, site_describe(overrun.allocated, place));
}

SLOW_PATH void audit_free(enum kind kind, uint64_t address, uint64_t size)
{
    last_free = current_site(unwind_site_of_free);
    state_lock();
    struct record *record = table_find_start(&state.table, kind, address);
    struct origin *origin = record && !table_find_adopted_start(&state.table, address)
                                ? site_totals_origin_of(record)
                                : NULL;
    if (!origin) {
        state_unlock();
        return;
    }
    struct misuse block = {MISUSE_WRONG_SIZE, last_free, origin->site, .size = record->size};
    misuse_remember_free(address, block);
    if (size != ANY_SIZE && size != record->size)
        misuse_add(block);
    uint32_t guard = origin->guard;
    origin->guard = 0; /* one free can come by here twice */
    state_unlock();
    block.what = MISUSE_OVERRUN;
    if (guard && !state.is_asleep)
        check_guard(block, address, guard);
}

SLOW_PATH void audit_refusal(enum kind kind, uint64_t address, CUresult result)
{
    if (state.audits && result == CUDA_ERROR_INVALID_VALUE)
        misuse_add_bad_free(kind, address, last_free ? last_free : &site_unknown);
}
