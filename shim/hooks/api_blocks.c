/* The C API's calls about blocks. */
#include "hooks/api.h"

#include "memory/adoption.h"
#include "memory/alloc.h"
#include "memory/classify.h"
#include "memory/free.h"
#include "memory/stream_alloc.h"
#include "memory/trim.h"
#include "observe/log.h"
#include "sleep/store.h"
#include "sleep/wake.h"
#include "sync/discovery.h"

enum { ANY_DEVICE = -1 };

/* For a call that finds nothing of ours. */
static CUresult inactive(const struct entry *entered, CUresult if_idle)
{
    return entered->state == API_DISABLED ? RESULT_DISABLED : if_idle;
}

SLOW_PATH static CUresult alloc_plain(struct entry *entered, uint64_t *address, size_t size,
                                      int device)
{
    struct call call = {CALL_cuMemAlloc_v2, .word = {(uintptr_t)address, size}};
    CUresult result =
        entered->pushed ? CUDA_SUCCESS : discover_default_context(device, 0, &entered->pushed);
    if (result || entered->state == API_DISABLED)
        return result ? result : driver_forward(&call);
    return alloc_device(&call, address, size);
}

static CUresult alloc(struct entry *entered, uint64_t *address, size_t size, CUstream stream,
                      int device, bool lasting)
{
    if (entered->state == API_DISABLED)
        return alloc_plain(entered, address, size, device);
    adoption_release(ADOPTION_NEXT);
    CUresult result = api_resolve(entered, &stream, device, NULL);
    if (result)
        return result;
    do
        result = stream_alloc(address, size, stream, lasting);
    while (result == CUDA_ERROR_OUT_OF_MEMORY && adoption_release(ADOPTION_AWAIT));
    return result;
}

/* With no stream at all, as cuMemAlloc() would. */
static cupool_status enter_to_free(struct entry *entered)
{
    cupool_status status = api_enter(entered, false);
    if (!status && state.is_asleep)
        wake_for_guards();
    return status;
}

static cupool_status enter_and_alloc(void **address, size_t size, const CUstream *stream,
                                     int device, bool lasting)
{
    struct entry entered;
    uint64_t made;
    *address = NULL;
    cupool_status status = size ? api_enter(&entered, true) : CUPOOL_SUCCESS;
    if (status || !size)
        return status;
    CUresult result = stream ? alloc(&entered, &made, size, *stream, device, lasting)
                             : alloc_plain(&entered, &made, size, device);
    if (!result)
        *address = (void *)made;
    return api_leave(&entered, result);
}

FAST_PATH cupool_status api_alloc(void **address, size_t size, CUstream stream, int device,
                                  bool lasting)
{
    return enter_and_alloc(address, size, &stream, device, lasting);
}

cupool_status api_alloc_plain(void **address, size_t size, int device)
{
    return enter_and_alloc(address, size, NULL, device, false);
}

SLOW_PATH static CUresult free_plain(const struct entry *entered, void *address)
{
    struct call call = {CALL_cuMemFree_v2, .word = {(uintptr_t)address}};
    if (entered->state == API_ACTIVE) {
        discover_ended_contexts();
        return free_request(&call, KIND_DEVICE, NULL);
    }
    return entered->state == API_DISABLED && driver_bind() ? driver_forward(&call) : RESULT_FOREIGN;
}

cupool_status api_free_plain(void *address)
{
    struct entry entered;
    cupool_status status = address ? enter_to_free(&entered) : CUPOOL_SUCCESS;
    return status || !address ? status : api_leave(&entered, free_plain(&entered, address));
}

FAST_PATH cupool_status api_free(void *address, uint64_t size, CUstream stream, int device)
{
    struct entry entered;
    cupool_status status = address ? enter_to_free(&entered) : CUPOOL_SUCCESS;
    if (status || !address)
        return status;
    if (entered.state != API_ACTIVE)
        return api_leave(&entered, free_plain(&entered, address));
    CUresult result = api_resolve(&entered, &stream, device, address);
    if (!result)
        result = stream_free((uintptr_t)address, size, stream);
    adoption_release(ADOPTION_NEXT);
    return api_leave(&entered, result);
}

cupool_status api_record_stream(const void *address, CUstream stream, bool lasting)
{
    struct entry entered;
    cupool_status status = address ? api_enter(&entered, false) : CUPOOL_SUCCESS;
    if (status || !address)
        return status;
    if (entered.state != API_ACTIVE) /* when disabled, the free waits for every stream */
        return api_leave(&entered, CUDA_SUCCESS);
    CUresult result = api_resolve(&entered, &stream, ANY_DEVICE, address);
    if (!result)
        result = stream_record_use((uintptr_t)address, stream, lasting);
    return api_leave(&entered, result);
}

API cupool_status cupool_alloc(void **address, size_t size, cupool_stream stream)
{
    return address ? api_alloc(address, size, stream, ANY_DEVICE, false)
                   : CUPOOL_ERROR_INVALID_ARGUMENT;
}

API cupool_status cupool_free(void *address, cupool_stream stream)
{
    return api_free(address, ANY_SIZE, stream, ANY_DEVICE);
}

API cupool_status cupool_record_stream(const void *address, cupool_stream stream)
{
    return api_record_stream(address, stream, false);
}

API cupool_status cupool_query(const void *address, cupool_block *block, size_t block_size)
{
    struct entry entered;
    cupool_block found;
    cupool_status status = api_enter(&entered, false);
    if (!status)
        status = api_leave(&entered, classify((uintptr_t)address, &found));
    return status ? status : api_fill(block, block_size, &found, sizeof found);
}

/* Not exported, so that it has one address however the library was found. */
static void delete_block(void *context)
{
    struct entry entered;
    cupool_status status = context ? enter_to_free(&entered) : CUPOOL_SUCCESS;
    if (!status && context) {
        bool active = entered.state == API_ACTIVE;
        CUresult result = active ? free_by_id((uintptr_t)context) : RESULT_NOT_LIVE;
        if (active)
            adoption_release(ADOPTION_NEXT);
        status = api_leave(&entered, result);
    }
    if (status)
        log_line(LOG_INFO, "a deleter did nothing: %s", cupool_status_text(status));
}

API cupool_status cupool_get_deleter(void *address, void **context, cupool_deleter *deleter)
{
    struct entry entered;
    uint64_t id = 0;
    cupool_status status =
        context && deleter ? api_enter(&entered, false) : CUPOOL_ERROR_INVALID_ARGUMENT;
    if (status)
        return status;
    CUresult result = CUDA_SUCCESS;
    if (entered.state != API_ACTIVE)
        result = inactive(&entered, address ? RESULT_FOREIGN : CUDA_SUCCESS);
    else if (address)
        result = stream_list_id((uintptr_t)address, &id);
    if (!result) {
        *context = (void *)id;
        *deleter = delete_block;
    }
    return api_leave(&entered, result);
}

API cupool_status cupool_record_context(void *context, cupool_deleter deleter, cupool_stream stream)
{
    struct entry entered;
    if (deleter != delete_block || !context)
        return CUPOOL_SUCCESS;
    cupool_status status = api_enter(&entered, false);
    if (status)
        return status;
    if (entered.state != API_ACTIVE)
        return api_leave(&entered, inactive(&entered, RESULT_NOT_LIVE));
    uint64_t id = (uintptr_t)context, address = stream_address_of_id(id);
    CUresult result =
        address ? api_resolve(&entered, &stream, ANY_DEVICE, (void *)address) : RESULT_NOT_LIVE;
    return api_leave(&entered, result ? result : stream_record_use_of_id(id, stream));
}

API cupool_status cupool_adopt(void *address, size_t size, cupool_stream stream,
                               cupool_release release, void *user)
{
    struct entry entered;
    struct range memory = {.base = (uintptr_t)address, .size = size};
    if (!address || !size || !release || size > UINT64_MAX - memory.base)
        return CUPOOL_ERROR_INVALID_ARGUMENT;
    cupool_status status = api_enter(&entered, true);
    if (status)
        return status;
    CUresult result = entered.state == API_ACTIVE
                          ? api_resolve(&entered, &stream, ANY_DEVICE, address)
                          : RESULT_DISABLED;
    if (!result && !entered.pushed) /* the memory may be foreign */
        result = api_resolve(&entered, &stream, ANY_DEVICE, NULL);
    return api_leave(&entered, result ? result : adoption_begin(memory, stream, release, user));
}

API cupool_status cupool_collect(void)
{
    struct entry entered;
    cupool_status status = api_enter(&entered, false);
    if (!status && entered.state == API_ACTIVE)
        trim_collect();
    return status ? status : api_leave(&entered, inactive(&entered, CUDA_SUCCESS));
}

static CUresult trim(unsigned flags, uint64_t *released)
{
    CUresult result =
        trim_everything(flags & CUPOOL_TRIM_GRAPHS, flags & CUPOOL_TRIM_HOLES, released);
    if (state.options.sleep)
        store_shed();
    return result;
}

API cupool_status cupool_trim(unsigned flags, uint64_t *released)
{
    struct entry entered;
    uint64_t bytes = 0;
    cupool_status status = flags & ~(CUPOOL_TRIM_GRAPHS | CUPOOL_TRIM_HOLES)
                               ? CUPOOL_ERROR_INVALID_ARGUMENT
                               : api_enter(&entered, false);
    if (!status)
        status =
            api_leave(&entered, entered.state == API_ACTIVE ? trim(flags, &bytes)
                                                            : inactive(&entered, CUDA_SUCCESS));
    if (released)
        *released = bytes;
    return status;
}
