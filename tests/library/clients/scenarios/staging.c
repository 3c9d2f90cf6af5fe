/* Large copies between pageable and device memory: their bytes, their order and their errors. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/bytes.h"
#include "support/memory.h"
#include "support/scenario.h"

/* More than one lap of cupool's ring. */
#define SIZE (10 * MIB)
#define LAST_WORD (SIZE - sizeof(uint32_t))

typedef CUresult blocking_copy(CUdeviceptr to, CUdeviceptr from, size_t size);
typedef CUresult async_copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream);

#define FORMS(name, blocking, async)                                                               \
    blocking_copy name __asm__(#blocking), name##_ptds __asm__(#blocking "_ptds");                 \
    async_copy name##_async __asm__(#async), name##_ptsz __asm__(#async "_ptsz")
FORMS(upload, cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2);
FORMS(download, cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2);
FORMS(either, cuMemcpy, cuMemcpyAsync);

enum form { BLOCKING, PER_THREAD, ASYNC, ASYNC_PER_THREAD, KINDS_OF_FORM };
enum { GENERIC = KINDS_OF_FORM, ALL_FORMS = 2 * KINDS_OF_FORM };

static char *host, *pinned;
static CUdeviceptr device;

static void open_with_buffers(void)
{
    gpu_open();
    host = bytes_map(SIZE);
    pinned = (char *)pinned_block(SIZE, 0);
    device = device_block(SIZE);
}

static CUstream stream_of(unsigned form)
{
    if (form % KINDS_OF_FORM == BLOCKING)
        return CU_STREAM_LEGACY;
    return form % KINDS_OF_FORM == ASYNC ? gpu.first : CU_STREAM_PER_THREAD;
}

static CUresult copy_by(unsigned form, bool is_upload, CUdeviceptr there, char *here, size_t size)
{
    CUdeviceptr to = is_upload ? there : address_of(here);
    CUdeviceptr from = is_upload ? address_of(here) : there;
#define NAMED(suffix)                                                                              \
    (form >= GENERIC ? either##suffix : is_upload ? upload##suffix : download##suffix)
    switch (form % KINDS_OF_FORM) {
    case BLOCKING:
        return NAMED()(to, from, size);
    case PER_THREAD:
        return NAMED(_ptds)(to, from, size);
    case ASYNC:
        return NAMED(_async)(to, from, size, gpu.first);
    default:
        return NAMED(_ptsz)(to, from, size, NULL);
    }
}

/* These two go through pinned memory, which is never staged. */
static void set_device(CUdeviceptr block, size_t size, unsigned seed)
{
    bytes_fill(pinned, size, seed);
    OK(cuMemcpyHtoD(block, pinned, size));
    OK(cuCtxSynchronize());
}

static void check_device(CUdeviceptr block, size_t size, unsigned seed)
{
    OK(cuCtxSynchronize());
    OK(cuMemcpyDtoH(pinned, block, size));
    bytes_check(pinned, size, seed);
}

/* The source may be reused, and the target read, as soon as the call has returned. */
static void go_there_and_back(unsigned form, CUdeviceptr there, char *here, size_t size)
{
    static unsigned seed;
    bytes_fill(here, size, ++seed);
    OK(copy_by(form, true, there, here, size));
    memset(here, 0, size);
    check_device(there, size, seed);
    OK(copy_by(form, false, there, here, size));
    bytes_check(here, size, seed);
}

SCENARIO(large_pageable_copies_arrive_whole_by_every_call)
{
    open_with_buffers();
    for (unsigned form = 0; form < ALL_FORMS; form++) {
        size_t start = 1 + form * 1001UL, size = SIZE - MIB - form * 4097UL;
        check_case("form %u", form);
        memset(host, 7, SIZE);
        OK(cuMemsetD8(device, 7, SIZE));
        OK(cuCtxSynchronize());
        go_there_and_back(form, device + 4 + start, host + start, size);
        EQUAL(host[start - 1], 7);
        EQUAL(host[start + size], 7);
        OK(cuMemcpyDtoH(pinned, device, SIZE));
        EQUAL(pinned[4 + start - 1], 7);
        EQUAL(pinned[4 + start + size], 7);
    }
}

/* In chunks of 2 MiB, but for the one of that number. */
static CUdeviceptr chunked_block(size_t missing)
{
    CUdeviceptr block;
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuMemAddressReserve(&block, SIZE, 0, 0, 0));
    for (size_t i = 0; i < SIZE / (2 * MIB); i++) {
        CUmemGenericAllocationHandle handle;
        if (i == missing)
            continue;
        OK(create_physical(&handle, 2 * MIB));
        OK(cuMemMap(block + i * 2 * MIB, 2 * MIB, 0, handle, 0));
        OK(cuMemSetAccess(block + i * 2 * MIB, 2 * MIB, &access, 1));
        OK(cuMemRelease(handle));
    }
    return block;
}

SCENARIO(large_pageable_copies_reach_every_kind_of_device_memory)
{
    open_with_buffers();
    go_there_and_back(BLOCKING, ordered_block(SIZE), host, SIZE);
    go_there_and_back(GENERIC + ASYNC, chunked_block(SIZE_MAX), host, SIZE);
    OK(cuMemHostRegister(host + 5 * MIB, MIB, 0));
    go_there_and_back(GENERIC, device, host, SIZE);
}

SCENARIO(large_copies_of_other_memory_are_left_to_the_driver)
{
    open_with_buffers();
    char *registered = bytes_map(SIZE), *managed = (char *)managed_block(SIZE);
    OK(cuMemHostRegister(registered, SIZE, 0));
    go_there_and_back(GENERIC, device, registered, SIZE);
    go_there_and_back(GENERIC, address_of(managed), host, SIZE);
    bytes_fill(host, SIZE, 1);
    OK(cuMemcpy(address_of(registered), address_of(host), SIZE));
    bytes_check(registered, SIZE, 1);
    OK(cuMemcpy(address_of(managed), address_of(host), SIZE));
    OK(cuMemcpy(device, address_of(managed), SIZE));
    check_device(device, SIZE, 1);
}

static uint32_t last_word_of(const char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes + LAST_WORD, sizeof word);
    return word;
}

/* The per-thread stream follows the legacy one, and that follows any blocking stream. */
static CUstream stream_before(unsigned form)
{
    if (form == BLOCKING)
        return new_stream(CU_STREAM_DEFAULT);
    return form == PER_THREAD ? CU_STREAM_LEGACY : stream_of(form);
}

SCENARIO(large_pageable_copies_keep_their_place_in_the_stream)
{
    open_with_buffers();
    for (unsigned form = 0; form < KINDS_OF_FORM; form++) {
        CUstream before = stream_before(form);
        check_case("form %u", form);
        PUT(before, SLOW, device + LAST_WORD, form + 1);
        OK(copy_by(form, false, device, host, SIZE));
        EQUAL(last_word_of(host), form + 1);

        memset(host, 0, SIZE);
        COPY(before, SLOW, gpu.word, device + LAST_WORD);
        OK(copy_by(form, true, device, host, SIZE));
        COPY(stream_of(form), AT_ONCE, gpu.result, device + LAST_WORD);
        EQUAL(peek(gpu.word), form + 1);
        EQUAL(peek(gpu.result), 0);
    }
}

static void fill_late(void *unused)
{
    (void)unused;
    sleep_ms(30);
    bytes_fill(host, SIZE, 3);
}

SCENARIO(blocking_upload_reads_its_source_after_earlier_work)
{
    open_with_buffers();
    OK(cuLaunchHostFunc(NULL, fill_late, NULL));
    OK(cuMemcpyHtoD(device, host, SIZE));
    check_device(device, SIZE, 3);
}

SCENARIO(large_download_follows_the_wait_that_a_free_skipped)
{
    gpu_open();
    host = bytes_map(SIZE);
    device = device_block(SIZE);
    PUT(gpu.second, SLOW, device + LAST_WORD, 5);
    free_something();
    OK(cuMemcpyDtoHAsync(host, device, SIZE, gpu.first));
    EQUAL(last_word_of(host), 5);
}

/* The argument is its size in MiB, which the driver must take in without waiting. */
SCENARIO(async_upload_returns_before_a_kernel_that_waits_for_later_work)
{
    size_t size = scenario_argument * MIB;
    open_with_buffers();
    bytes_fill(host, size, 1);
    spin_on(gpu.first);
    OK(cuMemcpyHtoDAsync(device, host, size, gpu.first));
    memset(host, 0, size);
    release_spinner();
    check_device(device, size, 1);
}

static void download_behind_the_spinner(void)
{
    char *bytes = bytes_map(SIZE);
    OK(cuMemcpyDtoHAsync(bytes, device, SIZE, gpu.first));
    bytes_check(bytes, SIZE, 1);
}

SCENARIO(large_copy_does_not_wait_for_another_threads_stream)
{
    open_with_buffers();
    set_device(device, SIZE, 1);
    spin_on(gpu.first);
    pthread_t thread = start_thread(download_behind_the_spinner);
    sleep_ms(30); /* if the thread is later than this, the test only shows less */
    OK(cuMemcpyDtoHAsync(host, device, SIZE, gpu.second));
    bytes_check(host, SIZE, 1);
    release_spinner();
    join_thread(thread);
}

static void copy_to_and_fro(void)
{
    static _Atomic unsigned seeds;
    char *bytes = bytes_map(SIZE);
    CUdeviceptr block = device_block(SIZE);
    for (unsigned round = 0; round < 2; round++) {
        unsigned seed = ++seeds, form = seed % 2 ? BLOCKING : ASYNC_PER_THREAD;
        bytes_fill(bytes, SIZE, seed);
        OK(copy_by(form, true, block, bytes, SIZE));
        memset(bytes, 0, SIZE);
        OK(copy_by(form, false, block, bytes, SIZE));
        bytes_check(bytes, SIZE, seed);
    }
}

SCENARIO(threads_make_large_copies_at_once)
{
    pthread_t threads[4];
    gpu_open();
    copy_to_and_fro(); /* beside others, each copy may be left to the driver */
    for (size_t i = 0; i < LENGTH(threads); i++)
        threads[i] = start_thread(copy_to_and_fro);
    for (size_t i = 0; i < LENGTH(threads); i++)
        join_thread(threads[i]);
}

static void check_is_refused(CUdeviceptr there, char *here)
{
    const size_t valid = 4 * MIB;
    set_device(there, valid, 1);
    bytes_fill(here, valid, 2);
    EQUAL(cuMemcpyHtoD(there, here, SIZE), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemcpyDtoHAsync(here, there, SIZE, gpu.first), CUDA_ERROR_INVALID_VALUE);
    check_device(there, valid, 1);
    bytes_check(here, valid, 2);
}

SCENARIO(refused_large_copy_moves_no_byte)
{
    open_with_buffers();
    check_case("beyond a block");
    check_is_refused(device + 1, host);
    check_case("beyond a stream-ordered block");
    check_is_refused(ordered_block(SIZE) + 1, host);
    check_case("across a gap");
    check_is_refused(chunked_block(3), host);
    check_case("from a null pointer");
    EQUAL(cuMemcpyHtoD(device, NULL, SIZE), CUDA_ERROR_INVALID_VALUE);
    check_case("beyond a registered range");
    OK(cuMemHostRegister(host, MIB, 0));
    check_is_refused(device, host);
}

SCENARIO(large_download_reports_a_kernels_fault)
{
    open_with_buffers();
    OK(cuMemcpyDtoH(host, device, SIZE));
    PUT(NULL, SLOW, 8, 1);
    EQUAL(cuMemcpyDtoH(host, device, SIZE), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cuMemcpyHtoD(device, host, SIZE), CUDA_ERROR_ILLEGAL_ADDRESS);
}

SCENARIO(captured_large_copy_becomes_one_node)
{
    open_with_buffers();
    OK(cuStreamBeginCapture(gpu.first, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemcpyHtoDAsync(device, host, SIZE, gpu.first));
    CUgraph graph;
    CUgraphExec executable;
    size_t nodes;
    OK(cuStreamEndCapture(gpu.first, &graph));
    OK(cuGraphGetNodes(graph, NULL, &nodes));
    EQUAL(nodes, 1);
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    bytes_fill(host, SIZE, 1);
    OK(cuGraphLaunch(executable, gpu.first));
    check_device(device, SIZE, 1);
}

static _Thread_local bool is_the_caller;
static volatile sig_atomic_t faults;

static void unprotect(int signal)
{
    (void)signal;
    if (!is_the_caller || mprotect(host, SIZE, PROT_READ | PROT_WRITE))
        _exit(3);
    faults++;
}

/* As a garbage collector does, or a program that tracks which pages have changed. */
SCENARIO(programs_handler_gets_a_copys_fault_on_the_calling_thread)
{
    open_with_buffers();
    is_the_caller = true;
    OK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = unprotect}, NULL));
    go_there_and_back(BLOCKING, device, host, SIZE);

    bytes_fill(host, SIZE, 9);
    OK(mprotect(host + SIZE - MIB, MIB, PROT_NONE));
    OK(cuMemcpyHtoD(device, host, SIZE));
    EQUAL(faults, 1);
    memset(host, 0, SIZE);
    OK(mprotect(host + 3 * MIB, SIZE - 3 * MIB, PROT_READ));
    OK(cuMemcpyDtoH(host, device, SIZE));
    EQUAL(faults, 2);
    bytes_check(host, SIZE, 9);
}

PEER(uploads_from_a_hole)
{
    open_with_buffers();
    OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
    CHECK(signal(SIGSEGV, SIG_DFL) != SIG_ERR && signal(SIGBUS, SIG_DFL) != SIG_ERR);
    OK(mprotect(host + 6 * MIB, MIB, PROT_NONE));
    OK(cuMemcpyHtoD(device, host, SIZE));
}

SCENARIO(large_copy_from_a_bad_address_ends_the_process)
{
    int status;
    struct peer peer = peer_start("uploads_from_a_hole", SAME_PRELOAD);
    gpu_open();
    EQUAL(waitpid(peer.process, &status, 0), peer.process);
    EQUAL(WIFSIGNALED(status) ? WTERMSIG(status) : 0, SIGSEGV);
}

SCENARIO(large_copies_go_on_after_a_fork_and_a_reset)
{
    int status;
    open_with_buffers();
    go_there_and_back(BLOCKING, device, host, SIZE);
    pid_t child = fork();
    if (!child)
        _exit(0);
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
    go_there_and_back(ASYNC, device, host, SIZE);
    OK(cuDevicePrimaryCtxReset(0));
    open_with_buffers();
    go_there_and_back(BLOCKING, device, host, SIZE);
}

SCENARIO(large_copies_work_in_a_second_and_a_green_context)
{
    open_with_buffers();
    go_there_and_back(BLOCKING, device, host, SIZE);
    CUcontext second = new_context(0), green;
    go_there_and_back(BLOCKING, device_block(SIZE), host, SIZE);
    OK(cuCtxDestroy(second));
    OK(cuCtxSetCurrent(gpu.context));
    OK(cuCtxFromGreenCtx(&green, new_green_context()));
    OK(cuCtxSetCurrent(green));
    go_there_and_back(BLOCKING, device, host, SIZE);
}

SCENARIO(one_blocking_and_one_async_copy_go_each_way)
{
    open_with_buffers();
    go_there_and_back(BLOCKING, device, host, SIZE);
    OK(cuMemcpyHtoDAsync(device, host, SIZE, gpu.first));
    OK(cuMemcpyDtoHAsync(host, device, SIZE, gpu.first));
    OK(cuStreamSynchronize(gpu.first));
}
