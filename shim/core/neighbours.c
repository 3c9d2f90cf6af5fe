#include "core/neighbours.h"

#include "core/decay.h"
#include "core/survey.h"
#include "observe/clock.h"

#define POLL_INTERVAL (20 * MILLISECOND)
#define LONGEST_DECAY (10 * SECOND)
#define RELEASE_TIME (250 * MILLISECOND) /* allowed for a neighbour's next release */
#define SAME_LEVEL (64ULL << 20)

enum { WAITS_REMEMBERED_FOR = 30, FRUITLESS_IN_A_ROW = 2 };

/* The last wait that ran out. A program that probes for the largest size must not pay each time. */
static struct {
    uint64_t ended, foreign, last_failure;
    unsigned in_a_row;
} fruitless;

static uint64_t patience(void)
{
    uint64_t decay = smaller(books.options.decay, LONGEST_DECAY);
    return decay + decay / DECAY_TICKS * 2 + RELEASE_TIME;
}

/* If the device cannot be asked, as when making the first context has failed, one wait is tried. */
static bool is_promising(const struct survey *survey, uint64_t size)
{
    return !survey->known ||
           (survey->foreign && size <= smaller(survey->free + survey->foreign, survey->room));
}

static bool has_been_tried(uint64_t foreign, uint64_t now)
{
    books_lock();
    uint64_t change = larger(foreign, fruitless.foreign) - smaller(foreign, fruitless.foreign);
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
    struct survey survey = survey_take(pressure->device);
    uint64_t now = clock_now();

    if (!pressure->deadline) {
        if (!is_promising(&survey, pressure->size) || has_been_tried(survey.foreign, now))
            return false;
        pressure->deadline = now + patience();
    } else if (survey.free > pressure->last_free && pressure->deadline < now + RELEASE_TIME) {
        pressure->deadline = now + RELEASE_TIME;
    }
    if (now >= pressure->deadline) {
        remember(survey.foreign, now);
        return false;
    }
    pressure->last_free = larger(pressure->last_free, survey.free);
    clock_sleep(POLL_INTERVAL);
    return true;
}
