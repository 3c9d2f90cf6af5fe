// Ordinary Thrust code: every vector and every algorithm's scratch space is a cudaMalloc/cudaFree
// pair.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
#include <vector>

struct scatter_key {
    __host__ __device__ unsigned operator()(unsigned i) const
    {
        return i * 2654435761u % 10007;
    }
};

static unsigned histogram_checksum(size_t n)
{
    thrust::device_vector<unsigned> keys(n), distinct(n), counts(n);
    thrust::tabulate(keys.begin(), keys.end(), scatter_key());
    thrust::sort(keys.begin(), keys.end());
    thrust::reduce_by_key(keys.begin(), keys.end(), thrust::constant_iterator<unsigned>(1),
                          distinct.begin(), counts.begin());
    thrust::inclusive_scan(counts.begin(), counts.end(), counts.begin());
    return thrust::reduce(counts.begin(), counts.end());
}

int main(int argc, char **argv)
{
    size_t n = argc > 1 ? strtoul(argv[1], nullptr, 10) : 1000000;
    std::vector<double> ms;
    unsigned checksum = 0;
    for (int i = 0; i < 200; i++) {
        auto began = std::chrono::steady_clock::now();
        checksum += histogram_checksum(n + i * 7919 % (n / 2));
        ms.push_back(
            std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began)
                .count());
    }
    std::sort(ms.begin(), ms.end());
    printf("thrust_pipeline %.3f ms/step checksum %u\n", ms[ms.size() / 2], checksum);
}
