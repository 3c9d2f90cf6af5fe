/* The entry points, the one path from them to their hooks, and cuGetProcAddress's swap to them. */
#include "hooks/hooks.h"

#include "diagnostics/timing.h"
#include "hooks/unknown_versions.h"
#include "lifecycle/start.h"
#include "linker/scope.h"
#include "memory/nested_free.h"
#include "observe/recorder.h"
#include "sync/hold.h"

#include <errno.h>
#include <string.h>

/* Programs look these up while they load, which is not yet a use of CUDA. */
static bool is_lookup(enum call_id id)
{
    return id == CALL_cuGetProcAddress || id == CALL_cuGetProcAddress_v2 ||
           id == CALL_cuGetExportTable;
}

/* With no driver loaded, the call was meant for a loader whose object has not been repaired. */
static CUresult forward_to_loader(const struct call *call)
{
    struct local_scope scope = {.of = elf_object_at(call->caller)};
    struct definition bare = {0};
    if (scope_is_in_front())
        bare = scope_find_bare(&scope, driver_symbols[call->id]);
    return driver_forward_to(bare.is_function ? bare.address : NULL, call);
}

/* A driver that has not been initialised may only be on trial, as the toolkit's stub often is. */
static bool start_if_due(const struct call *call)
{
    int saved = errno;
    bool is_bound = driver_bind();
    if (is_bound && !is_lookup(call->id) && driver_is_initialised())
        process_start();
    errno = saved;
    return is_bound;
}

/* For a process that has not started, a thread that is new, a hold, sleep and timing. */
SLOW_PATH static CUresult enter_slowly(const struct call *call, hook *handle)
{
    if (!hold_must_stop())
        return timed_call(call, handle);
    if (state.phase == PHASE_IDLE && !start_if_due(call)) {
        driver_inside = false; /* the loader will come back with the driver */
        return forward_to_loader(call);
    }
    enum phase phase = state.phase;
    if (phase == PHASE_IDLE && is_lookup(call->id))
        return handle(call);
    if (phase != PHASE_ACTIVE)
        return driver_forward(call);
    hold_enter();
    if (state.is_broken && !is_lookup(call->id))
        return RESULT_BROKEN;
    CUresult result =
        state.is_asleep && !is_lookup(call->id) ? waking_before(call, handle) : CUDA_SUCCESS;
    if (result)
        return result;
    return timing_is_on() ? timed_call(call, handle) : handle(call);
}

static bool is_about_a_block(hook *handle)
{
    return handle == hook_address_range || handle == hook_get_attribute ||
           handle == hook_get_attributes || handle == hook_ipc_export ||
           handle == hook_range_export;
}

/*
 * It comes from a callback, or from an interposer or a driver that is passing on one of ours. Only
 * what would take a block for its slab is put right. A signal handler may find the lock taken.
 */
SLOW_PATH static CUresult dispatch_nested(const struct call *outer, hook *handle)
{
    struct call call = *outer;
    call.is_nested = true;
    if (state.phase != PHASE_ACTIVE || lock_is_mine(&state.lock))
        return driver_bind() ? driver_forward(&call) : forward_to_loader(&call);
    if (handle == hook_free || handle == hook_free_host)
        return nested_free_begin(&call, handle == hook_free ? KIND_DEVICE : KIND_PINNED, NULL);
    if (handle == hook_free_async)
        return nested_free_begin(&call, KIND_DEVICE, call_stream(&call, 1));
    if (is_about_a_block(handle))
        return handle(&call);
    if (coverage.level == COVERS_ALL_WORK && !is_lookup(call.id))
        coverage_lower(COVERS_ALL_CALLS, NULL);
    return driver_forward(&call);
}

SLOW_PATH static CUresult on_failure(CUresult result)
{
    if (driver_is_fault(result))
        state.faults++;
    return state.is_broken ? RESULT_BROKEN : result;
}

SLOW_PATH static void leave_slowly(void)
{
    nested_free_complete();
    hold_leave();
    recorder_make_room();
}

__attribute__((always_inline)) static inline CUresult dispatch_here(const struct call *call,
                                                                    hook *handle)
{
    if (driver_inside)
        return dispatch_nested(call, handle);
    driver_inside = true;
    CUresult result = hold_enter_quickly() ? handle(call) : enter_slowly(call, handle);
    if ((uintptr_t)nested_frees | recorder_flags.is_due) /* one branch for both */
        leave_slowly();
    else
        hold_leave();
    driver_inside = false;
    return result ? on_failure(result) : CUDA_SUCCESS;
}

__attribute__((noinline)) static CUresult dispatch(const struct call *call, hook *handle)
{
    return dispatch_here(call, handle);
}

/*
 * The words of a hot call, or zero. For these, a call more, or copying words that they do not have,
 * is a twentieth of the time.
 */
static int words_if_hot(enum call_id id)
{
    if (id == CALL_cuMemAllocAsync)
        return 3;
    return id == CALL_cuMemAlloc_v2 || id == CALL_cuMemFree_v2 || id == CALL_cuMemFreeAsync ? 2 : 0;
}

#define WORDS                                                                                      \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g,     \
        uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k, uintptr_t l, uintptr_t m, uintptr_t n

/*
 * The words beyond a call's own are whatever lies in its caller's frame, which AddressSanitizer
 * may have poisoned.
 */
#define ENTRY(function, call_id, handle, is_per_thread)                                            \
    FAST_PATH __attribute__((no_sanitize_address)) static CUresult function(WORDS)                 \
    {                                                                                              \
        struct call call;                                                                          \
        call.id = call_id;                                                                         \
        call.per_thread = is_per_thread;                                                           \
        call.is_nested = false;                                                                    \
        call.caller = __builtin_return_address(0);                                                 \
        call.word[0] = a;                                                                          \
        call.word[1] = b;                                                                          \
        if (words_if_hot(call_id) > 2)                                                             \
            call.word[2] = c;                                                                      \
        if (words_if_hot(call_id))                                                                 \
            return dispatch_here(&call, handle);                                                   \
        memcpy(&call.word[2], (uintptr_t[]){c, d, e, f, g, h, i, j, k, l, m, n},                   \
               (CALL_WORDS - 2) * sizeof *call.word);                                              \
        return dispatch(&call, handle);                                                            \
    }

/*
 * The exported name is an alias, so that `entries` holds our address even where an interposer
 * before us exports the same name. Its size is one byte: a program that copies a library's variable
 * of that name would otherwise get a warning from the linker, before the copy can be repaired.
 */
#define HOOKED(call_id, symbol, name, is_per_thread)                                               \
    ENTRY(entry_##call_id, call_id, hook_##name, is_per_thread)                                    \
    __attribute__((alias("entry_" #call_id), visibility("default")))                               \
    CUresult export_##call_id(WORDS) __asm__(symbol);                                              \
    __asm__(".size " symbol ", 1");
#define UNHOOKED(id, symbol)
#include "driver/calls.h"

void *const entries[CALLS] = {
#define HOOKED(id, symbol, name, per_thread) [id] = (void *)entry_##id,
#define UNHOOKED(id, symbol)
#include "driver/calls.h"
};

static hook *const hooks[CALLS] = {
#define HOOKED(id, symbol, name, per_thread) [id] = hook_##name,
#define UNHOOKED(id, symbol)
#include "driver/calls.h"
};

static hook *_Atomic spare_hooks[SPARE_CALLS];

/* clang-format off */
#define EIGHT(each, high) \
    each(high##0) each(high##1) each(high##2) each(high##3) \
    each(high##4) each(high##5) each(high##6) each(high##7)
#define EACH_SPARE(each) EIGHT(each, 0) EIGHT(each, 01) EIGHT(each, 02) EIGHT(each, 03)
#define DEFINE_SPARE(index) ENTRY(spare_##index, CALLS + (index), spare_hooks[index], false)
#define LIST_SPARE(index) (void *)spare_##index,
EACH_SPARE(DEFINE_SPARE)
static void *const spares[SPARE_CALLS] = {EACH_SPARE(LIST_SPARE)};
/* clang-format on */

/* Racing threads may each take one for the same function. */
static void *take_spare(enum call_id known, void *function, hook *handle)
{
    static atomic_uint taken;
    for (unsigned i = 0; i < SPARE_CALLS; i++)
        if (spare_hooks[i] == handle && driver_own[CALLS + i] == function)
            return spares[i];
    unsigned index = taken++;
    if (index >= SPARE_CALLS)
        return NULL;
    driver_symbols[CALLS + index] = driver_symbols[known];
    driver_next[CALLS + index] = driver_own[CALLS + index] = function;
    spare_hooks[index] = handle;
    return spares[index];
}

void *entries_for_unknown_version(const char *name, void *function)
{
    enum call_id known = driver_next_version_of(name, 0);
    struct treatment treatment = unknown_versions_treatment(hooks[known]);
    void *spare = treatment.instead ? take_spare(known, function, treatment.instead) : NULL;
    if (!spare || treatment.must_not_meet_split_blocks)
        process_on_unknown_version(driver_symbols[known], spare != NULL);
    return spare ? spare : function;
}

/* A driver that only forwards answers with the functions of the library behind it. */
static bool is_function_of(enum call_id id, const void *address)
{
    if (address == entries[id] || driver_is_entry(id, address))
        return true;
    elf_object *owner = driver_has(id) ? elf_object_at(address) : NULL;
    return owner && elf_find(owner, driver_symbols[id]).address == address;
}

/* The real lookup runs, and its result is swapped by address. */
CUresult hook_get_proc_address(const struct call *call)
{
    enum { FIRST_64_BIT_VERSION = 3020 };
    const char *name = call_pointer(call, 0);
    void **found = call_pointer(call, 1);
    CUresult result = driver_forward(call);
    if (result || !found || !*found || process_is_disabled())
        return result;
    for (enum call_id id = 0; id < CALLS; id++) {
        if (entries[id] && driver_is_entry(id, *found)) {
            *found = entries[id];
            return result;
        }
    }
    enum call_id first = driver_next_version_of(name, 0);
    for (enum call_id id = first; id < CALLS; id = driver_next_version_of(name, id + 1)) {
        if (is_function_of(id, *found)) {
            *found = entries[id];
            return result;
        }
    }
    if (first != CALLS && (int)call_unsigned(call, 2) >= FIRST_64_BIT_VERSION)
        *found = entries_for_unknown_version(name, *found);
    return result;
}
