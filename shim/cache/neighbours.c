#include "cache/neighbours.h"

#include "cache/compaction.h"
#include "driver/own_call.h"
#include "sync/discovery.h"
#include "sync/hold.h"
#include "sync/submissions.h"

/*
 * Beside its stacks, a bare context takes 262 MiB of an H200, and a second one adds 526. Kernels
 * that are loaded on first use take more, so a failing call allows for twice as much.
 */
#define MOST_FOR_A_CONTEXT (512ULL << 20)
#define DEFAULT_HEAP (8ULL << 20) /* it is part of that */

#define POLL_INTERVAL (20 * MILLISECOND)
#define LONGEST_DECAY (10 * SECOND)
#define RELEASE_TIME (250 * MILLISECOND)     /* allowed for a neighbour's next release */
#define SLEEP_TIME (5 * SECOND)              /* allowed for a neighbour's move to the host */
#define SLEEP_TIME_A_GIB (200 * MILLISECOND) /* and this, which is twice what it takes */
#define LONGEST_WAIT (SECOND * 3600 * 24)
#define SAME_LEVEL (64ULL << 20)

enum { CONTEXT_SHARE = 128, WAITS_REMEMBERED_FOR = 30, FRUITLESS_IN_A_ROW = 2, MOST_TURNS = 3 };

bool (*_Atomic neighbours_give_way)(const struct device *device, uint64_t size);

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

static uint64_t limit_of(CUlimit limit)
{
    size_t value;
    return DRIVER(cuCtxGetLimit)(&value, limit) ? 0 : value;
}

/* A launch that needs larger stacks raises their limit by itself. */
static CUresult add_context(const struct device *device, uint64_t *bytes)
{
    uint64_t heap = limit_of(CU_LIMIT_MALLOC_HEAP_SIZE);
    *bytes += limit_of(CU_LIMIT_STACK_SIZE) * device->threads + heap - smaller(heap, DEFAULT_HEAP);
    return CUDA_SUCCESS;
}

/* What the driver keeps for graphs' allocations, and in its default pool beyond the live blocks. */
static uint64_t in_drivers_pools(const struct device *device, uint64_t live)
{
    CUmemoryPool pool;
    cuuint64_t graphs, pooled;
    if (DRIVER(cuDeviceGetGraphMemAttribute)(device->ordinal,
                                             CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &graphs))
        graphs = 0;
    if (DRIVER(cuDeviceGetDefaultMemPool)(&pool, device->ordinal) ||
        DRIVER(cuMemPoolGetAttribute)(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &pooled))
        pooled = 0;
    return graphs + pooled - smaller(pooled, live);
}

struct survey neighbours_survey_unlocking(struct context *asked)
{
    struct device *device = asked->device;
    const struct device_usage *usage = &state.table.devices[device->ordinal];
    uint64_t own = 0, allowed = 0, live = usage->async;
    UNLOCKED(own = in_drivers_pools(device, live));
    FOR_EACH_CONTEXT_IN_USE (context) {
        if (context->device != device)
            continue;
        own += context->code_bytes;
        allowed += smaller(device->budget->total / CONTEXT_SHARE, MOST_FOR_A_CONTEXT);
        UNLOCKED(OWN_CALL(context->handle, add_context(device, &own)));
    }

    uint64_t activity = state_activity();
    size_t available, total;
    CUresult result;
    UNLOCKED(result = OWN_CALL(asked->handle, DRIVER(cuMemGetInfo_v2)(&available, &total)));
    if (result)
        return (struct survey){0};
    const struct counters *counters = &state.table.counters;
    uint64_t used = total - available, others = used - smaller(used, own + device_held(device));
    return (struct survey){device,
                           .is_steady = device_is_steady(device, activity),
                           .free = available,
                           .allowed = device_room(device),
                           .spare = device->budget->cached + device->budget->parked,
                           .holes = compaction_holes(device),
                           .not_live = counters->reserved_bytes - counters->total.live_bytes,
                           .foreign = others > 2 * allowed ? others : 0,
                           .is_wanted = others > allowed || available < 2 * allowed};
}

struct survey neighbours_survey(const struct device *wanted)
{
    struct survey survey = {0};
    struct context *current = discover_current_lock();
    bool is_meant = current; /* the driver answers for no other */
    FOR_EACH_CONTEXT (context)
        is_meant = is_meant && current->device == (wanted ? wanted : context->device);
    if (is_meant)
        survey = neighbours_survey_unlocking(current);
    context_unlock(current);
    return survey;
}

/* The memory in use that has no record; zero if that cannot be told. */
static uint64_t unrecorded_unlocking(const struct context *context)
{
    size_t available, total;
    CUresult result;
    UNLOCKED(result = OWN_CALL(NULL, DRIVER(cuMemGetInfo_v2)(&available, &total)));
    uint64_t used = result ? 0 : total - available;
    return used - smaller(used, device_held(context->device));
}

CUresult neighbours_measure(CUresult (*make)(const struct call *call), const struct call *call)
{
    struct context *context = discover_current_lock();
    uint64_t before = context && state.pooling ? unrecorded_unlocking(context) : 0;
    CUresult result;
    UNLOCKED(result = make(call));
    uint64_t after = before && !result ? unrecorded_unlocking(context) : 0;
    if (after)
        context->code_bytes = larger(context->code_bytes + after, before) - before;
    context_unlock(context);
    return result;
}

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

unsigned neighbours_calls_giving_way(void)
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
    return neighbours_give_way && sleeps_by_itself() && wait->turns_given < MOST_TURNS &&
           now - wait->idle_since >= state.options.sleep;
}

static void give_way_or_sit_out(const struct device *device, uint64_t size)
{
    if (atomic_exchange(&giving.is_on, true)) {
        pause_a_little(true);
        return;
    }
    giving.was_of_use = neighbours_give_way(device, size);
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
static bool go_on_waiting(struct neighbour_wait *wait, struct survey survey, uint64_t size,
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

bool neighbours_await(struct neighbour_wait *wait, struct survey survey, uint64_t size)
{
    uint64_t now = clock_now();
    if ((state.options.decay == VALUE_UNLIMITED && !state.options.sleep) ||
        (!wait->deadline && !begin(wait, survey, size, now)))
        return false;
    follow(wait, survey, now);
    if (go_on_waiting(wait, survey, size, now))
        return true;
    remember_fruitless(survey.foreign, clock_now());
    return false;
}
