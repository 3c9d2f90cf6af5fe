// The time for one allocation and its free, through the runtime, on an idle GPU.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <dlfcn.h>
#include <string>
#include <vector>

static void check(cudaError_t result)
{
    if (result == cudaSuccess)
        return;
    fprintf(stderr, "pairs: %s\n", cudaGetErrorString(result));
    exit(1);
}

template <typename Pair> static double microseconds_each(Pair pair, int count)
{
    auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < count; i++)
        pair();
    std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - began;
    return spent.count() / count;
}

// The median of 15 batches of about 4 ms each, after a warm-up.
template <typename Pair> static void report(const std::string &name, Pair pair)
{
    pair();
    int count = 1 + int(4000 / microseconds_each(pair, 5));
    std::vector<double> times(15);
    for (double &time : times)
        time = microseconds_each(pair, count);
    std::sort(times.begin(), times.end());
    printf("%s %.3f us/step\n", name.c_str(), times[times.size() / 2]);
}

static void report_sizes(const std::string &suffix)
{
    const std::pair<const char *, size_t> sizes[] = {{"256B", 256},
                                                     {"64KiB", 64 << 10},
                                                     {"4MiB", 4 << 20},
                                                     {"64MiB", 64 << 20},
                                                     {"1GiB", 1 << 30}};
    for (const auto &size : sizes) {
        report(std::string("malloc_") + size.first + suffix, [&] {
            void *block;
            check(cudaMalloc(&block, size.second));
            check(cudaFree(block));
        });
    }
}

// The driver calls that take the place of a free's wait: no pair can be faster than these.
static void report_floors()
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(name) reinterpret_cast<decltype(&name)>(dlsym(driver, #name))
    auto record = FIND(cuCtxRecordEvent), wait = FIND(cuCtxWaitEvent);
    auto synchronize = FIND(cuCtxSynchronize);
    CUcontext context;
    cudaEvent_t event;
    check(cudaError_t(FIND(cuCtxGetCurrent)(&context)));
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    report("floor_sync", [&] { check(cudaError_t(synchronize())); });
    if (!record)
        return;
    report("floor_fence", [&] {
        check(cudaError_t(record(context, event)));
        check(cudaError_t(wait(context, event)));
    });
}

int main()
{
    void *other, *block;
    cudaStream_t stream;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    report_sizes("_alone"); // freeing the last live block takes another path
    check(cudaMalloc(&other, 256));
    report_sizes("");
    report("malloc_async_4MiB", [&] {
        check(cudaMallocAsync(&block, 4 << 20, stream));
        check(cudaFreeAsync(block, stream));
        check(cudaStreamSynchronize(stream));
    });
    report("malloc_host_4MiB", [&] {
        check(cudaMallocHost(&block, 4 << 20));
        check(cudaFreeHost(block));
    });
    report_floors();
    check(cudaFree(other));
}
