/* How fast a process sleeps and wakes, and two that share a GPU by turns. */
#include <dlfcn.h>

#include "case.h"
#include "support/behind.h"
#include "support/holes.h"

#define TENSOR (256 * MIB)

enum { MOST_TENSORS = 64, REQUESTS = 6 };

static struct marked tensors[MOST_TENSORS];

/* Makes those that are missing. */
static void make_tensors(size_t bytes)
{
    for (size_t i = 0; i < bytes / TENSOR; i++) {
        if (tensors[i].address)
            continue;
        CUdeviceptr address = device_block(TENSOR);
        OK(cuMemsetD32Async(address, (unsigned)i, TENSOR / 4, gpu.second));
        tensors[i] = mark_block(address, TENSOR, gpu.second);
    }
    OK(cuCtxSynchronize());
}

static void check_tensors(void)
{
    for (size_t i = 0; i < MOST_TENSORS && tensors[i].address; i++)
        check_marked(&tensors[i], gpu.second);
}

static double time_pinned_copies(size_t bytes)
{
    void *host = pinned_block(GIB, 0);
    CUdeviceptr device = device_block(GIB);
    OK(cuMemcpyHtoD(device, host, GIB));
    double began = now_ms();
    for (size_t done = 0; done < bytes; done += GIB)
        OK(cuMemcpyHtoDAsync(device, host, GIB, gpu.first));
    OK(cuStreamSynchronize(gpu.first));
    return now_ms() - began;
}

SCENARIO(waking_16GiB)
{
    gpu_open();
    if (!case_cupool()) {
        case_figure("wake", time_pinned_copies(16 * GIB));
        return;
    }
    make_tensors(16 * GIB);
    double began = now_ms();
    OK(case_cupool()->sleep(NULL, 0));
    case_figure("sleep", now_ms() - began);
    began = now_ms();
    OK(case_cupool()->wake());
    case_figure("wake", now_ms() - began);
    check_tensors();
}

PEER(checkpointed)
{
    gpu_open();
    make_tensors(4 * GIB);
    peer_meet(STARTER);
    check_tensors();
}

/* CUDA 12.5's header lacks these. Each takes a struct of 64 bytes, in which zero is the default. */
static void checkpoint_call(const char *name, int process)
{
    CUresult (*call)(int, void *) = dlsym(RTLD_DEFAULT, name);
    if (!call)
        skip("the driver has no checkpoints");
    OK(call(process, (uint64_t[8]){0}));
}

static double time_a_checkpoint(void)
{
    struct peer other = peer_start("checkpointed", NO_PRELOAD);
    gpu_start();
    peer_await(other);
    double began = now_ms();
    checkpoint_call("cuCheckpointProcessLock", other.process);
    checkpoint_call("cuCheckpointProcessCheckpoint", other.process);
    checkpoint_call("cuCheckpointProcessRestore", other.process);
    checkpoint_call("cuCheckpointProcessUnlock", other.process);
    double took = now_ms() - began;
    peer_signal(other);
    peer_finish(other);
    return took;
}

SCENARIO(first_sleep)
{
    if (!case_cupool()) {
        case_figure("round", time_a_checkpoint());
        return;
    }
    gpu_open();
    make_tensors(4 * GIB);
    double began = now_ms();
    OK(case_cupool()->sleep(NULL, 0));
    OK(case_cupool()->wake());
    case_figure("round", now_ms() - began);
    check_tensors();
}

/*
 * It needs 70% of the room: most of that for good, and the rest during a request. Both have nearly
 * half of the room before either has loaded all.
 */
static unsigned serve_in_turns(struct peer other, bool is_first)
{
    const size_t lasting = 5 * GIB, passing = ROOM / 10 * 7 - lasting;
    unsigned answered = 0;
    make_tensors(ROOM / 2 - TENSOR);
    peer_meet(other);
    make_tensors(lasting);
    peer_meet(other);
    if (!is_first)
        peer_await(other);
    for (; answered < REQUESTS; answered++) {
        struct marked scratch = marked_block(passing);
        check_tensors();
        free_marked(&scratch, gpu.second);
        peer_signal(other);
        if (is_first || answered + 1 < REQUESTS)
            peer_await(other);
    }
    return answered;
}

PEER(second_server)
{
    gpu_open();
    peer_meet(STARTER);
    unsigned answered = serve_in_turns(STARTER, false);
    peer_send(STARTER, &answered, sizeof answered);
}

/* The ballast is allocated behind cupool's back, or it would go to sleep too. */
SCENARIO(two_sleepers)
{
    struct peer other = peer_start("second_server", SAME_PRELOAD);
    unsigned by_other;
    gpu_open();
    peer_await(other);
    if (really_free_bytes() < ROOM + PAGE)
        skip("it needs over 8 GiB of free device memory");
    OK(BEHIND(cuMemAlloc)(&(CUdeviceptr){0}, (really_free_bytes() - ROOM) / PAGE * PAGE));
    peer_signal(other);
    unsigned answered = serve_in_turns(other, true);
    peer_receive(other, &by_other, sizeof by_other);
    peer_finish(other);
    case_figure("answered", answered + by_other);
}
