#include "core/neighbours.h"

#include "core/context.h"
#include "core/decay.h"
#include "observe/clock.h"

#define POLL_INTERVAL (20 * MILLISECOND)
#define LONGEST_DECAY (10 * SECOND)
#define RELEASE_TIME (250 * MILLISECOND) /* allowed for a neighbour's next release */
#define SAME_LEVEL (64ULL << 20)
#define MOST_OVERHEAD (1ULL << 30)

enum { OVERHEAD_SHARE = 64, WAITS_REMEMBERED_FOR = 30, FRUITLESS_IN_A_ROW = 2 };

struct view {
    uint64_t free, foreign; /* foreign: in use, but not by anything that we have recorded */
    bool promising;
};

/* The last wait that ran out. A program that probes for the largest size must not pay each time. */
static struct {
    uint64_t ended, foreign, last_failure;
    unsigned in_a_row;
} fruitless;

static uint64_t patience(void)
{
    uint64_t decay = books.options.decay < LONGEST_DECAY ? books.options.decay : LONGEST_DECAY;
    return decay + decay / DECAY_TICKS * 2 + RELEASE_TIME;
}

static struct view look(const struct pressure *pressure)
{
    struct context *context = context_lock_current();
    const struct device *device = context ? context->device : NULL;
    uint64_t ours = device ? books.table.devices[device->ordinal].reserved : 0;
    bool over_limit = device && pressure->size > device_room(device);
    context_unlock(context);

    /* With no context yet there is no way to ask; making one is what has failed. */
    size_t available, total;
    if (!device || DRIVER(cuMemGetInfo_v2)(&available, &total))
        return (struct view){.promising = !device};

    /* Our own context and code take up some memory that no record covers. */
    uint64_t foreign = total - available > ours ? total - available - ours : 0;
    uint64_t overhead =
        total / OVERHEAD_SHARE < MOST_OVERHEAD ? total / OVERHEAD_SHARE : MOST_OVERHEAD;
    return (struct view){available, foreign,
                         !over_limit && foreign > overhead &&
                             pressure->size <= available + foreign};
}

static bool has_been_tried(uint64_t foreign, uint64_t now)
{
    books_lock();
    uint64_t change =
        foreign > fruitless.foreign ? foreign - fruitless.foreign : fruitless.foreign - foreign;
    if (now - fruitless.last_failure > patience())
        fruitless.in_a_row = 0;
    fruitless.last_failure = now;
    bool recent = fruitless.ended && now - fruitless.ended < WAITS_REMEMBERED_FOR * patience();
    bool tried = recent && (change < SAME_LEVEL || fruitless.in_a_row >= FRUITLESS_IN_A_ROW);
    books_unlock();
    return tried;
}

static void remember(uint64_t foreign, uint64_t now)
{
    books_lock();
    fruitless.ended = fruitless.last_failure = now;
    fruitless.foreign = foreign;
    fruitless.in_a_row++;
    books_unlock();
}

bool neighbours_await(struct pressure *pressure)
{
    if (pressure->on_host || books.options.decay == VALUE_UNLIMITED)
        return false;
    struct view view = look(pressure);
    uint64_t now = clock_now();

    if (!pressure->deadline) {
        if (!view.promising || has_been_tried(view.foreign, now))
            return false;
        pressure->deadline = now + patience();
    } else if (view.free > pressure->last_free && pressure->deadline < now + RELEASE_TIME) {
        pressure->deadline = now + RELEASE_TIME;
    }
    if (now >= pressure->deadline) {
        remember(view.foreign, now);
        return false;
    }
    if (view.free > pressure->last_free)
        pressure->last_free = view.free;
    clock_sleep(POLL_INTERVAL);
    return true;
}
