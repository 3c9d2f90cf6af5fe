/*
 * cupool's locks, and their order: the mutexes as they are listed here, then the spin lock of the
 * trace file, then the state's spin lock. Builds with assertions check that order.
 */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* These may be held across a driver call. A pooled allocation needs none but during a hold. */
enum mutex {
    MUTEX_SLEEPER, /* a tick of the thread in sleep/sleeper.c */
    MUTEX_DECAY,   /* a sweep of the decay thread */
    MUTEX_HOLD,    /* taken for as long as a hold is on */
    MUTEX_DRIVER_POOL,
    MUTEX_MAPPINGS,
    MUTEX_MOVABLE,
    MUTEX_UNWIND,
    MUTEX_SITES,
    MUTEXES
};

void mutex_take(enum mutex mutex);
bool mutex_try(enum mutex mutex);
void mutex_release(enum mutex mutex);

/*
 * A spin lock. Letting go is a plain store, so it costs half of what a mutex does; in return a
 * waiter polls, and sleeps if that goes on. It names its holder, so that even a signal handler can
 * tell whether its thread has it.
 */
struct lock {
    const void *_Atomic holder;
};

/* Counted only for the assertions. */
struct locks_held {
    unsigned spin_locks, mutexes; /* a count, and a bit for each */
};

extern THREAD_LOCAL struct locks_held locks_held;

/* An address that no other live thread has. */
static inline const void *this_thread(void)
{
    return &locks_held;
}

static inline bool lock_is_mine(const struct lock *lock)
{
    return atomic_load_explicit(&lock->holder, memory_order_relaxed) == this_thread();
}

static inline bool lock_try(struct lock *lock)
{
    ASSERT(!lock_is_mine(lock));
    const void *nobody = NULL;
    bool taken = atomic_compare_exchange_strong_explicit(
        &lock->holder, &nobody, this_thread(), memory_order_acquire, memory_order_relaxed);
#ifdef CUPOOL_ASSERTIONS
    locks_held.spin_locks += taken;
#endif
    return taken;
}

void lock_contend(struct lock *lock);

static inline void lock_take(struct lock *lock)
{
    if (!lock_try(lock))
        lock_contend(lock);
}

static inline void lock_release(struct lock *lock)
{
    ASSERT(lock_is_mine(lock));
#ifdef CUPOOL_ASSERTIONS
    locks_held.spin_locks--;
#endif
    atomic_store_explicit(&lock->holder, NULL, memory_order_release);
}

/* For whatever can block. */
#define ASSERT_UNLOCKED() ASSERT(!locks_held.spin_locks)
