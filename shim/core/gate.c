#include "core/gate.h"

#include "core/capture.h"
#include "driver/scope.h"
#include "observe/clock.h"

#include <stdalign.h>

enum { STRIPES = 16 };

#define SETTLING_TIME (50 * MICROSECOND) /* one spell of polling without sleep */

/* Threads count on different cache lines, or launches would contend here. */
static struct stripe {
    alignas(64) _Atomic uint64_t entered, left;
} stripes[STRIPES];

static pthread_mutex_t prober = PTHREAD_MUTEX_INITIALIZER; /* over the contexts' probe events */
static pthread_mutex_t keeper = PTHREAD_MUTEX_INITIALIZER; /* held while the gate is closed */
static atomic_bool closed;

static struct stripe *own_stripe(void)
{
    static atomic_uint threads;
    static _Thread_local struct stripe *own __attribute__((tls_model("initial-exec")));
    if (!own)
        own = &stripes[threads++ % STRIPES];
    return own;
}

CUresult gate_pass(const struct call *call)
{
    struct stripe *stripe = own_stripe();
    stripe->entered++;
    if (closed) {
        stripe->entered--;
        pthread_mutex_lock(&keeper);
        stripe->entered++;
        pthread_mutex_unlock(&keeper);
    }
    CUresult result = driver_forward(call);
    stripe->left++;
    return result;
}

uint64_t gate_submitted(void)
{
    uint64_t submitted = 0;
    for (int i = 0; i < STRIPES; i++)
        submitted += stripes[i].left;
    return submitted;
}

/* Whether no call has come to the gate beyond those `submitted`. */
static bool is_still_at(uint64_t submitted)
{
    uint64_t entered = 0;
    for (int i = 0; i < STRIPES; i++)
        entered += stripes[i].entered;
    return entered == submitted;
}

static bool has_finished(struct context *context, uint64_t submitted, uint64_t deadline)
{
    /* Before CUDA 12.5 one cannot ask, only know that nothing has followed the last wait. */
    if (!context->probe)
        return submitted == context->submitted_at_last_wait;

    CUstreamCaptureMode mode = scope_relax();
    CUresult result = DRIVER(cuCtxRecordEvent)(context->handle, context->probe);
    if (!result) {
        do
            result = DRIVER(cuEventQuery)(context->probe);
        while (result == CUDA_ERROR_NOT_READY && clock_now() < deadline);
    }
    scope_unrelax(mode);
    return !result;
}

struct peers {
    const struct context *owner;
    uint64_t submitted, deadline;
    bool finished;
};

static void ask_peer(struct context *peer, void *argument)
{
    struct peers *peers = argument;
    if (!context_has_peer(peers->owner, peer))
        return;
    books_unlock();
    bool may_ask = capture_hold_off(peer);
    peers->finished &= may_ask && has_finished(peer, peers->submitted, peers->deadline);
    if (may_ask)
        capture_allow(peer);
    books_lock();
}

/* A release may also wait for the contexts that have the slab mapped. */
static bool have_peers_finished(const struct context *owner, uint64_t submitted, uint64_t deadline)
{
    struct peers peers = {owner, submitted, deadline, true};
    books_lock();
    if (owner->peer_devices)
        contexts_each(ask_peer, &peers);
    books_unlock();
    return peers.finished;
}

static void reopen(void)
{
    closed = false;
    pthread_mutex_unlock(&keeper);
}

/* The gate stays open while we ask, because asking can block behind another thread's real free. */
static bool close_if_idle(struct context *context)
{
    for (uint64_t deadline = clock_now() + SETTLING_TIME; clock_now() < deadline;) {
        uint64_t submitted = gate_submitted();
        if (!is_still_at(submitted))
            continue;
        if (!has_finished(context, submitted, deadline) ||
            !have_peers_finished(context, submitted, deadline))
            return false;
        pthread_mutex_lock(&keeper);
        closed = true;
        if (is_still_at(submitted))
            return true;
        reopen();
    }
    return false;
}

static bool try_closing(struct context *context)
{
    if (pthread_mutex_trylock(&prober))
        return false;
    if (capture_hold_off(context)) {
        if (close_if_idle(context))
            return true;
        capture_allow(context);
    }
    pthread_mutex_unlock(&prober);
    return false;
}

bool gate_close_when_idle(struct context *context, uint64_t patience)
{
    uint64_t deadline = clock_now() + patience;
    while (!try_closing(context)) {
        if (clock_now() >= deadline || capture_is_open())
            return false;
        clock_sleep(2 * SETTLING_TIME);
    }
    return true;
}

bool gate_close_for_growth(struct context *context)
{
    static _Atomic uint64_t patient_again;
    bool patient = clock_now() >= patient_again;
    if (gate_close_when_idle(context, patient ? 10 * MILLISECOND : 0))
        return true;
    if (patient)
        patient_again = clock_now() + SECOND;
    return false;
}

void gate_open(struct context *context)
{
    reopen();
    capture_allow(context);
    pthread_mutex_unlock(&prober);
}
