#include "core/gate.h"

#include "core/capture.h"
#include "observe/clock.h"

#include <stdalign.h>

enum { STRIPES = 16 };

/* How long other threads are held while we see whether the context comes to rest. */
#define SETTLING_TIME (50 * MICROSECOND)

/* Threads count on different cache lines, or launches would contend here. */
static struct stripe {
    alignas(64) _Atomic uint64_t entered, left;
} stripes[STRIPES];

static pthread_mutex_t keeper = PTHREAD_MUTEX_INITIALIZER;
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

static bool is_drained(void)
{
    for (int i = 0; i < STRIPES; i++) {
        uint64_t left = stripes[i].left;
        if (stripes[i].entered != left)
            return false;
    }
    return true;
}

/* With captures held off, these calls are safe in any capture mode. */
static bool comes_to_rest(struct context *context)
{
    uint64_t deadline = clock_now() + SETTLING_TIME;
    while (!is_drained())
        if (clock_now() > deadline)
            return false;

    /* Before CUDA 12.5 one cannot ask, only know that nothing has followed the last wait. */
    if (!context->probe)
        return gate_submitted() == context->submitted_at_last_wait;

    CUresult result = DRIVER(cuCtxRecordEvent)(context->handle, context->probe);
    if (result)
        return false;
    do
        result = DRIVER(cuEventQuery)(context->probe);
    while (result == CUDA_ERROR_NOT_READY && clock_now() < deadline);
    return !result;
}

static bool try_closing(struct context *context)
{
    if (pthread_mutex_trylock(&keeper))
        return false;
    if (!capture_hold_off()) {
        pthread_mutex_unlock(&keeper);
        return false;
    }
    closed = true;
    if (comes_to_rest(context))
        return true;
    gate_open();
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

void gate_open(void)
{
    closed = false;
    capture_allow();
    pthread_mutex_unlock(&keeper);
}
