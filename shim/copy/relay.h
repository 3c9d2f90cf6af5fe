/*
 * The host's half of a staged copy: moving *pieces* between the program's memory and a *ring* of
 * pinned slots. Any number of threads move pieces. One, the copy's own, says which may be moved and
 * learns which have been. Nothing here takes a lock or knows of CUDA.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { RELAY_PIECE = 256 << 10, RELAY_SLOTS = 64, RELAY_RING = RELAY_SLOTS * RELAY_PIECE };

/* Set the first five, and leave the rest zero. Counts are of pieces. */
struct relay {
    char *host, *ring;
    uint64_t size;
    bool is_upload;
    bool is_guarded; /* memory that cannot be reached stops the relay, and raises no signal */

    atomic_bool is_stopped;
    _Atomic uint64_t claimed, allowed;
    _Atomic uint64_t moved_through[RELAY_SLOTS]; /* each slot's last piece, plus one */
};

static inline uint64_t relay_pieces(const struct relay *relay)
{
    return (relay->size + RELAY_PIECE - 1) / RELAY_PIECE;
}

/* The bytes in so many pieces from the start. */
static inline uint64_t relay_bytes(const struct relay *relay, uint64_t pieces)
{
    return pieces < relay_pieces(relay) ? pieces * RELAY_PIECE : relay->size;
}

static inline char *relay_slot(const struct relay *relay, uint64_t piece)
{
    return relay->ring + piece % RELAY_SLOTS * RELAY_PIECE;
}

/*
 * Whether the program handles the signals of a bad address. Its handler must then run on the thread
 * that made the call. If not, such an address ends the process on whichever thread meets it.
 */
bool relay_needs_guard(void);

/* False if no piece may be moved now. */
bool relay_move_one(struct relay *relay);

/* Moves pieces until none is left or the relay has stopped. It is a job for the crew. */
void relay_help(void *relay);

/* How many pieces from the start have been moved with no gap, given that `known` have. */
uint64_t relay_count_moved(const struct relay *relay, uint64_t known);
