// Fills twelve pitched images of about 250 MiB each, and reads a corner of each back.
#include "check.cuh"

constexpr int WIDTH = 8001, HEIGHT = 8000, IMAGES = 12;

__global__ void fill(char *image, size_t pitch, int number) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    if (x < WIDTH) ((int *)(image + y * pitch))[x] = number + x + y;
}

int main() {
    char *images[IMAGES];
    size_t pitch;
    long total = 0;
    for (int number = 0; number < IMAGES; number++) {
        check(cudaMallocPitch(&images[number], &pitch, WIDTH * sizeof(int), HEIGHT));
        fill<<<dim3(WIDTH / 256 + 1, HEIGHT), 256>>>(images[number], pitch, number);
    }
    for (char *image : images) {
        cudaPointerAttributes attributes;
        check(cudaPointerGetAttributes(&attributes, image));
        check(attributes.type != cudaMemoryTypeDevice);
        int corner[4][4];
        check(cudaMemcpy2D(corner, sizeof corner[0], image + (HEIGHT - 4) * pitch, pitch, sizeof corner[0], 4, cudaMemcpyDeviceToHost));
        total += corner[3][3];
        check(cudaFree(image));
    }
    printf("total %ld, pitch %zu\n", total, pitch);
}
