// Ways to take device memory through the statically linked CUDA runtime.
// Build: nvcc -arch=native runtime.cu -o runtime      Run: ./runtime MODE
#include "check.cuh"
#include <string>
#include <unistd.h>

// 8 KiB of stack a thread: the driver reserves it for every resident thread, with no allocation call.
__global__ void deep_stack(int *out, int pick) {
    volatile int local[2048];
    for (int i = 0; i < 2048; i++) local[i] = i * pick;
    *out = local[pick];
}

int main(int argc, char **argv) {
    const std::string mode = argc > 1 ? argv[1] : "";
    void *block;
    check(cudaFree(0));
    if (mode == "context") {
    } else if (mode == "spike") {  // 2 GiB that live for about a millisecond
        usleep(300000);
        check(cudaMalloc(&block, 2048 * MIB));
        check(cudaFree(block));
        usleep(300000);
    } else if (mode == "small") {  // many blocks that the driver rounds up
        for (int i = 0; i < 300; i++) check(cudaMalloc(&block, MIB + 1));
    } else if (mode == "pool") {  // stream-ordered allocator, 300 MiB live at a time
        for (int i = 0; i < 20; i++) {
            check(cudaMallocAsync(&block, 300 * MIB, 0));
            check(cudaMemsetAsync(block, 1, 300 * MIB, 0));
            check(cudaFreeAsync(block, 0));
        }
    } else if (mode == "stack") {
        check(cudaMalloc(&block, 4));
        deep_stack<<<1, 1>>>((int *)block, argc);
        check(cudaGetLastError());
    } else {
        fprintf(stderr, "usage: runtime context|spike|small|pool|stack\n");
        return 2;
    }
    check(cudaDeviceSynchronize());
}
