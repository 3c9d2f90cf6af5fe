/*
 * The trace file, as docs/trace-format.md describes it. Stored traces depend on every number here,
 * and on those of `enum kind` and `enum wait_reason`: add at the end. Readers skip the notes that
 * they do not know; any other addition raises the version.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TRACE_MAGIC "\211cupool\n"

enum {
    TRACE_MAGIC_SIZE = sizeof TRACE_MAGIC - 1,
    TRACE_VERSION = 2,
    TRACE_MOST_FIELDS = 8,
    TRACE_LONGEST_NUMBER = 10,
    TRACE_LONGEST_TEXT = 4096,
    TRACE_SHORT_UNIT = 512, /* of the address in a short form */
    TRACE_MOST_WORDS = 1024,
    TRACE_MOST_SITES = 1 << 20,
    TRACE_LONGEST_HEAD = 1 + (3 + TRACE_MOST_FIELDS) * TRACE_LONGEST_NUMBER, /* all but the text */
};

enum trace_tag {
    TRACE_UNWRITTEN,
    TRACE_START,
    TRACE_NOTE,
    TRACE_END,
    TRACE_ALLOC,
    TRACE_FREE,
    TRACE_FAILURE,
    TRACE_SLAB,
    TRACE_ORDER,
    TRACE_WAIT,
    TRACE_SCOPE,
    TRACE_FRAME,
    TRACE_SITE,
    TRACE_DEVICE,
    TRACE_CONTEXT_END,
    TRACE_DONE,
    TRACE_IDLE, /* only in older traces */
    TRACE_TRIM,
    TRACE_MISUSE,
    TRACE_PARK,
    TRACE_UNPARK,
    TRACE_MISS,

    /* Short forms: like the last of their kind but for the address, and an allocation's size. */
    TRACE_ALLOC_AGAIN,
    TRACE_FREE_AGAIN,
    TRACE_FREE_QUIET, /* and its TRACE_ORDER too, in the order of the outcomes */
    TRACE_FREE_FENCED,
    TRACE_FREE_STREAM_CACHE,
    TRACE_TAGS
};

static const uint8_t trace_field_counts[TRACE_TAGS] = {
    [TRACE_START] = 5,       [TRACE_NOTE] = 1,
    [TRACE_END] = 1,         [TRACE_ALLOC] = 8,
    [TRACE_FREE] = 4,        [TRACE_FAILURE] = 4,
    [TRACE_SLAB] = 6,        [TRACE_ORDER] = 1,
    [TRACE_WAIT] = 2,        [TRACE_SCOPE] = 1,
    [TRACE_FRAME] = 2,       [TRACE_SITE] = 0,
    [TRACE_DEVICE] = 2,      [TRACE_CONTEXT_END] = 1,
    [TRACE_DONE] = 2,        [TRACE_IDLE] = 1,
    [TRACE_TRIM] = 1,        [TRACE_MISUSE] = 3,
    [TRACE_PARK] = 1,        [TRACE_UNPARK] = 2,
    [TRACE_MISS] = 5,        [TRACE_ALLOC_AGAIN] = 2,
    [TRACE_FREE_AGAIN] = 1,  [TRACE_FREE_QUIET] = 1,
    [TRACE_FREE_FENCED] = 1, [TRACE_FREE_STREAM_CACHE] = 1,
};

static inline bool trace_has_text(enum trace_tag tag)
{
    return tag == TRACE_NOTE || tag == TRACE_SCOPE;
}

/* What the text of a TRACE_NOTE is. */
enum trace_note {
    NOTE_VERSION,
    NOTE_HOST,
    NOTE_RANK,
    NOTE_RANKS,
    NOTE_WORD,    /* of the command */
    NOTE_SETTING, /* NAME=VALUE */
    NOTE_MODULE,
    NOTE_BUILD_ID, /* of the last module, in hexadecimal */
    NOTE_GPU,
    NOTES
};

/*
 * Further notes: what the pools' policy has learnt from outside, so that a replay can do as the run
 * did. The text is three numbers. A device is its ordinal plus one, or zero.
 */
enum trace_fact {
    FACT_HOST_FREE = NOTES, /* bytes */
    FACT_INTEGRATED,        /* the next TRACE_DEVICE shares the host's memory */
    FACT_ABILITIES,         /* they have changed: the members of struct abilities */
    FACT_REFUSED,           /* a slab's size: this thread's request got none so large */
    FACT_RECLAIMED,         /* after a round of remedies: device, round, size asked for */
    FACT_SQUEEZED,          /* after a review of managed memory: device, context, enum squeeze */
    FACT_CLOCK,             /* the pools' clock moves on, as it does at a free */
    FACT_IDLE,              /* a release needed the context to be idle: whether it was */
    FACT_SWEPT,             /* after a sweep that had something to decide: context, is quiet */
    FACT_SETTLED,           /* the work behind all its stream caches is done: context */
    FACT_CACHE_CLOSED,      /* a stream's cache was found empty: context, stream */
    FACT_MOVED,             /* a slab was compacted or restored: context, its number, which */
    FACT_MISSING,           /* no memory is under this much of a slab now: its base, bytes */
    FACT_FIXED,             /* a slab must not move any more: context, its number */
    FACT_WATCHED,           /* the ability of that name holds from now on */
    FACT_PASSED_OVER,       /* the next miss could not see blocks that another thread had in hand */

    /* About arrays and mapped ranges: trace_pool(), size, shape. */
    FACT_KEPT,      /* the one just freed has become an empty slab */
    FACT_TAKEN,     /* the next allocation is such a slab */
    FACT_DISCARDED, /* such a slab was released before its time */
    FACT_SHED,      /* the free of one has released those that were overdue */

    FACT_AWAY,  /* so many bytes are asleep now, and so many spilled */
    FACT_SLEPT, /* the process has gone to sleep: the bytes moved, and those left on the devices */
    FACT_WOKE,  /* the bytes brought back, and the nanoseconds that this took */
    FACTS_END
};

static inline uint64_t trace_pool(uint64_t context, uint64_t device, uint64_t backing)
{
    return context << 16 | device << 8 | backing;
}

/* Further notes, which give call sites their Python frames. The ledger's records have the same. */
enum trace_python_note {
    NOTE_PYTHON_FUNCTION = 64, /* its name */
    NOTE_PYTHON_FILE,          /* of the last function */
    NOTE_PYTHON_CALL,          /* caller, function, line, native frames up to the caller */
    NOTE_PYTHON_SITE,          /* of the next site: native site, call, native frames inside it */
    NOTE_PYTHON_OBSTACLE,      /* a sentence on why frames are missing */
    PYTHON_NOTES_END
};

/* A further note: a name from observe/times.h or this one, then the count, time and bytes so far.
 */
enum { NOTE_TIME = 96 };
#define NOTE_TIME_ELAPSED "elapsed"

/* An allocation's flags. Above them stands its pool's backing, plus one. */
enum { TRACE_IN_SLAB = 1, TRACE_ORDERED = 2, TRACE_RETURNS = 4, TRACE_BACKING_SHIFT = 3 };

enum trace_how {
    HOW_PLAIN,    /* by a call that names no stream */
    HOW_ASYNC,    /* behind its stream, and any others that were recorded for it */
    HOW_ORDERED,  /* by the C API; its stream may have it again at once */
    HOW_CAPTURED, /* a graph may use it, so it is kept */
    HOW_LEAKED,   /* never freed: the end of its context took it */
    HOW_UNSEEN,   /* the driver has handed out its address again */
    HOWS
};

/* How the free of a pooled block has ended, unless it waited or was refused. */
enum trace_outcome {
    OUTCOME_QUIET,
    OUTCOME_FENCED,
    OUTCOME_STREAM_CACHE,
    OUTCOME_GIVEN,   /* by a free on a stream, with no work left to wait for */
    OUTCOME_KEPT,    /* a capture came to light during the free */
    OUTCOME_PARKED,  /* this one has a record of its own */
    OUTCOME_DROPPED, /* the driver has freed its slab */
    OUTCOMES
};

/* A difference, with its sign in the lowest bit so that a small one is a small number. */
static inline uint64_t trace_step(uint64_t from, uint64_t to)
{
    uint64_t difference = to - from;
    return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t trace_take_step(uint64_t from, uint64_t step)
{
    return from + (step >> 1 ^ -(step & 1));
}
