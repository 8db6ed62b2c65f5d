// The ways to take device memory that runtime.cu leaves out, and ways to give it back.
// Build: nvcc -arch=native --default-stream per-thread ways.cu -o ways -lcuda      Run: ./ways MODE
#include "check.cuh"
#include <cuda.h>
#include <map>
#include <random>
#include <string>
#include <vector>

__global__ void use_heap(size_t bytes) {
    void *block = malloc(bytes);
    if (!block) __trap();
    free(block);
}

__global__ void spin(long long cycles) {
    const long long start = clock64();
    while (clock64() - start < cycles) {}
}

static void *plain(size_t mib) {
    void *block;
    check(cudaMalloc(&block, mib * MIB));
    return block;
}

// Takes a block from the default pool, uses it and frees it, without waiting.
static void cycle(size_t mib, cudaStream_t stream) {
    void *block;
    check(cudaMallocAsync(&block, mib * MIB, stream));
    check(cudaMemsetAsync(block, 1, mib * MIB, stream));
    check(cudaFreeAsync(block, stream));
}

// As `cycle`, but the free is still pending behind a kernel when this returns.
static void slow_cycle(size_t mib, cudaStream_t stream) {
    void *block;
    check(cudaMallocAsync(&block, mib * MIB, stream));
    spin<<<1, 1, 0, stream>>>(200000000);
    check(cudaFreeAsync(block, stream));
}

static void two_streams() {
    cudaStream_t streams[2];
    for (auto &stream : streams) check(cudaStreamCreate(&stream));
    for (auto stream : streams) slow_cycle(512, stream);
}

// Blocks of odd sizes, freed in no order, leave holes in the pool.
static void scattered_pool() {
    std::mt19937 random(7);
    std::vector<void *> live;
    for (int i = 0; i < 150; i++) {
        const size_t bytes = 512 * (1 + random() % 400000);
        check(cudaMallocAsync(&live.emplace_back(), bytes, 0));
        if (live.size() > 10) {
            const auto victim = live.begin() + random() % live.size();
            check(cudaFreeAsync(*victim, 0));
            live.erase(victim);
        }
        if (i % 5 == 0) check(cudaDeviceSynchronize());
    }
}

// Leaves the default pool holding memory that nothing uses.
static void idle_pool(size_t mib) {
    cudaMemPool_t pool;
    size_t keep_all = ~size_t(0);
    check(cudaDeviceGetDefaultMemPool(&pool, 0));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
    cycle(mib, 0);
    check(cudaDeviceSynchronize());
}

// Runs a graph with one allocation node, and allocates outside it while it is being captured.
static void graph(size_t mib) {
    cudaStream_t captured, other;
    cudaGraph_t nodes;
    cudaGraphExec_t executable;
    check(cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking));
    check(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    check(cudaStreamBeginCapture(captured, cudaStreamCaptureModeRelaxed));
    cycle(mib, captured);
    cycle(1, other);
    check(cudaStreamEndCapture(captured, &nodes));
    check(cudaGraphInstantiate(&executable, nodes, 0));
    check(cudaGraphLaunch(executable, captured));
    check(cudaDeviceSynchronize());
}

// 400 MiB outlive their handle, so the 100 come on top; after the unmap, the 300 do not.
static void virtual_memory() {
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    check(cuMemCreate(&handle, 400 * MIB, &properties, 0));
    check(cuMemAddressReserve(&address, 400 * MIB, 0, 0, 0));
    check(cuMemMap(address, 400 * MIB, 0, handle, 0));
    check(cuMemRelease(handle));
    plain(100);
    check(cuMemUnmap(address, 400 * MIB));
    plain(300);
}

static void custom_pool() {
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    cudaMemPool_t pool;
    void *block;
    check(cudaMemPoolCreate(&pool, &properties));
    for (int i = 0; i < 5; i++) check(cudaMallocFromPoolAsync(&block, 70 * MIB, pool, 0));
}

static void arrays() {
    const auto format = cudaCreateChannelDesc<float4>();
    cudaArray_t array;
    cudaMipmappedArray_t pyramid;
    check(cudaMallocArray(&array, &format, 3000, 3000));
    check(cudaMalloc3DArray(&array, &format, make_cudaExtent(200, 200, 200)));
    check(cudaMallocMipmappedArray(&pyramid, &format, make_cudaExtent(2048, 2048, 0), 8));
}

int main(int argc, char **argv) {
    const std::map<std::string, void (*)()> modes = {
        {"pitched", [] { void *block; size_t pitch; check(cudaMallocPitch(&block, &pitch, 1025, 200000)); }},
        {"custom-pool", custom_pool},
        {"per-thread-pool", [] { for (size_t mib : {250, 100, 180}) cycle(mib, 0); }},
        {"pending-frees", [] { for (size_t mib : {256, 512, 768}) slow_cycle(mib, 0); }},
        {"two-streams", two_streams},
        {"scattered-pool", scattered_pool},
        {"idle-pool", [] { idle_pool(1024); plain(1200); }},
        {"virtual", virtual_memory},
        {"arrays", arrays},
        {"graph", [] { graph(500); }},
        {"idle-graph", [] { graph(500); plain(600); }},
        {"idle-graph-stack", [] { graph(500); check(cudaDeviceSetLimit(cudaLimitStackSize, 4096)); }},
        {"second-context", [] { CUcontext context; check(cuCtxCreate(&context, nullptr, 0, 0)); plain(100); }},
        {"reset", [] { plain(700); check(cudaDeviceReset()); plain(800); }},
        {"heap", [] { check(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 256 * MIB)); use_heap<<<1, 1>>>(100 * MIB); }},
        {"stack-limit", [] { check(cudaDeviceSetLimit(cudaLimitStackSize, 4096)); }},
        {"streams", [] { cudaStream_t stream; for (int i = 0; i < 128; i++) check(cudaStreamCreate(&stream)); }},
        {"pinned-host", [] { void *block; check(cudaMallocHost(&block, 4096 * MIB)); plain(100); }},
    };
    const auto mode = modes.find(argc > 1 ? argv[1] : "");
    if (mode == modes.end()) {
        for (const auto &known : modes) fprintf(stderr, "usage: ways %s\n", known.first.c_str());
        return 2;
    }
    check(cudaFree(0));
    mode->second();
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
}
