#include "core/survey.h"

#include "core/context.h"

/* What a context and its code take up without any record: about 0.5 GiB on an 80 GiB GPU. */
#define MOST_OVERHEAD (1ULL << 30)
enum { OVERHEAD_SHARE = 64 };

static uint64_t spare_bytes(void)
{
    return books.table.counters.reserved_bytes - books.table.counters.total.live_bytes;
}

struct survey survey_take(const struct device *device)
{
    /* The driver answers only for the current context's device. */
    struct context *context = context_lock_current();
    bool can_ask = context && (device ? device == context->device : !books.several_contexts);
    device = can_ask ? context->device : NULL;
    uint64_t spare_before = spare_bytes();
    context_unlock(context);

    size_t available, total;
    if (!can_ask || DRIVER(cuMemGetInfo_v2)(&available, &total))
        return (struct survey){0};

    books_lock();
    uint64_t ours = books.table.devices[device->ordinal].reserved;
    struct survey survey = {true, available, device_room(device),
                            larger(spare_before, spare_bytes()),
                            total - available > ours ? total - available - ours : 0};
    books_unlock();
    if (survey.foreign <= smaller(total / OVERHEAD_SHARE, MOST_OVERHEAD))
        survey.foreign = 0;
    return survey;
}
