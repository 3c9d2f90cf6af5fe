#include "report/advice.h"

const struct cause_words cause_words[CAUSES] = {
    [CAUSE_TOO_LARGE] = {"too_large", "The request is larger than the whole device. Check how its "
                                      "size is computed, or do the work in pieces."},
    [CAUSE_FULL] = {"full", "The live blocks and the request do not fit on the device together, so "
                            "no setting of cupool helps. Shrink the largest holders, or free them "
                            "sooner."},
    [CAUSE_FRAGMENTED] = {"fragmented", "Room that the request needed was free inside slabs that "
                                        "other blocks kept. Try CUPOOL_SPLIT=0, or allocate "
                                        "long-lived blocks first."},
    [CAUSE_INJECTED] = {"injected", "There was room, and CUPOOL_FAIL_AT was set: this is probably "
                                    "the failure that it asked for."},
    [CAUSE_ELSEWHERE] = {"elsewhere",
                         "The process's own blocks left room. The rest was held by other "
                         "processes, or by CUDA's context, code and pools. See nvidia-smi, and "
                         "lower CUPOOL_MAX_CACHED in processes that share the GPU."},
    [CAUSE_UNKNOWN] = {"unknown", "The file does not say how much of this memory there was. "
                                  "Shrink the largest holders, or free them sooner."},
};

const char *const wait_advice[WAIT_REASONS] = {
    [WAIT_MODE] = "An option makes every free wait. Leave out CUPOOL_FREE=wait and CUPOOL_GUARD.",
    [WAIT_OLD_DRIVER] = "A driver before CUDA 12.5 cannot fence. Update it.",
    [WAIT_HOST_MEMORY] =
        "The GPU may be using pinned or registered memory, or a pinned block was freed. Keep "
        "pinned buffers for reuse, and free after the sync that ends a copy. CUPOOL_LOG=info "
        "names the kernels that are given such memory.",
    [WAIT_MANAGED] = "The host can read managed memory at any time. Use device memory instead, or "
                     "CUPOOL_FREE=defer if the program never relies on a free to synchronise.",
    [WAIT_SHARED] = "Another context or process, or the GPU's access to pageable memory, can see "
                    "past a fence; cupool info says if it is the GPU. Use CUPOOL_FREE=defer if the "
                    "program never relies on a free to synchronise.",
    [WAIT_CALLBACK] = "A host callback was queued since the last wait. Free before queuing it, or "
                      "after the sync that follows it.",
    [WAIT_GRAPH] = "A graph was launched since the last wait. Keep blocks from one launch to the "
                   "next, or free after the sync that follows it.",
    [WAIT_LAST_BLOCK] = "Freeing the last live block waits, to report any kernel's fault. Once is "
                        "harmless; in a loop, keep one small block allocated.",
    [WAIT_CAPTURE] = "A stream capture was open. Free before it begins or after it ends.",
    [WAIT_TRIM] = "The free gave slabs back to the driver. Raise CUPOOL_MAX_CACHED or "
                  "CUPOOL_DECAY.",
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

static enum cause cause_with_capacity(const struct failure *failure)
{
    struct level level = failure->device.level;
    uint64_t size = failure->request.bytes, capacity = failure->device.capacity;
    uint64_t kept = level.reserved - level.cached;
    if (size > capacity)
        return CAUSE_TOO_LARGE;
    if (level.live > capacity - size)
        return CAUSE_FULL;
    if (kept > capacity - size)
        return CAUSE_FRAGMENTED;
    return CAUSE_ELSEWHERE;
}

enum cause cause_of(const struct process *process, const struct failure *failure)
{
    enum cause cause = failure->device.capacity ? cause_with_capacity(failure) : CAUSE_UNKNOWN;
    bool is_unexplained = cause == CAUSE_ELSEWHERE || cause == CAUSE_UNKNOWN;
    const json_t *settings = json_object_get(process->about, "settings");
    return is_unexplained && *text_at(settings, "CUPOOL_FAIL_AT") ? CAUSE_INJECTED : cause;
}
