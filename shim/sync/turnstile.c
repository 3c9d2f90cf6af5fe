#include "sync/turnstile.h"

#include "base/clock.h"

#define FOR_NOW UINT64_MAX

_Atomic uint64_t turnstile_shut_until;
static _Atomic CUcontext shut_for;
static atomic_uint waiters;
static THREAD_LOCAL uint64_t mine; /* what this thread has last stored, unless that has ended */

static CUcontext current_context(void)
{
    CUcontext context;
    return DRIVER(cuCtxGetCurrent)(&context) ? NULL : context;
}

/* Opens it if its time has come. */
static uint64_t look(void)
{
    uint64_t until = turnstile_shut_until;
    if (until && until < clock_now() &&
        atomic_compare_exchange_strong(&turnstile_shut_until, &until, 0))
        return 0;
    return until;
}

SLOW_PATH bool turnstile_stops_me(void)
{
    uint64_t until = look();
    CUcontext context = shut_for; /* null for a moment after it is shut */
    return until && until != mine && (!context || context == current_context());
}

SLOW_PATH void turnstile_await(void)
{
    waiters++;
    while (turnstile_stops_me())
        clock_sleep(10 * MICROSECOND);
    waiters--;
}

/* Those who waited for the last copy go first, or a loop of copies would keep them out for good. */
bool turnstile_shut(void)
{
    uint64_t left_shut = mine;
    if (waiters && left_shut)
        atomic_compare_exchange_strong(&turnstile_shut_until, &left_shut, 0);
    while (waiters && !look())
        clock_sleep(10 * MICROSECOND);
    uint64_t until = look();
    if (until && until != mine)
        return false;
    shut_for = NULL;
    if (!atomic_compare_exchange_strong(&turnstile_shut_until, &until, FOR_NOW))
        return false;
    mine = FOR_NOW;
    shut_for = current_context();
    return true;
}

bool turnstile_is_awaited(void)
{
    return waiters;
}

void turnstile_open(void)
{
    turnstile_shut_until = mine = 0;
}

void turnstile_open_soon(void)
{
    turnstile_shut_until = mine = clock_now() + MILLISECOND;
}
