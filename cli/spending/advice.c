#include "spending/advice.h"

#include "base/sizes.h"

enum {
    LEAST_PERCENT = 5, /* of the time, for a kind of call to be the cause */
    FEW_ALLOCS = 100,
    SEVERAL_HMM_WAITS = 10,
    SLOWEST_COPY = 4 /* bytes a nanosecond; the driver's pageable copies were measured at 7 to 13 */
};

#define NO_PAGEABLE                                                                                \
    "If no kernel touches ordinary host memory, such as malloc's or the stack, set "               \
    "CUPOOL_FREE=no-pageable."

const char *const advice_on_waits[WAIT_REASONS] = {
    [WAIT_MODE] = "An option makes every free wait. Leave out CUPOOL_FREE=wait and CUPOOL_GUARD.",
    [WAIT_OLD_DRIVER] = "A driver before CUDA 12.5 cannot fence. Update it.",
    [WAIT_HOST_MEMORY] =
        "The GPU may be using pinned or registered memory, or a pinned block was freed. Keep "
        "pinned buffers for reuse, and free after the sync that ends a copy. CUPOOL_LOG=info "
        "names the kernels that are given such memory.",
    [WAIT_MANAGED] = "The host can read managed memory at any time. Use device memory instead, or "
                     "CUPOOL_FREE=defer if the program never relies on a free to synchronise.",
    [WAIT_SHARED] =
        "Another working context or process, or the GPU's access to pageable memory, can see past "
        "a fence. If cupool info says that it is the GPU, see CUPOOL_FREE=no-pageable. Else use "
        "CUPOOL_FREE=defer if the program never relies on a free to synchronise.",
    [WAIT_CALLBACK] = "A host callback was queued since the last wait. Free before queuing it, or "
                      "after the sync that follows it.",
    [WAIT_GRAPH] = "A graph was launched since the last wait. Keep blocks from one launch to the "
                   "next, or free after the sync that follows it.",
    [WAIT_LAST_BLOCK] = "Freeing the last live block waits, to report any kernel's fault. Once is "
                        "harmless; in a loop, keep one small block allocated.",
    [WAIT_CAPTURE] = "A stream capture was open. Free before it begins or after it ends.",
    [WAIT_TRIM] = "The free gave memory back to the driver. Raise CUPOOL_MAX_CACHED or "
                  "CUPOOL_DECAY, unless slabs were compacted: such a block's pages always go back.",
    [WAIT_FILL] = "CUPOOL_FILL makes every free wait. Leave it out unless you are hunting a bug.",
    [WAIT_FAULT] = "A call had returned a sticky error, or a fence failed. Fix the program's first "
                   "CUDA error; compute-sanitizer finds faulting kernels.",
    [WAIT_EXITING] = "The process or its context was ending. There is nothing to change.",
    [WAIT_THREADS] = "Threads use streams of their own, which a fence would put in lockstep. Use "
                     "cudaFreeAsync or cupool_free, or CUPOOL_FREE=defer if the program never "
                     "relies on a free to synchronise.",
    [WAIT_STREAMS] = "So many streams were busy that a fence would have cost more. Use fewer, or "
                     "free on a stream with cudaFreeAsync or cupool_free.",
    [WAIT_UNWATCHED] = "cupool had not seen all the work. After thousands of launches with no free "
                       "that costs little. If every free waits, preload cupool, and open no "
                       "library with RTLD_DEEPBIND.",
};

struct topic {
    const char *cause, *subject;
    enum spent first, second; /* for a kind of memory, its allocations and its frees */
    const char *help;         /* for a kind that is pooled, only if the pool has missed */
    bool is_pooled;
};

#define RAISE_THE_CAP "raise CUPOOL_MAX_CACHED or CUPOOL_DECAY, which cupool replay can try for you"

static const struct topic topics[] = {
    {"device", "Allocating and freeing device memory", SPENT_DEVICE_ALLOC, SPENT_DEVICE_FREE,
     RAISE_THE_CAP, true},
    {"pinned", "Allocating and freeing pinned memory", SPENT_PINNED_ALLOC, SPENT_PINNED_FREE,
     "use fewer sizes, or raise CUPOOL_MAX_CACHED_PINNED or CUPOOL_DECAY", true},
    {"managed", "Allocating and freeing managed memory", SPENT_MANAGED_ALLOC, SPENT_MANAGED_FREE,
     "use fewer sizes, or " RAISE_THE_CAP, true},
    {"array", "Making and destroying arrays", SPENT_ARRAY_ALLOC, SPENT_ARRAY_FREE,
     "an array is reused only for the same shape and format, so use fewer of those", true},
    {"mapped", "Mapping and unmapping ranges", SPENT_MAPPED_ALLOC, SPENT_MAPPED_FREE,
     "a range is reused only if it is made again in the same way, so use fewer sizes", true},
    {"async", "Stream-ordered allocations and frees", SPENT_ASYNC_ALLOC, SPENT_ASYNC_FREE,
     "The driver's own pool serves them, and cupool only keeps that warm. Make fewer, or use "
     "cupool_alloc.",
     false},
    {"registered", "Registering and unregistering host memory", SPENT_REGISTER, SPENT_UNREGISTER,
     "No pool can save that. Register each buffer once, or take it from cudaMallocHost.", false},
    {"pageable", "Copies from and to pageable memory", SPENT_PAGEABLE_UPLOAD,
     SPENT_PAGEABLE_DOWNLOAD,
     "cupool speeds up only large ones, on the cores that CUPOOL_COPY_THREADS allows. Keep the "
     "data on the GPU, or in buffers from cudaMallocHost.",
     false},
    {"waits", "Waiting for the GPU in frees", SPENT_FREE_WAIT, SPENT_FREE_WAIT, NULL, false},
    {"hmm", "Waiting for the GPU in frees", SPENT_HMM_WAIT, SPENT_HMM_WAIT,
     "They wait only because this GPU can reach pageable memory. " NO_PAGEABLE, false},
};

/* A copy also waits for the kernels before it, which no faster copy would help. */
static uint64_t own_ns(const struct spending *spending, enum spent kind)
{
    struct time_spent spent = spending->times.calls[kind];
    bool is_copy = kind == SPENT_PAGEABLE_UPLOAD || kind == SPENT_PAGEABLE_DOWNLOAD;
    return is_copy ? smaller(spent.ns, spent.bytes / SLOWEST_COPY) : spent.ns;
}

static uint64_t ns_of(const struct spending *spending, const struct topic *topic)
{
    uint64_t second = topic->second == topic->first ? 0 : own_ns(spending, topic->second);
    return capped_sum(own_ns(spending, topic->first), second);
}

static const char *help_with_pool(const struct spending *spending, const struct topic *topic)
{
    const struct time_spent *calls = spending->times.calls;
    if (calls[topic->second].count <= calls[topic->first].count / 2 ||
        calls[topic->first].count < 2)
        return "A pool saves only on memory that is freed and asked for again, and little of this "
               "was. Allocate less of it.";
    if (spending->driver_allocs <= spending->allocs / 10)
        return "cupool already serves nine in ten allocations or more from its pools, so only "
               "fewer or smaller ones would help.";
    return text("Many allocations still reach the driver. If the program frees memory and asks "
                "for it again, %s.",
                topic->help);
}

static const char *help_with_waits(const struct spending *spending)
{
    enum wait_reason most = 0;
    uint64_t waits[WAIT_REASONS];
    for (enum wait_reason reason = 0; reason < WAIT_REASONS; reason++) {
        waits[reason] = spending->waits[reason];
        if (reason == WAIT_SHARED) /* those are a topic of their own */
            waits[reason] -= smaller(waits[reason], spending->times.calls[SPENT_HMM_WAIT].count);
        if (waits[reason] > waits[most])
            most = reason;
    }
    return text("The commonest reason is %s. %s", reason_names[most], advice_on_waits[most]);
}

static struct advice blame(const struct spending *spending, const struct topic *topic)
{
    const char *help = topic->help;
    if (topic->is_pooled)
        help = help_with_pool(spending, topic);
    else if (topic->first == SPENT_FREE_WAIT)
        help = help_with_waits(spending);
    return (struct advice){topic->cause,
                           text("%s took %.0f%% of the time. %s", topic->subject,
                                spending_share(spending, ns_of(spending, topic)), help)};
}

static uint64_t ns_for_the_gpu(const struct spending *spending)
{
    const struct time_spent *calls = spending->times.calls;
    uint64_t ns = capped_sum(calls[SPENT_SYNC].ns, calls[SPENT_OTHER_COPY].ns);
    for (enum spent kind = SPENT_PAGEABLE_UPLOAD; kind <= SPENT_PAGEABLE_DOWNLOAD; kind++)
        ns = capped_sum(ns, calls[kind].ns - own_ns(spending, kind));
    return ns;
}

static struct advice blame_the_rest(const struct spending *spending)
{
    const struct time_spent *calls = spending->times.calls;
    double gpu = spending_share(spending, ns_for_the_gpu(spending));
    double setup = spending_share(spending, calls[SPENT_SETUP].ns);
    double host = 100 - gpu - setup;
    if (gpu >= setup && gpu >= host)
        return (struct advice){
            "gpu", text("%.0f%% went to waiting for the GPU, so look to the kernels%s", gpu,
                        calls[SPENT_MANAGED_ALLOC].count
                            ? ", and prefetch managed memory: its page faults count as their time."
                            : ".")};
    if (setup >= host)
        return (struct advice){"setup", text("%.0f%% went to starting CUDA and loading code, which "
                                             "a longer run would spread out.",
                                             setup)};
    return (struct advice){"host", "most went to the host's own work and to launches, which a CPU "
                                   "profiler can break down."};
}

static struct advice find_no_blame(const struct spending *spending)
{
    struct advice advice = blame_the_rest(spending);
    advice.text = text("No kind of memory call took %d%% of the time, so little is left for "
                       "cupool to save; %s",
                       LEAST_PERCENT, advice.text);
    if (spending->allocs && spending->allocs < FEW_ALLOCS)
        advice.text = text("%s The program made only %s, as one with a pool of its own does.",
                           advice.text, text_of_count(spending->allocs, "allocation"));
    return advice;
}

struct advice advice_on(const struct spending *spending)
{
    const struct topic *top = topics;
    for (const struct topic *topic = topics; topic < topics + sizeof topics / sizeof *topics;
         topic++)
        if (ns_of(spending, topic) > ns_of(spending, top))
            top = topic;
    bool matters = spending_share(spending, ns_of(spending, top)) >= LEAST_PERCENT;
    struct advice advice = matters ? blame(spending, top) : find_no_blame(spending);

    /* Even a short wait leaves the GPU idle until the next launch, which no call's time shows. */
    uint64_t hmm_waits = spending->times.calls[SPENT_HMM_WAIT].count;
    if (hmm_waits >= SEVERAL_HMM_WAITS && !(matters && top->first == SPENT_HMM_WAIT))
        advice.text = text("%s Also, %s waited only because this GPU can reach pageable memory. %s",
                           advice.text, text_of_count(hmm_waits, "free"), NO_PAGEABLE);
    return advice;
}
