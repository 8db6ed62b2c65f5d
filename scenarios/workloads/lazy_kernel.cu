// A kernel whose module brings 200 MiB of data when it is first launched. The program then
// leaves without running its exit handlers, so nothing after the launch can see that.
#include "check.cuh"
#include <unistd.h>

__device__ char table[200 * MIB];

__global__ void touch(int index) { table[index] = 1; }

int main(int argc, char **) {
    touch<<<1, 1>>>(argc);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    _exit(0);
}
