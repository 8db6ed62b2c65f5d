// Stands in for PyTorch: a caching allocator in a library that is loaded privately, as Python loads
// its modules. It never splits a block, so it matches the real one only where that would not either.
//
// Each argument is a step, with a size in MiB or a number:
//   keep:N, temporary:N   a tensor, which stays or is freed at once
//   optional:N            one that it does without if it is refused
//   plan:N                a convolution's workspace, which cuDNN does without if it is refused
//   library:N             memory from the driver itself, which cannot make the cache give way
//   churn:N               makes and frees a tensor of 20 MiB so many times
//   brief:N               makes and frees a tiny tensor so many times, and then keeps 40 of 128 KiB
//   generate:N            twenty times, launches a kernel and keeps a tensor that is N bytes larger than the last
//   drip:N                caches a block, and then for ever launches a kernel and keeps 1 MiB of it
//   math:N                the first time, keeps a tensor as PyTorch does for cuBLAS's workspace
//   stream:N              goes on on this stream
//   autograd:N            turns autograd on, or off for 0
//   empty:0               gives the cache back
//   worker:N              first runs a process that keeps a tensor, and has this one wait for that
#include "driver.h"

#ifdef PLUGIN
int cuModuleGetFunction(void **, void *, const char *);
int cuLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void **);

typedef struct { signed char kind, index; } Device;
typedef struct { Device device; long id; } Stream;
typedef struct { void *address; size_t size; long stream; int is_cached; } Block;

#define REPORT _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
#define GIVE_UP _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE
#define DIVISIONS _ZN3c1016CachingAllocator26AcceleratorAllocatorConfig24roundup_power2_divisionsEm

static const Device gpu = {1, 0};
static Block blocks[256];
static size_t count, reserved, reports, roundings;
static long stream;
static _Bool has_autograd;

void REPORT(void *address, long change, size_t in_use, size_t all, Device device) { reports += all == reserved && device.kind == 1; }
void GIVE_UP(long bytes, size_t in_use, size_t all, Device device) { assert(all == reserved && device.kind == 1); }
size_t DIVISIONS(size_t bytes) { return roundings++, 1; }
Stream _ZN3c104cuda20getCurrentCUDAStreamEa(signed char index) { return (Stream){gpu, stream}; }
_Bool _ZN3c108GradMode10is_enabledEv(void) { return has_autograd; }
void *_ZNK3c104cuda10CUDAStream6streamEv(const Stream *self) { return (void *)self->id; }

static void empty_cache(void) {
    for (Block *block = blocks; block < blocks + count; block++) {
        if (block->is_cached) cuMemFree_v2(block->address), reserved -= block->size, block->is_cached = 0;
    }
}

// Returns nonzero if the driver, or the limit that `--method fraction` sets, refuses.
static int grow(Block *block) {
    const char *limit = getenv("CUPY_GPU_MEMORY_LIMIT");
    return (limit && reserved + block->size > atol(limit)) || cuMemAlloc_v2(&block->address, block->size);
}

static Block *make(size_t bytes) {
    assert(DIVISIONS(bytes) == 1);
    size_t size = (bytes + 2 * MIB - 1) / (2 * MIB) * (2 * MIB);
    Block *block = blocks;
    while (block < blocks + count && !(block->is_cached && block->size == size && block->stream == stream)) block++;
    if (block == blocks + count) {
        *block = (Block){.size = size, .stream = stream};
        if (grow(block) && (empty_cache(), grow(block))) return GIVE_UP(size, 0, reserved, gpu), NULL;
        count++, reserved += size;
    }
    block->is_cached = 0;
    REPORT(block->address, size, 0, reserved, gpu);
    return block;
}

static int make_and_free(size_t size) {
    Block *block = make(size);
    if (block) block->is_cached = 1, REPORT(block->address, -size, 0, reserved, gpu);
    return block != NULL;
}

int getCurrentCUDABlasHandle(size_t size) {
    static Block *workspace;
    return (workspace = workspace ? workspace : make(size)) != NULL;
}

int run_conv_plan(size_t size) { return make_and_free(size), 1; }

// Returns zero if it runs out of memory.
static int take(const char *step) {
    size_t number = atol(strchr(step, ':') + 1);
    void *address;
    switch (step[0]) {
    case 'k': return make(number * MIB) != NULL;
    case 't': return make_and_free(number * MIB);
    case 'o': return make(number * MIB), 1;
    case 'p': return run_conv_plan(number * MIB);
    case 'l': return !cuMemAlloc_v2(&address, number * MIB);
    case 'c': while (number--) if (!make_and_free(20 * MIB)) return 0; return 1;
    case 'b':
        while (number--) make_and_free(1024);
        for (int kept = 0; kept < 40; kept++) make(MIB / 8);
        return 1;
    case 'g':
        cuModuleGetFunction(&address, NULL, "0");
        for (int round = 0; round < 20; round++) {
            if (cuLaunchKernel(address, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL) || !make(20 * MIB - 4096 + round * number)) return 0;
        }
        return 1;
    case 'd':
        cuModuleGetFunction(&address, NULL, "0");
        make_and_free(number * MIB);
        for (size_t in_use = MIB; !cuLaunchKernel(address, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL); in_use += MIB) {
            REPORT(blocks->address + in_use, MIB, in_use, reserved, gpu);
            usleep(3000);
        }
        return 0;
    case 'm': return getCurrentCUDABlasHandle(number * MIB);
    case 's': return stream = number, 1;
    case 'a': return has_autograd = number, 1;
    case 'e': return empty_cache(), 1;
    }
    abort();
}

int run(char **steps) {
    int ready[2];
    if (*steps && **steps == 'w' && !pipe(ready)) {
        if (!fork()) {
            pid_t parent = getppid();
            make_context();
            if (make(atol(*steps + strlen("worker:")) * MIB) && write(ready[1], "", 1)) while (getppid() == parent) usleep(1000);
            _exit(0);
        }
        close(ready[1]);
        if (!read(ready[0], &(char){0}, 1)) return 1;
        steps++;
    }
    make_context();
    while (*steps) if (!take(*steps++)) return 1;
    printf("the profiler heard of %zu events, and %zu sizes were rounded\n", reports, roundings);
    return 0;
}
#else
int main(int count, char **words) {
    int (*run)(char **) = dlsym(dlopen("lib/plugin.so", RTLD_NOW | RTLD_LOCAL), "run");
    return run(words + 1);
}
#endif
