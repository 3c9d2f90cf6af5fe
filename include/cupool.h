/*
 * cupool's C API: stream-ordered allocation, pointer queries, deleters and statistics.
 *
 * It works whether libcupool.so is preloaded, linked (-lcupool, before -lcuda) or opened with
 * dlopen(); cupool_find() serves programs that must also run without it. Preloaded or linked,
 * cupool is *hooked*: it sees the program's CUDA calls too, and a block from either side may be
 * freed by the other. Opened with dlopen() it is not, and then:
 *
 *   - its blocks must not be given to cudaFree(), and cudaMalloc()'s are foreign to it;
 *   - memory goes back to the driver only in cupool_trim(), when an allocation here would fail, or
 *     in a free that waits as cudaFree() does;
 *   - a free that has to cover a stream that it is not given, as a deleter does, covers the whole
 *     context, unless that is the legacy stream. This invalidates a capture that is open there;
 *   - no context in which it has been used may be destroyed before its last call. Resetting a
 *     primary context is fine.
 *
 * Any thread may make any call. None aborts, and one that fails has changed nothing unless it says
 * so. Like CUDA's own calls, they may not be made from a stream's host function.
 *
 * Structs only ever grow at the end. A call that fills one takes the caller's sizeof: it writes no
 * further, and zeroes the members that it does not know. Enumerations may gain values.
 */
#ifndef CUPOOL_H
#define CUPOOL_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Statuses ---- */

typedef enum cupool_status {
    CUPOOL_SUCCESS = 0,
    CUPOOL_ERROR_INVALID_ARGUMENT = 1,
    CUPOOL_ERROR_OUT_OF_MEMORY = 2, /* on the device or on the host */
    CUPOOL_ERROR_FOREIGN = 3,       /* cupool knows nothing of the address */
    CUPOOL_ERROR_NOT_LIVE = 4,      /* the address or context is cupool's, but has no live block */
    CUPOOL_ERROR_NO_DRIVER = 5,     /* there is no libcuda.so.1, or no GPU */
    CUPOOL_ERROR_DRIVER = 6,        /* see cupool_driver_error() */
    CUPOOL_ERROR_DISABLED = 7,      /* by CUPOOL_DISABLE, or in a forked child */
    CUPOOL_ERROR_REENTERED = 8,     /* called from inside a driver call that cupool is making */
    CUPOOL_ERROR_STAYS_AWAKE = 9    /* see cupool_sleep_report.obstacle */
} cupool_status;

/* A constant sentence; never null. */
const char *cupool_status_text(cupool_status status);

/* The CUresult behind this thread's last CUPOOL_ERROR_DRIVER. */
int cupool_driver_error(void);

/* ---- Allocating and freeing ---- */

/*
 * The same type as cudaStream_t and CUstream. Null is always the legacy default stream; name
 * cudaStreamPerThread for the other. Both belong to the current context. A thread that has none
 * gets the block's, or for an allocation device 0's primary context.
 */
typedef struct CUstream_st *cupool_stream;

/*
 * Allocates device memory, aligned to 512 bytes, for work on `stream`: the block's *own* stream.
 * Other streams may use it once they have waited for that one. A size of zero gives null, as does
 * a failure.
 *
 * A block that is allocated, recorded or freed on a capturing stream may be in a graph. So after
 * its free it is kept from reuse until a trim with CUPOOL_TRIM_GRAPHS.
 *
 * With CUPOOL_DISABLE set, this call and the next are plain cuMemAlloc() and cuMemFree(), and
 * recording a stream is a no-op.
 */
cupool_status cupool_alloc(void **address, size_t size, cupool_stream stream);

/*
 * Frees a block behind the work so far on `stream`, on its own stream and on those recorded for it.
 * If these are all one stream, the next cupool_alloc() on it can have the memory at once. Other
 * streams may also have to wait for work that is sent to that stream later. Null is a no-op.
 *
 * It also takes adopted memory and, when hooked, device, stream-ordered, pinned and managed memory
 * from CUDA's own calls. It never waits, except for unpooled pinned or managed memory, and for a
 * stream that it can neither name nor cover by an event, as on drivers before CUDA 12.5.
 */
cupool_status cupool_free(void *address, cupool_stream stream);

/*
 * Notes that the block around `address` is also in use on `stream`, so that its free waits behind
 * that stream's work up to the free. The stream may be destroyed in between.
 *
 * The block's own stream, a null address and a foreign one, such as an IPC import, are no-ops. An
 * address in cupool's slabs with no live block gives CUPOOL_ERROR_NOT_LIVE.
 */
cupool_status cupool_record_stream(const void *address, cupool_stream stream);

/* ---- Queries ---- */

typedef enum cupool_state {
    CUPOOL_FOREIGN = 0, /* not cupool's; also a freed address whose memory the driver has back */
    CUPOOL_LIVE = 1,
    CUPOOL_FREED = 2 /* in one of cupool's slabs, but in no live block */
} cupool_state;

typedef enum cupool_kind {
    CUPOOL_KIND_NONE = 0,       /* freed, or unknown to CUDA */
    CUPOOL_KIND_DEVICE = 1,     /* cudaMalloc(), cupool_alloc(), __device__ variables */
    CUPOOL_KIND_ASYNC = 2,      /* the driver's stream-ordered pools */
    CUPOOL_KIND_PINNED = 3,     /* foreign registered memory looks like this too */
    CUPOOL_KIND_MANAGED = 4,    /* from a managed pool too */
    CUPOOL_KIND_REGISTERED = 5, /* cudaHostRegister() */
    CUPOOL_KIND_MAPPED = 6,     /* cuMemCreate(); only in statistics */
    CUPOOL_KIND_ARRAY = 7,      /* only in statistics */
    CUPOOL_KIND_ADOPTED = 8     /* only in statistics; a query gives what the memory is */
} cupool_kind;

/*
 * Bits of cupool_block.flags. A pooled block lies in a slab. Registering is with an RDMA adapter:
 * all managed memory allows it, by on-demand paging, and other stream-ordered memory does not.
 * Managed memory is never exported as a dma-buf; even trying can crash the driver.
 */
#define CUPOOL_POOLED 0x1U
#define CUPOOL_ADOPTED 0x2U
#define CUPOOL_MAY_REGISTER 0x4U
#define CUPOOL_MAY_EXPORT_IPC 0x8U
#define CUPOOL_MAY_EXPORT_DMA_BUF 0x10U

#define CUPOOL_NO_DEVICE (-1)

typedef struct cupool_block {
    void *base;           /* for foreign memory the driver's answer, or null */
    uint64_t size;        /* as requested; likewise */
    uint64_t id;          /* never reused in a process; zero unless live */
    cupool_stream stream; /* its own, which may have been destroyed; null if none, or the legacy */
    int32_t state;        /* a cupool_state */
    int32_t kind;         /* a cupool_kind */
    int32_t device; /* an ordinal, or CUPOOL_NO_DEVICE: that is an answer, not "unknown yet" */
    uint32_t flags;
} cupool_block;

/*
 * Describes whatever lies at any address, interior ones included. "Foreign" and "freed" are answers
 * and not errors. The kind, the device and what the memory may be used for are the driver's word,
 * so they are given for foreign memory too, and no option changes them.
 */
cupool_status cupool_query(const void *address, cupool_block *block, size_t block_size);

/* ---- Deleters ---- */

typedef void (*cupool_deleter)(void *context);

/*
 * Gives a pair for the live block that starts at `address`, as c10::DataPtr, DLPack and
 * std::unique_ptr want one. deleter(context) frees the block like cupool_free() on its own stream,
 * or, if it has none, as the freeing call of its kind would.
 *
 * The context stands for this block and not for its address. Once the block has ended in any way,
 * the deleter does nothing but count a bad free, whoever has the address by then. A null address
 * gives a null context, which the deleter ignores. Asking twice gives the same pair.
 */
cupool_status cupool_get_deleter(void *address, void **context, cupool_deleter *deleter);

/*
 * cupool_record_stream() for such a pair. With another library's deleter it is a no-op, whatever
 * the context. With cupool's, a context whose block has ended gives CUPOOL_ERROR_NOT_LIVE.
 */
cupool_status cupool_record_context(void *context, cupool_deleter deleter, cupool_stream stream);

/*
 * Releases adopted memory. It runs with no lock of cupool's held, and may call cupool and CUDA.
 * If `context_ended` is not zero, it may call neither: the CUDA context is gone, along with any
 * memory that belonged to it.
 */
typedef void (*cupool_release)(void *user, void *address, size_t size, int context_ended);

/*
 * Makes memory from elsewhere a block, whose own stream is `stream`. It may be part of a larger
 * allocation, but may not overlap other adopted memory. It is freed like any block, and ends with
 * the stream's context at the latest.
 *
 * `release` then runs exactly once, when the block's streams are done. It runs inside a call of the
 * program's and never on a thread of cupool's: in the free itself, in a later cupool_alloc(),
 * cupool_free(), cupool_collect() or cupool_trim() on any thread, or in a CUDA call that
 * frees adopted memory or ends a context. Trim before exit, with no other thread inside cupool, if
 * it must have run by then.
 */
cupool_status cupool_adopt(void *address, size_t size, cupool_stream stream, cupool_release release,
                           void *user);

/* ---- Giving memory back ---- */

/* Takes back the freed blocks whose streams are done, and runs their releases. It never waits. */
cupool_status cupool_collect(void);

/* The caller promises that no graph captured so far will run again. */
#define CUPOOL_TRIM_GRAPHS 0x1U

/*
 * Also compacts the slabs that have holes, where cupool is hooked and CUPOOL_COMPACT is on. That
 * waits for all work, and holds up other threads' CUDA calls meanwhile. If the work does not end
 * within CUPOOL_PATIENCE, the holes stay and the driver's error is CUDA_ERROR_TIMEOUT.
 */
#define CUPOOL_TRIM_HOLES 0x2U

/*
 * The same for all freed blocks, and then gives every empty slab back to the driver. It
 * synchronises each context at most once, and only one in which a freed block's stream is busy.
 * (Releasing a pinned slab also waits for running work, as any cudaFreeHost() does.)
 *
 * After a failure, what was released is released and the rest is still cached, so a second call
 * finishes the job. `released`, if not null, gets this call's bytes either way.
 */
cupool_status cupool_trim(unsigned flags, uint64_t *released);

/* ---- Sleep. It needs CUPOOL_SLEEP, and is new in the symbol version CUPOOL_0.2. ---- */

typedef struct cupool_sleep_report {
    const char *obstacle; /* why the process stays awake, as a constant text; null if it sleeps */
    uint64_t moved_bytes; /* that are on the host now */

    /* What stays on the device, by its reason. */
    uint64_t exported_bytes, stream_ordered_bytes, array_bytes, managed_bytes;
    uint64_t other_bytes; /* that the driver had to allocate itself */
} cupool_sleep_report;

/*
 * Moves the process's device memory to the host, and frees it on the device. It first waits for all
 * work, for up to CUPOOL_PATIENCE, and holds up other threads' CUDA calls meanwhile. Any thread's
 * next call that needs the memory wakes the process. One that is asleep already only reports.
 * `report` may be null; it is filled for CUPOOL_ERROR_STAYS_AWAKE too.
 */
cupool_status cupool_sleep(cupool_sleep_report *report, size_t report_size);

/*
 * Brings the memory back now, if the process is asleep. Without room for it within
 * CUPOOL_WAKE_TIMEOUT this gives CUPOOL_ERROR_OUT_OF_MEMORY, and the process sleeps on, whole.
 */
cupool_status cupool_wake(void);

/* ---- Statistics. These need no driver and no GPU. ---- */

/* Bytes are requested bytes. Peaks are since the last cupool_reset_peak(). */
typedef struct cupool_usage {
    uint64_t allocs, frees, live_blocks, live_bytes, peak_live_bytes;
} cupool_usage;

/* For the whole process, less adopted memory. The members are the keys of CUPOOL_STATS. */
typedef struct cupool_statistics {
    uint64_t allocs, frees, live_blocks, live_bytes, peak_live_bytes;
    uint64_t reserved_bytes, peak_reserved_bytes, cached_bytes, parked_bytes;
    uint64_t driver_allocs, driver_frees, pool_hits;
    uint64_t fences, quiet_frees, parks, waits;
    uint64_t bad_frees, wrong_sizes, stale_records;
    uint64_t compactions;
    uint64_t sleeps, wakes, sleeping_bytes, spilled_bytes, peak_spilled_bytes;
} cupool_statistics;

cupool_status cupool_get_statistics(cupool_statistics *statistics, size_t statistics_size);
cupool_status cupool_get_usage(cupool_kind kind, cupool_usage *usage, size_t usage_size);

/* Lowers the peaks above to the present values. Scopes and CUPOOL_STATS keep the true ones. */
cupool_status cupool_reset_peak(void);

/*
 * A scope measures the whole process between its begin and its end, and appears under its name in
 * CUPOOL_STATS. Scopes may nest and overlap, and a name may be used many times; an end closes that
 * name's newest. A name is UTF-8 and not empty, and is copied.
 */
cupool_status cupool_scope_begin(const char *name);
cupool_status cupool_scope_end(const char *name);

typedef struct cupool_scope {
    uint64_t count;             /* how often it has begun */
    uint64_t allocs;            /* in all those times */
    uint64_t peak_live_bytes;   /* the most in any of them */
    uint64_t peak_growth_bytes; /* the most above what was live at the begin */
    uint64_t left_bytes;        /* the most by which live bytes were higher at an end */
} cupool_scope;

/* It includes what is open now. A name that has never begun is an invalid argument. */
cupool_status cupool_get_scope(const char *name, cupool_scope *scope, size_t scope_size);

/* ---- Journals. They need no driver either, and are new in the symbol version CUPOOL_0.2. ---- */

/*
 * A journal lists the allocations and frees of all threads in their order, for figures that a
 * scope cannot give. It needs CUPOOL_SITES=1, and may stay empty without. Several may be open.
 */
typedef struct cupool_journal cupool_journal;

/* Unlike the other structs, it will not grow. */
typedef struct cupool_event {
    uint64_t block; /* as cupool_block.id */
    uint64_t size;  /* as requested */
    uint32_t site;  /* the number of the call stack that allocated the block, in a free too */
    uint16_t kind;  /* a cupool_kind; adopted memory is not listed */
    uint16_t is_free;
} cupool_event;

cupool_status cupool_journal_begin(cupool_journal **journal);

/*
 * Hands over the events since the last take, in an array for free(), which may be null if there are
 * none. If host memory ran out for one, all are dropped, with CUPOOL_ERROR_OUT_OF_MEMORY.
 */
cupool_status cupool_journal_take(cupool_journal *journal, cupool_event **events, size_t *count);

cupool_status cupool_journal_end(cupool_journal *journal);

/*
 * Gives a text for free() with the call stacks that are new since `*position`, in the order of
 * their numbers, and moves that on. Start at zero, which is site 0. The text is JSON as in
 * CUPOOL_REPORTS, and like those is meant for the cupool command of the same version.
 */
cupool_status cupool_journal_sites(uint64_t *position, char **text);

/* ---- Frameworks. These have no way to return a status, so they log a failure. ---- */

/*
 * For PyTorch's CUDAPluggableAllocator, as the current allocator or in a torch.cuda.MemPool. The
 * last two are for its set_record_stream_fn() and set_reset_fn(). Streams must outlive the blocks
 * that use them, as for PyTorch's own allocator; in return no free covers a whole context. A free
 * with another size than the block's counts in `wrong_sizes`, and frees the block all the same.
 */
void *cupool_torch_alloc(size_t size, int device, cupool_stream stream);
void cupool_torch_free(void *address, size_t size, int device, cupool_stream stream);
void cupool_torch_record_stream(void *address, cupool_stream stream);
void cupool_torch_empty_cache(void);

/*
 * For CuPy's CFunctionAllocator, which names no stream. With a null `param` they act as
 * cudaMalloc() and cudaFree() do under cupool. Otherwise `param` is the one stream on which all
 * the arrays are used (1 for the legacy stream), and they act as cupool_alloc() and cupool_free().
 */
void *cupool_cupy_alloc(void *param, size_t size, int device);
void cupool_cupy_free(void *param, void *address, int device);

/* ---- Using cupool only when it is there ---- */

/* The calls above, without their prefix. */
typedef struct cupool_api {
    size_t size; /* of the library's struct; a later member is there only if it lies within */
    const char *version;
    const char *(*status_text)(cupool_status);
    int (*driver_error)(void);
    cupool_status (*alloc)(void **, size_t, cupool_stream);
    cupool_status (*free)(void *, cupool_stream);
    cupool_status (*record_stream)(const void *, cupool_stream);
    cupool_status (*query)(const void *, cupool_block *, size_t);
    cupool_status (*get_deleter)(void *, void **, cupool_deleter *);
    cupool_status (*record_context)(void *, cupool_deleter, cupool_stream);
    cupool_status (*adopt)(void *, size_t, cupool_stream, cupool_release, void *);
    cupool_status (*collect)(void);
    cupool_status (*trim)(unsigned, uint64_t *);
    cupool_status (*get_statistics)(cupool_statistics *, size_t);
    cupool_status (*get_usage)(cupool_kind, cupool_usage *, size_t);
    cupool_status (*reset_peak)(void);
    cupool_status (*scope_begin)(const char *);
    cupool_status (*scope_end)(const char *);
    cupool_status (*get_scope)(const char *, cupool_scope *, size_t);
    cupool_status (*journal_begin)(cupool_journal **);
    cupool_status (*journal_take)(cupool_journal *, cupool_event **, size_t *);
    cupool_status (*journal_end)(cupool_journal *);
    cupool_status (*journal_sites)(uint64_t *, char **);
    cupool_status (*sleep)(cupool_sleep_report *, size_t);
    cupool_status (*wake)(void);
} cupool_api;

/* Null if cupool is disabled. */
const cupool_api *cupool_get_api(void);

/*
 * The calls of the cupool in `library`, a handle from dlopen(), or with null of one that is
 * preloaded or linked. Null if there is none, or it is disabled. A program that uses only this
 * needs no -lcupool; before glibc 2.34 it needs -ldl.
 */
static inline const cupool_api *cupool_find(void *library)
{
    void *symbol = dlsym(library, "cupool_get_api");
    const cupool_api *(*get_api)(void);
    memcpy(&get_api, &symbol, sizeof get_api);
    return symbol ? get_api() : NULL;
}

#ifdef __cplusplus
}
#endif

#endif
