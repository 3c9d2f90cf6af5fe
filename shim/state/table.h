/*
 * One record for each live allocation, pooled or passed through, and the totals that follow from
 * them. Records enter by table_insert() and leave by table_remove(), on every path.
 *
 * A record is found by its first byte through a hash table, and by any other byte through its
 * span: the driver allocation that it lies in. The table calls no driver, and its owner locks it.
 */
#pragma once

#include "base/lock.h"
#include "base/ranges.h"
#include "base/sizes.h"
#include "base/spares.h"
#include "observe/counters.h"
#include "pool/backing.h"
#include "pool/budget.h"

#include <stdbool.h>

enum { TABLE_FIRST_BUCKET_BITS = 8, UNSPLIT_GRANULE_BITS = 63 };

struct block;
struct context;
struct stream;

/* What the driver said of a slab before it was first compacted. See compact/former.h. */
enum { FORMER_ANSWERS = 6 };
struct former_answers {
    bool are_known;
    uint64_t values[FORMER_ANSWERS];
};

/* A slab, or the memory of one passed-through record. */
struct span {
    struct range range;
    struct context *context; /* null if the memory outlives contexts */
    struct record *record;   /* null for a slab */
    int device;              /* whose memory it takes up, or NO_DEVICE */
    bool listed, sync_memops;
    bool is_mapped;          /* a slab of compact/mapped_slab.h, until it takes the way back */
    uint32_t slack;          /* addresses behind such a slab that belong to it */
    bool was_cleared;        /* a managed slab, which has been on the device since */
    enum backing_id backing; /* which of the context's pools a slab belongs to */
    unsigned granule_bits;   /* a slab's blocks start at multiples of this power of two */
    uint64_t missing;        /* bytes of a compacted slab that have no memory under them */
    struct former_answers *former; /* the slab's own; null until it has been mapped memory */
    uint64_t shape;     /* of an array or of mapped memory; zero if it is never to be reused */
    uint64_t mapped_at; /* where to look for its cache/kept_range.h */
    uint64_t starts[];  /* a bit for each granule of a slab: a record starts here */
};

/* How a kernel may come by the address of pinned or registered memory, besides as a parameter. */
enum reach {
    REACH_NONE,
    REACH_MAPPED,
    REACH_STORED,
    REACH_UNREAD /* it does not matter, because the host does not look at the block */
};

struct users {
    struct stream **streams;
    unsigned count;
};

/* What few records have. */
struct extras {
    struct range by_id; /* listed, if its size is not zero: a deleter's context stands for it */
    struct record *record;
    struct users users;        /* streams/block_users.c: those besides the record's home */
    struct origin *origin;     /* diagnostics/site_totals.c */
    struct adoption *adoption; /* memory/adoption.c */
    struct range *prefetched;  /* memory/managed.c; each is a host allocation of its own */
};

struct record {
    uint64_t address; /* the handle, for arrays and cuMemCreate memory */
    uint64_t size;    /* as requested */
    uint64_t id;
    struct span *span;
    struct block *block; /* null if passed through */
    union {
        void *stream;        /* the handle, for the driver's stream-ordered memory */
        struct stream *home; /* with has_home: the stream that the C API was given */
    };
    struct extras *extras;
    struct record *next;
    unsigned references; /* to cuMemCreate memory: handles and mappings */
    enum kind kind : 8;
    enum reach reach : 8;
    bool sync_memops : 1, has_home : 1;
    bool lasting : 1;   /* its user has promised that its streams outlive it */
    bool captured : 1;  /* a graph may use it */
    bool is_cached : 1; /* its array or mapped range has become a slab */
    bool is_marked : 1; /* managed memory that can never be like new again */
};

static inline enum kind span_kind(const struct span *span)
{
    return span->record ? span->record->kind : backings[span->backing].kind;
}

/* A null stream is a capturing one. */
static inline void record_set_home(struct record *record, struct stream *stream)
{
    record->home = stream;
    record->has_home = stream != NULL;
    record->captured = stream == NULL;
}

static inline unsigned record_user_count(const struct record *record)
{
    return record->extras ? record->extras->users.count : 0;
}

/* An origin does not count, because it must not change how the block is freed. */
static inline bool record_is_known_to_api(const struct record *record)
{
    const struct extras *extras = record->extras;
    return record->has_home || record->captured ||
           (extras && (extras->users.count || extras->by_id.size || extras->adoption));
}

struct device_usage {
    uint64_t reserved, async, async_peak;
};

struct table_listener {
    /* The driver has handed out an address that we took for part of one of the context's slabs. */
    void (*on_lost_slab)(struct context *context);
    void (*on_discard)(struct record *record); /* takes over a record that ends with no free */
    void (*on_slab)(const struct span *slab);  /* once it is listed, or no longer is */
};

struct table {
    struct counters counters;
    struct device_usage devices[MAX_DEVICES];
    /* While a context is ending, the driver may reuse its addresses before we have heard. */
    unsigned contexts_ending;
    const struct table_listener *listener;
    const struct lock *lock; /* its owner's, for the assertions */

    uint64_t mapped_bytes, stored_blocks; /* of the records with that reach */

    uint64_t last_id, bytes_ever_reserved;
    struct spares spare_records, spare_passed;
    struct range *spans, *adopted, *by_id;
    unsigned bucket_bits;
    struct record **buckets, *first_buckets[1 << TABLE_FIRST_BUCKET_BITS];
};

void table_init(struct table *table, const struct table_listener *listener,
                const struct lock *lock);

/* These return null when host memory has run out. */
struct span *span_for_slab(uint64_t size, unsigned granule_bits, struct context *context,
                           int device);
struct record *record_in_slab(struct table *table, enum kind kind, uint64_t address, uint64_t size,
                              struct span *slab, struct block *block);
struct record *record_passed(struct table *table, enum kind kind, uint64_t address, uint64_t size,
                             struct context *context, int device);
struct extras *record_extras(struct record *record); /* made on first use */
void span_destroy(struct span *slab);
void record_destroy(struct table *table, struct record *record);

void table_add_slab(struct table *table, struct span *slab, uint64_t base);

void table_set_missing(struct table *table, struct span *slab, uint64_t bytes);

/* Does nothing if the slab is not listed. It must hold no records. */
void table_remove_slab(struct table *table, struct span *slab);

/*
 * Gives a new record its id; one that has an id is coming back after a refused free. Whatever the
 * record overlaps is stale, and is discarded and counted.
 */
void table_insert(struct table *table, struct record *record);

/* The caller owns the record afterwards. */
void table_remove(struct table *table, struct record *record);

void table_set_reach(struct table *table, struct record *record, enum reach reach);

/* Removes the context's records and slabs, and discards the records. */
void table_forget_context(struct table *table, const struct context *context);

/* The record with that handle if `kind` has handles, else the one that starts at that address. */
struct record *table_find_start(struct table *table, enum kind kind, uint64_t address);

/* The record whose requested bytes include `address`. The second is told the span around it. */
struct record *table_find(struct table *table, uint64_t address);
struct record *table_find_in(struct table *table, const struct span *span, uint64_t address);

/* From now on table_find_id() knows the record. False if host memory has run out. */
bool table_list_id(struct table *table, struct record *record);
struct record *table_find_id(struct table *table, uint64_t id);

struct span *table_find_slab(struct table *table, uint64_t address);

/* Any one of the spans that overlap the range. */
struct span *table_find_span(struct table *table, uint64_t base, uint64_t size);

/* Adopted memory may lie inside other records, so only these find it. */
struct record *table_find_adopted(struct table *table, uint64_t base, uint64_t size);

/* The adopted record that includes `address`, or else any other. */
static inline struct record *table_find_innermost(struct table *table, uint64_t address)
{
    struct record *record = table_find_adopted(table, address, 1);
    return record ? record : table_find(table, address);
}

static inline struct record *table_find_adopted_start(struct table *table, uint64_t address)
{
    return table->adopted ? table_find_start(table, KIND_ADOPTED, address) : NULL;
}
