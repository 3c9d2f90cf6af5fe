#include "core/managed.h"

#include "core/store.h"
#include "core/warm.h"
#include "driver/scope.h"

/* With this much free, managed pages can at least take turns. */
#define HEADROOM (256ULL << 20)

static bool has_variable, any_squeezed;
static uint64_t reserved_at_review;

static uint64_t live_bytes(void)
{
    return books.table.counters.kinds[KIND_MANAGED].live_bytes + has_variable;
}

bool managed_needs_review(void)
{
    uint64_t reserved = books.table.counters.reserved_bytes;
    if (!live_bytes())
        reserved_at_review = 0;
    if (any_squeezed)
        return reserved != reserved_at_review;
    return live_bytes() && reserved > reserved_at_review && books.pooling;
}

static uint64_t free_bytes_in(const struct context *context)
{
    bool pushed;
    size_t available, total;
    bool known =
        !scope_enter(context->handle, &pushed) && !DRIVER(cuMemGetInfo_v2)(&available, &total);
    scope_leave(pushed);
    return known ? available : UINT64_MAX;
}

static void review(struct context *context, void *may_wait)
{
    struct device *device = context->device;
    uint64_t needed = live_bytes() ? live_bytes() + HEADROOM : 0;
    books_unlock();
    uint64_t available = needed ? free_bytes_in(context) : UINT64_MAX;
    if (available < needed)
        warm_trim(device);
    books_lock();

    device_squeeze(device, available < needed);
    any_squeezed |= available < needed;
    if (available < HEADROOM && *(bool *)may_wait) {
        stores_collect(context, false);
        stores_trim(context, TRIM_DEVICE);
    }
}

void managed_review(bool may_wait)
{
    books_lock();
    any_squeezed = false;
    contexts_each(review, &may_wait);
    if (any_squeezed && may_wait)
        stores_settle();
    reserved_at_review = books.table.counters.reserved_bytes;
    books_unlock();
}

void managed_note_variable(void)
{
    books_lock();
    has_variable = true;
    bool needed = managed_needs_review();
    books_unlock();
    if (needed)
        managed_review(true);
}
