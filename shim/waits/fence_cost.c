#include "waits/fence_cost.h"

#include "base/hash.h"

enum {
    FREES_A_CROSSING = 32, /* how long one sighting of another thread counts */
    MANY_STREAMS = 12,
};

/* These are hints: a lost update costs one fence or one wait. */
#define READ(hint) atomic_load_explicit(&(hint), memory_order_relaxed)
#define WRITE(hint, value) atomic_store_explicit(&(hint), value, memory_order_relaxed)

static struct {
    _Atomic uintptr_t last_thread, last_stream;
    _Atomic uint64_t streams_used; /* a bit for each, by hash, since the last free */
    atomic_bool crossed;
    unsigned frees_left; /* under the state's lock */
} seen;

void fence_cost_on_launch(CUstream stream)
{
    if (READ(seen.crossed))
        return;
    uintptr_t thread = (uintptr_t)this_thread();
    uintptr_t key = stream == CU_STREAM_PER_THREAD ? thread : (uintptr_t)stream;
    bool same_stream = READ(seen.last_stream) == key;
    if (READ(seen.last_thread) != thread) {
        WRITE(seen.crossed, !same_stream && READ(seen.last_thread));
        WRITE(seen.last_thread, thread);
    }
    if (same_stream)
        return;
    WRITE(seen.last_stream, key);
    uint64_t mixed = hash_mix(key);
    WRITE(seen.streams_used,
          READ(seen.streams_used) | 1ULL << ((mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> 58));
}

enum wait_reason fence_cost_take_reason(bool overlapping)
{
    uint64_t streams = READ(seen.streams_used);
    if (streams)
        WRITE(seen.streams_used, 0);

    /* Launches write to the hints only while `crossed` is down, so it is lowered rarely. */
    if (!seen.frees_left && (READ(seen.crossed) || overlapping))
        seen.frees_left = FREES_A_CROSSING;
    if (seen.frees_left) {
        if (--seen.frees_left == FREES_A_CROSSING / 2)
            WRITE(seen.crossed, false);
        return WAIT_THREADS;
    }
    bool several = streams & (streams - 1);
    return several && __builtin_popcountll(streams) >= MANY_STREAMS ? WAIT_STREAMS : WAIT_NONE;
}

bool fence_cost_is_lasting(void)
{
    return seen.frees_left;
}
