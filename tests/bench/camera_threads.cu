// One thread and one stream per camera; each frame allocates its scratch and staging buffers, as
// image pipelines do. The cameras' frames differ in length, so a global barrier hurts the quick
// ones. With any argument, the staging buffer is pinned.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

__global__ void fill(unsigned *image, unsigned seed)
{
    image[blockIdx.x * blockDim.x + threadIdx.x] = seed + threadIdx.x;
}
__global__ void filter(unsigned *out, const unsigned *in, int rounds)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, v = in[i];
    for (int r = 0; r < rounds; r++)
        v = v * 1664525u + (v >> 7);
    out[i] = v;
}

int main(int argc, char **)
{
    const int cameras = 8, frames = 200;
    const size_t bytes = 4 << 20;
    const bool pinned = argc > 1;
    std::atomic<unsigned> checksum{0};
    cudaFree(nullptr);
    auto began = std::chrono::steady_clock::now();
    std::vector<std::thread> threads;
    for (int c = 0; c < cameras; c++)
        threads.emplace_back([&, c] {
            cudaStream_t stream;
            cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
            for (int f = 0; f < frames; f++) {
                unsigned *raw, *filtered, result, *staging = &result;
                cudaMalloc(&raw, bytes);
                cudaMalloc(&filtered, bytes);
                if (pinned)
                    cudaMallocHost(&staging, bytes);
                fill<<<8, 128, 0, stream>>>(raw, c * frames + f);
                filter<<<8, 128, 0, stream>>>(filtered, raw, 5000 * (c + 1));
                cudaMemcpyAsync(staging, filtered + 77, sizeof result, cudaMemcpyDeviceToHost,
                                stream);
                cudaStreamSynchronize(stream);
                checksum += *staging;
                if (pinned)
                    cudaFreeHost(staging);
                cudaFree(filtered);
                cudaFree(raw);
            }
        });
    for (auto &t : threads)
        t.join();
    double ms =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count();
    printf("camera_threads %.3f ms/step checksum %u\n", ms / frames, checksum.load());
    return cudaDeviceSynchronize();
}
