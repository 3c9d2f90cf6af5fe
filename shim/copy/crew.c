#include "copy/crew.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "observe/host.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>

static struct {
    atomic_bool is_taken;
    atomic_uint jobs; /* sleeping helpers wait for it to change */
    atomic_uint helpers, asleep, inside, places;
    _Atomic uint64_t stays_until;

    /* Written by whoever has the crew, while there are no places. */
    void (*help)(void *job);
    void *job;
    cpu_set_t cpus;
} crew;

static cpu_set_t own_cpus(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus))
        CPU_ZERO(&cpus);
    return cpus;
}

/* Reading it takes several files. */
static uint64_t recent_quota(void)
{
    static _Atomic uint64_t quota, stale_at;
    uint64_t now = clock_now();
    if (now >= stale_at) {
        quota = host_cpu_quota("");
        stale_at = now + SECOND;
    }
    return quota;
}

unsigned crew_cpus_allowed(void)
{
    cpu_set_t cpus = own_cpus();
    return (unsigned)larger(smaller((uint64_t)CPU_COUNT(&cpus), recent_quota()), 1);
}

unsigned crew_cpus_idle(void)
{
    static _Atomic uint64_t online;
    if (!online)
        online = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t asleep = crew.asleep, ours = 1 + larger(crew.helpers, asleep) - asleep;
    uint64_t others = larger(host_running_threads(""), ours) - ours;
    return (unsigned)(larger(online, others + 1) - others);
}

static bool take_a_place(void)
{
    unsigned places = crew.places;
    while (places && !atomic_compare_exchange_weak(&crew.places, &places, places - 1))
        ;
    return places;
}

/* False once it is time to end. */
static bool await_job_after(unsigned seen)
{
    while (crew.jobs == seen) {
        uint64_t now = clock_now(), left = larger(crew.stays_until, now) - now;
        if (!left)
            return false;
        struct timespec length = {(time_t)(left / SECOND), (long)(left % SECOND)};
        crew.asleep++;
        syscall(SYS_futex, &crew.jobs, FUTEX_WAIT_PRIVATE, seen, &length);
        crew.asleep--;
    }
    return true;
}

static void *serve(void *unused)
{
    cpu_set_t cpus = own_cpus();
    unsigned seen;
    prctl(PR_SET_NAME, "cupool-copy");
    do {
        seen = crew.jobs;
        crew.inside++;
        if (take_a_place()) {
            if (!CPU_EQUAL(&cpus, &crew.cpus) && !sched_setaffinity(0, sizeof cpus, &crew.cpus))
                cpus = crew.cpus;
            crew.help(crew.job);
        }
        crew.inside--;
    } while (await_job_after(seen));
    crew.helpers--;
    return unused;
}

bool crew_begin(void (*help)(void *job), void *job, unsigned threads, uint64_t linger)
{
    ASSERT_UNLOCKED();
    ASSERT(threads);
    if (atomic_exchange(&crew.is_taken, true))
        return false;
    unsigned wanted = threads - 1;
    crew.help = help;
    crew.job = job;
    crew.cpus = own_cpus();
    crew.stays_until = larger(crew.stays_until, clock_now() + linger);
    crew.places = wanted;
    crew.jobs++;
    if (wanted)
        syscall(SYS_futex, &crew.jobs, FUTEX_WAKE_PRIVATE, wanted);
    for (unsigned count = crew.helpers; count < wanted && crew.places; count++) {
        crew.helpers++;
        if (!thread_start(serve)) {
            crew.helpers--;
            break;
        }
    }
    return true;
}

void crew_end(void)
{
    crew.places = 0;
    for (uint64_t began = clock_now(); crew.inside;)
        crew_pause(clock_now() - began);
    crew.is_taken = false;
}

/* Most waits are shorter than a wake-up. In a longer one, whoever is awaited may need this CPU. */
void crew_pause(uint64_t waited)
{
    if (waited > MILLISECOND)
        clock_sleep(smaller(waited / 16, MILLISECOND));
    else if (waited > 100 * MICROSECOND)
        sched_yield();
    else
#if defined(__x86_64__)
        __builtin_ia32_pause();
#else
        __asm__ volatile("yield");
#endif
}
