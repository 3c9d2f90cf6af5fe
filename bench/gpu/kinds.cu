// One round with each of the other kinds of memory, from its allocation to its free: managed
// blocks, arrays, and ranges that the program maps itself.
#include "turns.cuh"

#include <cstring>
#include <cuda.h>
#include <dlfcn.h>

using Sum = unsigned long long;
// Given somewhere on the device to put it, a round also sums what its kernel sees. It returns the
// sum of what the host has read.
using Round = std::function<Sum(Sum *)>;

static const size_t MIB = 1 << 20, WORDS_A_PAGE = 4096 / sizeof(unsigned);
static const int THREADS = 256, BLOCKS = 1024;

__global__ void add_one(unsigned *words, size_t count, size_t stride, Sum *sum)
{
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i * stride < count; i += BLOCKS * THREADS) {
        unsigned word = ++words[i * stride];
        if (sum)
            atomicAdd(sum, Sum(word));
    }
}

__global__ void read_diagonal(cudaTextureObject_t texture, Sum *sum)
{
    unsigned texel = tex2D<unsigned>(texture, threadIdx.x, threadIdx.x);
    if (sum)
        atomicAdd(sum, Sum(texel));
}

// The round that gives the checksum is also the warm-up: the largest take a tenth of a second.
static Row row_of(const std::string &name, Round round)
{
    return {name, [round] {
                Sum *sum, by_gpu;
                check(cudaMalloc(&sum, sizeof(Sum)));
                check(cudaMemset(sum, 0, sizeof(Sum)));
                Sum by_host = round(sum);
                check(cudaMemcpy(&by_gpu, sum, sizeof(Sum), cudaMemcpyDeviceToHost));
                Stopwatch watch;
                long rounds = repeat_for(10000, [&] { round(nullptr); });
                double each = watch.microseconds() / rounds;
                check(cudaFree(sum));
                return Outcome{each, std::to_string(by_host) + "+" + std::to_string(by_gpu)};
            }};
}

enum Touch { HOST_WRITES = 1, GPU_ADDS = 2, HOST_READS = 4 };

// New managed memory reads as zero, so the sums also show whether a reused block does.
static Row managed(const std::string &name, size_t bytes, int touches, size_t stride = 1)
{
    return row_of("managed_" + name, [=](Sum *sum) {
        const size_t count = bytes / sizeof(unsigned);
        unsigned *words;
        Sum read = 0;
        check(cudaMallocManaged(&words, bytes));
        if (sum && bytes <= MIB) // the driver recycles these as they are
            memset(words, 0, bytes);
        if ((touches & HOST_WRITES) && stride == 1)
            memset(words, 1, bytes);
        else if (touches & HOST_WRITES)
            for (size_t i = 0; i < count; i += stride)
                words[i] = 7;
        if (touches & GPU_ADDS) {
            add_one<<<BLOCKS, THREADS>>>(words, count, stride, sum);
            check(cudaDeviceSynchronize());
        }
        if (touches & HOST_READS)
            for (size_t i = 0; i < count; i += std::max(stride, WORDS_A_PAGE))
                read += words[i];
        check(cudaFree(words));
        return read;
    });
}

static void add_managed(std::vector<Row> &rows)
{
    const std::pair<std::string, int> patterns[] = {
        {"gpu", GPU_ADDS},
        {"host", HOST_WRITES | HOST_READS},
        {"gpu_host", GPU_ADDS | HOST_READS},
        {"host_gpu_host", HOST_WRITES | GPU_ADDS | HOST_READS}};
    const std::pair<std::string, size_t> sizes[] = {
        {"_4KiB", 4096}, {"_1MiB", MIB}, {"_16MiB", 16 * MIB}, {"_128MiB", 128 * MIB}};
    for (const auto &[pattern, touches] : patterns)
        for (const auto &[size, bytes] : sizes)
            rows.push_back(managed(pattern + size, bytes, touches));
    // The driver pays only for the pages that are touched, and a pool might clear them all.
    const size_t large = 1024 * MIB, far = 64 * MIB / sizeof(unsigned);
    rows.push_back(managed("untouched_1GiB", large, 0));
    rows.push_back(managed("sparse_gpu_1GiB", large, GPU_ADDS, far));
    rows.push_back(managed("sparse_host_1GiB", large, HOST_WRITES | HOST_READS, far));
}

static const size_t WIDTH = 1920, HEIGHT = 1080, PITCH = WIDTH * sizeof(unsigned);

static void fill_and_read(cudaArray_t array, const void *image, Sum *sum)
{
    cudaResourceDesc resource = {cudaResourceTypeArray, {{array}}};
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    check(cudaMemcpy2DToArray(array, 0, 0, image, PITCH, PITCH, HEIGHT, cudaMemcpyDeviceToDevice));
    check(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    read_diagonal<<<1, THREADS>>>(texture, sum);
    check(cudaDeviceSynchronize());
    check(cudaDestroyTextureObject(texture));
}

static Row array(const std::string &name, const void *image)
{
    return row_of(name, [=](Sum *sum) {
        cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned>();
        cudaArray_t array;
        check(cudaMallocArray(&array, &format, WIDTH, HEIGHT));
        if (image)
            fill_and_read(array, image, sum);
        check(cudaFreeArray(array));
        return Sum(0);
    });
}

static void *driver_call(const char *name)
{
    void *call = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    if (!call)
        fail(std::string("the driver has no ") + name);
    return call;
}

#define DRIVER(name, ...)                                                                          \
    do {                                                                                           \
        static auto call = reinterpret_cast<decltype(&name)>(driver_call(#name));                  \
        check(cudaError_t(call(__VA_ARGS__)));                                                     \
    } while (0)

static Row mapped(const std::string &name, size_t bytes, bool used)
{
    return row_of(name, [=](Sum *sum) {
        CUmemAllocationProp where = {};
        where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
        where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
        CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        CUdeviceptr range;
        CUmemGenericAllocationHandle handle;
        DRIVER(cuMemAddressReserve, &range, bytes, 0, 0, 0);
        DRIVER(cuMemCreate, &handle, bytes, &where, 0);
        DRIVER(cuMemMap, range, bytes, 0, handle, 0);
        DRIVER(cuMemSetAccess, range, bytes, &access, 1);
        if (used) {
            auto *words = reinterpret_cast<unsigned *>(range);
            check(cudaMemset(words, 1, bytes));
            add_one<<<BLOCKS, THREADS>>>(words, bytes / sizeof *words, 1, sum);
            check(cudaDeviceSynchronize());
        }
        DRIVER(cuMemUnmap, range, bytes);
        DRIVER(cuMemRelease, handle);
        DRIVER(cuMemAddressFree, range, bytes);
        return Sum(0);
    });
}

int main(int argc, char **argv)
{
    Program program(argc, argv);
    void *image, *other;
    check(cudaMalloc(&image, PITCH * HEIGHT));
    check(cudaMemset(image, 1, PITCH * HEIGHT));
    // With no other managed block live, the driver would be slower than it is in most programs.
    check(cudaMallocManaged(&other, 512));
    std::vector<Row> rows = {array("array_pair", nullptr), array("array_texture", image),
                             mapped("mapped_2MiB", 2 * MIB, false),
                             mapped("mapped_64MiB", 64 * MIB, false),
                             mapped("mapped_2MiB_kernel", 2 * MIB, true)};
    add_managed(rows);
    program.run(rows);
}
