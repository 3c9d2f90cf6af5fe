// A program with the CUDA runtime linked statically, which is left idle and so goes to sleep.
#include "bypass.cuh"

#include <cuda.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>

using Words = thrust::device_vector<unsigned>;

static unsigned long long sum_of(const std::vector<Words> &all)
{
    unsigned long long sum = 0;
    for (const Words &words : all)
        sum += thrust::reduce(words.begin(), words.end(), 0ULL);
    return sum;
}

// cupool's own answer counts sleeping memory as used.
static double really_free()
{
    size_t available, total;
    check(cudaError_t(
        find_routes<decltype(&cuMemGetInfo)>("cuMemGetInfo_v2").direct(&available, &total)));
    return double(available);
}

int main()
{
    std::vector<Words> all;
    double allocated = 0;
    all.reserve(1000);
    for (size_t count = 100; count < 100000000; count += count / 4) {
        all.emplace_back(count);
        thrust::sequence(all.back().begin(), all.back().end(), unsigned(count));
        allocated += double(count * sizeof(unsigned));
    }
    unsigned long long sum = sum_of(all);
    double before = really_free();
    std::this_thread::sleep_for(std::chrono::seconds(2));
    printf("@figure returned %.9g\n", 100 * (really_free() - before) / allocated);
    if (sum_of(all) != sum)
        fail("the sum has changed during the sleep");
}
