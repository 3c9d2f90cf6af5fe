#include "sync/submissions.h"

#include "sync/turnstile.h"
#include "sync/working.h"

#include <stdalign.h>

enum { STRIPES = 16 };

/* Threads count on different cache lines, or launches would contend here. */
struct stripe {
    alignas(64) _Atomic uint64_t entered, left;
};

static struct {
    struct stripe stripes[STRIPES];
    atomic_uint threads, stripes_used;
} submissions;

SLOW_PATH static struct stripe *next_stripe(void)
{
    unsigned index = submissions.threads++ % STRIPES, used = submissions.stripes_used;
    while (used <= index &&
           !atomic_compare_exchange_weak(&submissions.stripes_used, &used, index + 1))
        ;
    return &submissions.stripes[index];
}

SLOW_PATH static void pass_turnstile(struct stripe *stripe)
{
    while (turnstile_stops_me()) {
        stripe->left++;
        turnstile_await();
        stripe->entered++;
    }
}

/* It is counted before it looks at the turnstile, whose holder looks at the count. */
struct stripe *submissions_enter(void)
{
    static THREAD_LOCAL struct stripe *own;
    working_join_current();
    struct stripe *stripe = own ? own : (own = next_stripe());
    stripe->entered++;
    if (turnstile_shut_until)
        pass_turnstile(stripe);
    return stripe;
}

void submissions_leave(struct stripe *stripe)
{
    stripe->left++;
}

CUresult submissions_pass(const struct call *call)
{
    struct stripe *stripe = submissions_enter();
    CUresult result = driver_forward(call);
    submissions_leave(stripe);
    return result;
}

uint64_t submissions_returned(void)
{
    uint64_t count = 0;
    for (unsigned i = 0, used = submissions.stripes_used; i < used; i++)
        count += submissions.stripes[i].left;
    return count;
}

uint64_t submissions_begun(void)
{
    uint64_t count = 0;
    for (unsigned i = 0, used = submissions.stripes_used; i < used; i++)
        count += submissions.stripes[i].entered;
    return count;
}
