#include "core/crowd.h"

#include "pool/hash.h"

enum {
    FREES_A_CROSSING = 32, /* how long one sighting of another thread counts */
    MANY_STREAMS = 12,
};

/* These are hints: a lost update costs one fence or one wait. */
#define READ(hint) atomic_load_explicit(&(hint), memory_order_relaxed)
#define WRITE(hint, value) atomic_store_explicit(&(hint), value, memory_order_relaxed)

static _Atomic uintptr_t last_thread, last_stream;
static _Atomic uint64_t streams_used; /* a bit for each, by hash, since the last free */
static atomic_bool crossed;

static unsigned frees_left;

void crowd_note_launch(CUstream stream)
{
    if (READ(crossed))
        return;
    uintptr_t thread = (uintptr_t)&driver_inside; /* any address that is this thread's own */
    uintptr_t key = stream == CU_STREAM_PER_THREAD ? thread : (uintptr_t)stream;
    bool same_stream = READ(last_stream) == key;
    if (READ(last_thread) != thread) {
        WRITE(crossed, !same_stream && READ(last_thread));
        WRITE(last_thread, thread);
    }
    if (same_stream)
        return;
    WRITE(last_stream, key);
    uint64_t mixed = hash_mix(key);
    WRITE(streams_used,
          READ(streams_used) | 1ULL << ((mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> 58));
}

enum wait_reason crowd_take_reason(bool overlapping)
{
    uint64_t streams = READ(streams_used);
    if (streams)
        WRITE(streams_used, 0);

    /* Launches write to the hints only while `crossed` is down, so it is lowered rarely. */
    if (!frees_left && (READ(crossed) || overlapping))
        frees_left = FREES_A_CROSSING;
    if (frees_left) {
        if (--frees_left == FREES_A_CROSSING / 2)
            WRITE(crossed, false);
        return WAIT_THREADS;
    }
    bool several = streams & (streams - 1);
    return several && __builtin_popcountll(streams) >= MANY_STREAMS ? WAIT_STREAMS : WAIT_NONE;
}
