#include "core/audit.h"

#include "core/books.h"
#include "core/guard.h"
#include "core/ledger.h"
#include "core/misuse.h"
#include "core/report.h"
#include "core/stacks.h"
#include "core/tracing.h"
#include "observe/log.h"

#include <errno.h>
#include <inttypes.h>

/* A refusal is seen under the books' lock, where the stack cannot be walked. */
static _Thread_local struct site *last_free __attribute__((tls_model("initial-exec")));

void audit_start(void)
{
    const struct options *options = &books.options;
    books.audits = *options->reports || options->sites || options->guard || options->fail_at;
    books.fills_or_audits = books.audits || options->fill != FILL_OFF;
    if (*options->reports)
        report_start();
}

static struct site *site_if(bool wanted)
{
    int saved = errno;
    struct site *site = wanted ? stacks_current_site() : &site_unknown;
    errno = saved;
    return site;
}

static struct site *current_site(void)
{
    return site_if(books.options.sites || books.options.guard);
}

SLOW_PATH bool audit_admit(enum kind kind, uint64_t size, struct site **site)
{
    static _Atomic uint64_t allocations;
    *site = current_site();
    tracing_set_site(*site);
    if (++allocations != books.options.fail_at)
        return true;
    char place[SITE_TEXT];
    log_line(LOG_WARN, "CUPOOL_FAIL_AT fails allocation %" PRIu64 ", of %" PRIu64 " bytes, at %s",
             books.options.fail_at, size, site_describe(site_if(true), place));
    tracing_failure_here(kind, size, NULL);
    return false;
}

SLOW_PATH void audit_enter(enum kind kind, uint64_t address, struct site *site, uint32_t guard)
{
    if (*books.options.reports)
        report_learn_gpu();
    books_lock();
    struct record *record = table_find_start(&books.table, kind, address);
    if (record)
        ledger_enter(record, site, guard);
    books_unlock();
}

SLOW_PATH CUresult audit_alloc(const struct request *request)
{
    struct site *site;
    if (!audit_admit(request->kind, request->size, &site)) {
        request_hand_out(request, 0);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    struct call padded;
    struct request audited = *request;
    audited.is_audited = true;
    guard_make_room(&audited, &padded);
    CUresult result = memory_alloc(&audited);
    if (result)
        return result;
    uint64_t address = request_address(request);
    audit_enter(request->kind, address, site, guard_write(&audited, address));
    return CUDA_SUCCESS;
}

static void check_guard(struct misuse overrun, uint64_t address, uint32_t guard)
{
    if (!guard_is_damaged(address + overrun.size, guard, &overrun.offset))
        return;
    overrun.offset += overrun.size;
    books_lock();
    bool is_new = misuse_add(overrun);
    books_unlock();
    char place[SITE_TEXT];
    if (is_new)
        log_line(LOG_WARN,
                 "overrun: byte %" PRIu64 " of a block of %" PRIu64
                 " bytes was written; it was allocated at %s",
                 overrun.offset, overrun.size, site_describe(overrun.allocated, place));
}

SLOW_PATH void audit_free(enum kind kind, uint64_t address, uint64_t size)
{
    last_free = current_site();
    books_lock();
    struct record *record = table_find_start(&books.table, kind, address);
    struct note *note =
        record && !table_find_adopted_start(&books.table, address) ? ledger_note_of(record) : NULL;
    if (!note) {
        books_unlock();
        return;
    }
    struct misuse block = {MISUSE_WRONG_SIZE, last_free, note->site, .size = record->size};
    misuse_remember_free(address, block);
    if (size != ANY_SIZE && size != record->size)
        misuse_add(block);
    uint32_t guard = note->guard;
    note->guard = 0; /* one free can come by here twice */
    books_unlock();
    block.what = MISUSE_OVERRUN;
    if (guard)
        check_guard(block, address, guard);
}

SLOW_PATH void audit_refusal(enum kind kind, uint64_t address, CUresult result)
{
    if (books.audits && result == CUDA_ERROR_INVALID_VALUE)
        misuse_add_bad_free(kind, address, last_free ? last_free : &site_unknown);
}
