#include "cache/neighbour_wait.h"

#include "sync/hold.h"
#include "sync/submissions.h"

#define POLL_INTERVAL (20 * MILLISECOND)
#define LONGEST_DECAY (10 * SECOND)
#define RELEASE_TIME (250 * MILLISECOND)     /* allowed for a neighbour's next release */
#define SLEEP_TIME (5 * SECOND)              /* allowed for a neighbour's move to the host */
#define SLEEP_TIME_A_GIB (200 * MILLISECOND) /* and this, which is twice what it takes */
#define LONGEST_WAIT (SECOND * 3600 * 24)
#define SAME_LEVEL (64ULL << 20)

enum { WAITS_REMEMBERED_FOR = 30, FRUITLESS_IN_A_ROW = 2, MOST_TURNS = 3 };

bool (*_Atomic neighbour_wait_give_way)(const struct device *device, uint64_t size);

/* The last wait that ran out. A program that probes for the largest size must not pay each time. */
static struct {
    uint64_t ended, foreign, last_failure;
    unsigned in_a_row;
} fruitless;

/* One thread gives way for all the calls that wait. */
static struct {
    atomic_bool is_on, was_of_use;
    atomic_uint waiting_calls, turns;
} giving;

/* A neighbour is taken to have the same options. */
static bool sleeps_by_itself(void)
{
    return state.options.sleep && state.options.sleep != VALUE_UNLIMITED;
}

static uint64_t time_until_asleep(uint64_t bytes)
{
    if (!sleeps_by_itself())
        return 0;
    uint64_t time =
        smaller(state.options.sleep, LONGEST_WAIT) + SLEEP_TIME + (bytes >> 30) * SLEEP_TIME_A_GIB;
    return smaller(time, state.options.wake_timeout);
}

static uint64_t patience(uint64_t foreign)
{
    uint64_t decay = smaller(state.options.decay, LONGEST_DECAY);
    return larger(decay + decay / DECAY_TICKS * 2 + RELEASE_TIME, time_until_asleep(foreign));
}

/* A neighbour that was too busy to sleep has the same share when it is about to. */
static uint64_t time_remembered(void)
{
    return sleeps_by_itself() ? SECOND : WAITS_REMEMBERED_FOR * patience(0);
}

static bool has_been_tried(uint64_t foreign, uint64_t now)
{
    state_lock();
    uint64_t change = larger(foreign, fruitless.foreign) - smaller(foreign, fruitless.foreign);
    if (now - fruitless.last_failure > patience(foreign))
        fruitless.in_a_row = 0;
    fruitless.last_failure = now;
    bool recent = fruitless.ended && now - fruitless.ended < time_remembered();
    bool tried = recent && (change < SAME_LEVEL || fruitless.in_a_row >= FRUITLESS_IN_A_ROW);
    state_unlock();
    return tried;
}

static void remember_fruitless(uint64_t foreign, uint64_t now)
{
    state_lock();
    fruitless.ended = fruitless.last_failure = now;
    fruitless.foreign = foreign;
    fruitless.in_a_row++;
    state_unlock();
}

unsigned neighbour_wait_calls_giving_way(void)
{
    return giving.is_on ? giving.waiting_calls : 0;
}

/* A call whose need is known sits out another thread's giving way. */
static void pause_a_little(bool need_is_known)
{
    giving.waiting_calls += need_is_known;
    do
        hold_sleep_outside(POLL_INTERVAL);
    while (need_is_known && giving.is_on);
    giving.waiting_calls -= need_is_known;
}

/* As for any sleep, the process must have been idle for the option's time. */
static bool may_give_way(const struct neighbour_wait *wait, uint64_t now)
{
    return neighbour_wait_give_way && sleeps_by_itself() && wait->turns_given < MOST_TURNS &&
           now - wait->idle_since >= state.options.sleep;
}

static void give_way_or_sit_out(const struct device *device, uint64_t size)
{
    if (atomic_exchange(&giving.is_on, true)) {
        pause_a_little(true);
        return;
    }
    giving.was_of_use = neighbour_wait_give_way(device, size);
    giving.turns++;
    giving.is_on = false;
}

static bool begin(struct neighbour_wait *wait, struct survey survey, uint64_t size, uint64_t now)
{
    /* If the device cannot be asked, as when the first context has failed, one wait is tried. */
    bool is_hopeless = survey.device && (!survey.foreign || size > survey.free + survey.foreign);
    if (is_hopeless || has_been_tried(survey.foreign, now))
        return false;
    wait->deadline = now + patience(survey.foreign);
    wait->idle_since = now;
    return true;
}

static void follow(struct neighbour_wait *wait, struct survey survey, uint64_t now)
{
    if (survey.free > wait->last_free)
        wait->deadline = larger(wait->deadline, now + RELEASE_TIME);
    wait->last_free = larger(wait->last_free, survey.free);
    uint64_t submissions = submissions_begun();
    if (submissions != wait->submissions)
        wait->idle_since = now;
    wait->submissions = submissions;
}

/* False once the wait has been in vain. */
static bool wait_or_give_way(struct neighbour_wait *wait, struct survey survey, uint64_t size,
                             uint64_t now)
{
    bool need_is_known = survey.device && size;
    unsigned turns = giving.turns;
    if (now < wait->deadline)
        pause_a_little(need_is_known);
    else if (need_is_known && may_give_way(wait, now))
        give_way_or_sit_out(survey.device, size + survey.holes);
    else
        return false;
    if (!need_is_known || giving.turns == turns)
        return true;

    /* A neighbour may have had the room only for a moment, so one more wait follows either way. */
    wait->turns_given = giving.was_of_use ? wait->turns_given + 1 : MOST_TURNS;
    wait->deadline = clock_now() + patience(survey.foreign);
    return !state.is_asleep;
}

bool neighbour_wait_goes_on(struct neighbour_wait *wait, struct survey survey, uint64_t size)
{
    uint64_t now = clock_now();
    if ((state.options.decay == VALUE_UNLIMITED && !state.options.sleep) ||
        (!wait->deadline && !begin(wait, survey, size, now)))
        return false;
    follow(wait, survey, now);
    if (wait_or_give_way(wait, survey, size, now))
        return true;
    remember_fruitless(survey.foreign, clock_now());
    return false;
}
