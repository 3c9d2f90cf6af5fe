/*
 * A pool of one backing's memory, and its slabs: giving a block back, and adding and releasing
 * slabs. It knows nothing of CUDA; the library and a replay each supply a back end.
 *
 * The pool has no lock. Its caller holds one, which the back end may drop in the calls whose names
 * say so: the pool is consistent at each of them, and expects other threads to have used it since.
 */
#pragma once

#include "pool/backing.h"
#include "pool/budget.h"
#include "pool/heap.h"

/*
 * The driver packs blocks up to this size into pages. A larger one starts a page, and has whole
 * pages to itself unless it is smaller than one.
 */
#define POOL_SMALL_BLOCK (1ULL << 20)
#define POOL_PAGE (2ULL << 20)

/* The driver's addresses come in regions of whole, aligned steps of this size. */
#define POOL_REGION (32ULL << 20)

/* An IPC handle has 32 bits for a block's offset in its slab. */
#define POOL_MAX_SPLIT_SLAB ((4ULL << 30) - POOL_PAGE)

enum { POOL_SHELVES = 64, POOL_MISSES = 8 };
enum { SMALL, MIDDLING, LARGE, HEAPS }; /* by the block that a slab was made for */

struct pool;
struct stream_cache;

/* What the driver and the program allow for device memory. */
struct abilities {
    bool splits;          /* a block can be exported from inside a slab */
    bool splits_large;    /* holes could be taken out again, and nothing outside watches slabs */
    bool releases_freely; /* a slab goes back without waiting for other work */
    bool is_watched;      /* other code takes a block, of any kind, for a whole driver allocation */
};

struct pool_backend {
    /* Fills in base and tag for a slab whose size and heap are set. */
    bool (*get_slab_unlocking)(struct pool *pool, struct slab *slab);
    bool (*release_slab_unlocking)(struct pool *pool, struct slab *slab);
    void (*slab_vanished)(struct pool *pool, struct slab *slab); /* with its context */

    /* See holes.h. The first two change nothing unless they succeed. */
    bool (*compact_unlocking)(struct pool *pool, struct slab *slab, uint64_t holes);
    bool (*restore_unlocking)(struct pool *pool, struct slab *slab);
    bool (*release_block_unlocking)(struct pool *pool, const struct block *block);

    /* Never waits. From success until end_idle_unlocking() no work runs, so no release blocks. */
    bool (*begin_idle_unlocking)(void *owner);
    void (*end_idle_unlocking)(void *owner);
    bool (*is_quiet)(void *owner); /* the program has not used the GPU for a decay time */
    uint64_t (*now)(void *owner);

    /* An event that has completed belongs to the back end again, as a dropped one does. */
    bool (*has_completed_unlocking)(void *event, bool wait);
    void (*drop_event)(void *event);

    /* Only for a pool with stream caches. The first calls stream_cache_cover() if it can. */
    void (*cover_unlocking)(struct pool *pool, struct stream_cache *cache);
    void (*cache_closed)(struct stream_cache *cache);
};

/* The blocks parked behind the events of one stream or context, oldest first. */
struct parked_queue {
    uint64_t key;
    struct link in_pool, blocks;
    bool busy;
};

struct pool {
    /* Set these before pool_init(). */
    const struct backing *backing;
    struct budget *budget;
    const struct abilities *abilities;
    const struct pool_backend *backend;
    void *owner;
    uint64_t decay; /* how long a slab stays empty, in now()'s unit */
    bool split;     /* if not, each block has a slab of exactly its size */
    bool compacts;  /* its kind of memory can be compacted, and the options allow it */

    bool is_refused;    /* the back end has found that this memory cannot be pooled */
    bool found_no_room; /* for its last middling slab, and has neither got nor released one since */
    bool wants_release; /* the next free is to look for overdue slabs */
    uint64_t reserved, peak_reserved, mixed, slabs_made;
    uint64_t freed_classes; /* a bit for each class of large sizes near which a block was freed */
    uint64_t missed[POOL_MISSES],
        misses; /* the last few sizes too large to split that were not here */
    struct heap heaps[HEAPS];
    struct link shelves[POOL_SHELVES]; /* the blocks of empty unsplit slabs, by size */
    struct link slabs, empty_slabs;    /* the first empty one is the first to go */
    struct link spent;                 /* the freed blocks of compacted slabs */

    struct link queues;
    struct parked_queue spare_queue; /* for when host memory has run out */

    struct link stream_caches;
    uint64_t last_ticket, last_raid;
    uint32_t caches_opened, raids;
};

/* Four classes to each power of two. The size is over POOL_SMALL_BLOCK. */
static inline unsigned slabs_class_of(uint64_t size)
{
    uint64_t quarters = smaller(size, POOL_MAX_SPLIT_SLAB) >> 18;
    unsigned shift = 61 - (unsigned)__builtin_clzll(quarters);
    return 4 * shift + (unsigned)(quarters >> shift);
}

static inline bool slabs_release_freely(const struct pool *pool)
{
    enum release release = pool->backing->release;
    return release == RELEASE_AT_ONCE ||
           (release == RELEASE_ON_STREAM && pool->abilities->releases_freely);
}

/* The block of an unsplit slab of exactly this size, or null: an empty slab's, or one on a list. */
struct block *slabs_find_empty(struct pool *pool, uint64_t size);
struct block *slabs_find_whole(struct link *list, uint64_t size);

/* An empty slab of this size that `suits` accepts, the most recently emptied first; or null. */
typedef bool slab_filter(const struct slab *slab, uint64_t argument);
struct slab *slabs_find_suiting(struct pool *pool, uint64_t size, slab_filter *suits,
                                uint64_t argument);

static inline bool slab_has_shape(const struct slab *slab, uint64_t shape)
{
    return slab->shape == shape;
}

/* Holds the first `size` bytes of one of the pool's own free blocks. */
void slabs_take(struct pool *pool, struct block *block, uint64_t size);

/* Takes a block back for reuse at once. */
void slabs_give(struct pool *pool, struct block *block);

/* The first `size` bytes of a new slab, or null if the back end has none. */
struct block *slabs_add_unlocking(struct pool *pool, struct heap *heap, uint64_t slab_size,
                                  uint64_t size);

/*
 * Makes an empty slab of memory that the pool did not ask for, from the base, size, shape and tag
 * in `like`. Null if host memory has run out.
 */
struct slab *slabs_adopt(struct pool *pool, const struct slab *like);

/* Forgets an unsplit slab, empty or not, without releasing it: its memory is gone, or the caller's.
 */
void slabs_drop(struct pool *pool, struct slab *slab);

/* Whether a slab is in use whose blocks may not be what the driver takes them for. */
bool slabs_have_split_blocks(const struct pool *pool);

/* Whether more is cached than may be, and the pool has some of it. */
bool slabs_are_over_cap(const struct pool *pool);

/* Whether that is so, an empty slab has decayed, or a block is spent. */
bool slabs_are_overdue(const struct pool *pool);

/* About how many nanoseconds the release of so many bytes takes. */
uint64_t slabs_release_time(const struct pool *pool, uint64_t size);

/* Which empty slabs are meant. Spent blocks always are. */
struct slab_choice {
    enum { SLABS_ALL, SLABS_OVERDUE, SLABS_OVER_CAP, SLABS_LARGE } which;
    uint64_t bytes; /* unless zero: no more go once this much has */
    uint64_t time;  /* unless zero: those that would make it take longer stay */
};

/* Returns their bytes. It stops at a release that fails, and that slab stays cached. */
uint64_t slabs_release_unlocking(struct pool *pool, struct slab_choice choice);

/* Forgets them all without releasing them, for when the memory is already gone. */
void slabs_abandon(struct pool *pool);
