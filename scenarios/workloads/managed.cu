// Managed memory, all of it touched on the GPU: one allocation and one variable.
// Never run it under ballast. It prints the MiB that the card has lost, to compare with instead.
#include "check.cuh"

constexpr size_t VARIABLE_BYTES = 128 * MIB, BLOCK_BYTES = 512 * MIB;
__managed__ char variable[VARIABLE_BYTES];

__global__ void touch(char *block, size_t bytes) {
    for (size_t at = threadIdx.x * 4096; at < bytes; at += blockDim.x * 4096) block[at] = 1;
}

int main() {
    char *block;
    size_t free_bytes, total_bytes;
    check(cudaMallocManaged(&block, BLOCK_BYTES));
    touch<<<1, 256>>>(block, BLOCK_BYTES);
    touch<<<1, 256>>>(variable, VARIABLE_BYTES);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    check(cudaMemGetInfo(&free_bytes, &total_bytes));
    printf("%zu\n", (total_bytes - free_bytes) / MIB);
}
