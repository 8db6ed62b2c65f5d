// Programs that call the driver as often as they can, to show what interception costs.
// Build: nvcc -arch=native busy.cu -o busy      Run: ./busy MODE
#include "check.cuh"
#include <string>

__global__ void add_one(int *counter) { ++*counter; }

int main(int argc, char **argv) {
    const std::string mode = argc > 1 ? argv[1] : "";
    void *counter, *block;
    check(cudaMalloc(&counter, sizeof(int)));
    if (mode == "context") {
    } else if (mode == "launches") {
        for (int i = 0; i < 100000; i++) add_one<<<1, 1>>>((int *)counter);
        check(cudaGetLastError());
    } else if (mode == "copies") {
        for (int i = 0; i < 1000000; i++) check(cudaMemcpy(counter, &i, sizeof i, cudaMemcpyHostToDevice));
    } else if (mode == "pool-allocations") {
        for (int i = 0; i < 1000000; i++) {
            check(cudaMallocAsync(&block, 4096, 0));
            check(cudaFreeAsync(block, 0));
        }
    } else if (mode == "allocations") {
        for (int i = 0; i < 1000000; i++) {
            check(cudaMalloc(&block, 4096));
            check(cudaFree(block));
        }
    } else if (mode == "output") {  // 1 GiB, in lines of 64 bytes
        for (long line = 0; line < 1 << 24; line++) printf("%063ld\n", line);
    } else {
        fprintf(stderr, "usage: busy context|launches|copies|pool-allocations|allocations|output\n");
        return 2;
    }
    check(cudaDeviceSynchronize());
}
