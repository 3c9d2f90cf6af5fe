/* Copies from and to pageable memory, and the first pinning of a large block. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "case.h"
#include "support/behind.h"
#include "support/bytes.h"

#define MOST (256 * MIB)
#define USUAL (64 * MIB)

enum { COPIERS = 8, MOST_ROUNDS = 41 };

static char *host;
static CUdeviceptr device;
static bool is_upload, is_direct;
static size_t size;
static __typeof__(cuMemcpyHtoD) *direct_upload;
static __typeof__(cuMemcpyDtoH) *direct_download;

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* An upload may return before its last bytes have arrived. */
static void copy_part(size_t offset, size_t bytes)
{
    if (is_upload)
        OK((is_direct ? direct_upload : cuMemcpyHtoD)(device + offset, host + offset, bytes));
    else
        OK((is_direct ? direct_download : cuMemcpyDtoH)(host + offset, device + offset, bytes));
    OK(cuStreamSynchronize(NULL));
}

static double time_a_copy(void)
{
    double began = now_ms();
    copy_part(0, size);
    return now_ms() - began;
}

static double time_a_copy_to_new_pages(void)
{
    OK(madvise(host, size, MADV_DONTNEED));
    return time_a_copy();
}

static void copy_a_share(void)
{
    static atomic_uint shares;
    copy_part(shares++ % COPIERS * (size / COPIERS), size / COPIERS);
}

static double time_copiers(void)
{
    pthread_t threads[COPIERS];
    double began = now_ms();
    for (size_t i = 0; i < COPIERS; i++)
        threads[i] = start_thread(copy_a_share);
    for (size_t i = 0; i < COPIERS; i++)
        join_thread(threads[i]);
    return now_ms() - began;
}

/* The driver's speed differs by a third between processes, so it takes turns within this one. */
static void report_median(const char *name, double (*time_one)(void))
{
    double times[2][MOST_ROUNDS];
    size_t rounds = size > USUAL ? 5 : size == USUAL ? 15 : MOST_ROUNDS;
    for (size_t i = 0; i < 2 * rounds; i++) {
        is_direct = i % 2 != i / 2 % 2;
        times[is_direct][i / 2] = time_one();
    }
    for (int way = 0; way < 2; way++)
        qsort(times[way], rounds, sizeof **times, by_value);
    case_figure(name, times[false][rounds / 2]);
    printf("@bare %s %.9g\n", name, times[true][rounds / 2]);
    is_direct = false;
}

static void go_both_ways(const char *setting, size_t bytes, double (*time_one)(void))
{
    static unsigned seed;
    char name[64];
    size = bytes;
    for (int way = 0; way < 2; way++) {
        is_upload = !way;
        snprintf(name, sizeof name, "%s_%s", is_upload ? "up" : "down", setting);
        report_median(name, time_one);
    }
    bytes_fill(host, size, ++seed); /* the direct copies would hide a fault of cupool's */
    is_upload = true;
    time_one();
    memset(host, 0, size);
    is_upload = false;
    time_one();
    bytes_check(host, size, seed);
}

static void go_on_few_cpus(const char *setting, int count)
{
    cpu_set_t all, few;
    OK(sched_getaffinity(0, sizeof all, &all));
    CPU_ZERO(&few);
    for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&few) < count; cpu++)
        if (CPU_ISSET(cpu, &all))
            CPU_SET(cpu, &few);
    OK(sched_setaffinity(0, sizeof few, &few));
    go_both_ways(setting, USUAL, time_a_copy);
    OK(sched_setaffinity(0, sizeof all, &all));
}

static atomic_bool is_crowded;

static void keep_a_cpu_busy(void)
{
    while (is_crowded)
        continue;
}

static void go_on_a_crowded_host(void)
{
    size_t count = (size_t)sysconf(_SC_NPROCESSORS_ONLN) - 1;
    pthread_t *threads = calloc(count + 1, sizeof *threads);
    CHECK(threads);
    is_crowded = true;
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(keep_a_cpu_busy);
    go_both_ways("crowded", USUAL, time_a_copy);
    is_crowded = false;
    for (size_t i = 0; i < count; i++)
        join_thread(threads[i]);
    free(threads);
}

SCENARIO(pageable_copies)
{
    gpu_open();
    direct_upload = BEHIND(cuMemcpyHtoD);
    direct_download = BEHIND(cuMemcpyDtoH);
    host = memset(bytes_map(MOST), 1, MOST);
    device = device_block(MOST);
    go_both_ways("256MiB", MOST, time_a_copy);
    go_both_ways("64MiB", USUAL, time_a_copy);
    go_both_ways("16MiB", 16 * MIB, time_a_copy);
    go_both_ways("4MiB", 4 * MIB, time_a_copy);
    go_both_ways("1MiB", MIB, time_a_copy);
    go_both_ways("copiers", USUAL, time_copiers);
    report_median("down_new_pages", time_a_copy_to_new_pages);
    go_on_few_cpus("2_cpus", 2);
    go_on_few_cpus("4_cpus", 4);
    go_on_a_crowded_host();
    CHECK(signal(SIGSEGV, _exit) != SIG_ERR);
    go_both_ways("handler", USUAL, time_a_copy);
}

/* The smallest copy that is staged by itself, in the direction that gains less. */
SCENARIO(only_copy)
{
    gpu_open();
    size = USUAL;
    host = memset(bytes_map(size), 1, size);
    device = device_block(size);
    OK(cuMemsetD8(device, 2, size));
    OK(cuCtxSynchronize());
    case_figure("call", time_a_copy());
    EQUAL(host[size - 1], 2);
}

SCENARIO(first_pinning)
{
    gpu_open();
    double began = now_ms();
    uint32_t *block = pinned_block(GIB, 0), *last = block + GIB / sizeof *block - 1;
    case_figure("call", now_ms() - began);
    PUT(gpu.first, AT_ONCE, address_of(last), 7);
    OK(cuCtxSynchronize());
    EQUAL(*last, 7);
}
