#include "memory/nested_free.h"

#include "driver/own_call.h"
#include "memory/free.h"
#include "sync/wait.h"

#include <stdlib.h>

struct nested_free {
    struct nested_free *next;
    struct call call;
    enum kind kind;
    CUstream stream;
};

struct nested_free *_Atomic nested_frees; /* changed under the state's lock */

static bool is_pending(CUdeviceptr address)
{
    const struct nested_free *pending = nested_frees;
    while (pending && pending->call.word[0] != address)
        pending = pending->next;
    return pending != NULL;
}

/* Without host memory to note it in, the block stays until its context ends. */
static void note(const struct call *call, enum kind kind, CUstream stream)
{
    struct nested_free *pending = malloc(sizeof *pending);
    if (!pending)
        return;
    /* Another thread may complete it. The legacy stream waits for every thread's own. */
    if (stream == CU_STREAM_PER_THREAD)
        stream = CU_STREAM_LEGACY;
    *pending = (struct nested_free){
        .call = {call->id, .word = {call->word[0], (uintptr_t)stream}}, .kind = kind, stream};
    LOCKED(pending->next = nested_frees; nested_frees = pending);
}

CUresult nested_free_begin(const struct call *call, enum kind kind, CUstream stream)
{
    CUdeviceptr address = call->word[0];
    if (address == driver_slab_being_freed)
        return driver_forward(call);
    state_lock();
    const struct record *record = table_find_start(&state.table, kind, address);
    bool is_ours = record || table_find_slab(&state.table, address);
    bool is_live =
        record && (!record->block || kind_is_freed_as(record->kind, kind)) && !is_pending(address);
    struct context *context = is_live ? context_hold(record->span->context) : NULL;
    state_unlock();
    if (!is_live)
        return driver_forward_with(call, 0, is_ours ? NOWHERE : address);

    CUresult result = context && !stream ? dummy_free(context) : CUDA_SUCCESS;
    LOCKED(context_drop(context));
    if (!result)
        note(call, kind, stream);
    return result;
}

static struct nested_free *take_next(void)
{
    state_lock();
    struct nested_free *pending = nested_frees;
    if (pending)
        nested_frees = pending->next;
    state_unlock();
    return pending;
}

/* A free that fails now has met a fault, which the program's next call returns too. */
SLOW_PATH void nested_free_complete_all(void)
{
    for (struct nested_free *pending; !capture_is_open() && (pending = take_next()); free(pending))
        OWN_CALL(NULL, free_request(&pending->call, pending->kind, pending->stream));
}
