#include "handle.h"

#include <string.h>

static struct handle *all;

void *handle_new(struct handle_type *type, struct context *context)
{
    struct handle *handle = all;
    while (handle && (handle->alive || handle->type != type))
        handle = handle->next;
    if (!handle) {
        handle = zeroed(type->size);
        handle->next = all;
        all = handle;
    }
    memset(handle + 1, 0, type->size - sizeof *handle);
    *handle = (struct handle){type, context, handle->next, true};
    return handle;
}

void handle_end(void *object)
{
    struct handle *handle = object;
    if (handle->type->clean_up)
        handle->type->clean_up(object);
    handle->alive = false;
}

void handle_end_all_of(const struct context *context)
{
    for (struct handle *handle = all; handle; handle = handle->next)
        if (handle->alive && handle->context == context)
            handle_end(handle);
}

CUresult handle_check(const struct handle_type *type, const void *object)
{
    const struct handle *handle = object;
    if (!handle)
        return CUDA_ERROR_INVALID_HANDLE;
    if (handle->type != type || !handle->alive)
        die("%p is not a live %s: was it, or its context, destroyed?", object, type->name);
    return CUDA_SUCCESS;
}

CUresult handle_destroy(const struct handle_type *type, void *object)
{
    TRY(handle_check(type, object));
    handle_end(object);
    return CUDA_SUCCESS;
}

void *handle_next(const struct handle_type *type, const void *previous)
{
    struct handle *handle = previous ? ((const struct handle *)previous)->next : all;
    while (handle && (!handle->alive || handle->type != type))
        handle = handle->next;
    return handle;
}
