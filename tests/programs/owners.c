// Takes memory from several functions, and through a library. Each argument is a step, as in main.
#include "driver.h"

#ifdef PLUGIN
// Stands in for a library's handle, which keeps a workspace.
void create_handle(void) { assert(!cuMemAlloc_v2(&(void *){0}, 64 * MIB)); }
#else
int cuMemCreate(void **, size_t, int *, long), cuMemMap(void *, size_t, size_t, void *, long), cuMemRelease(void *);
int cuMemAllocAsync(void **, size_t, void *), cuMemFreeAsync(void *, void *), cuCtxSetLimit(int, size_t);

static void *weights, *block;

static void load_weights(void) { assert(!cuMemAlloc_v2(&weights, 300 * MIB)); }
static void one_step(void) { assert(!cuMemAlloc_v2(&block, 200 * MIB) && !cuMemFree_v2(block)); }
// As many small requests as a search records.
static void churn(void) { for (int i = 0; i < 10000; i++) assert(!cuMemAllocAsync(&block, 512, NULL) && !cuMemFreeAsync(block, NULL)); }
static void many_small(void) { for (int i = 0; i < 40; i++) assert(!cuMemAlloc_v2(&block, MIB / 2)); }
static void raise_limits(void) { assert(!cuCtxSetLimit(0, 8192) && !cuCtxSetLimit(2, 256 * MIB)); }

// The handle is released at once, and the memory lives on until it is unmapped.
static void map_virtual(void) {
    assert(!cuMemCreate(&block, 40 * MIB, (int[]){1, 0, 1, 0}, 0));
    assert(!cuMemMap((char *)block + 1, 40 * MIB, 0, block, 0) && !cuMemRelease(block));
}

static void from_a_pool(void) {
    assert(!cuMemAllocAsync(&block, 100 * MIB, NULL) && !cuMemFreeAsync(block, NULL));
    assert(!cuMemAllocAsync(&block, 30 * MIB, NULL));
}

int main(int count, char **steps) {
    make_context();
    while (*++steps) {
        if (!strcmp(*steps, "weights")) load_weights();
        if (!strcmp(*steps, "step")) one_step();
        if (!strcmp(*steps, "tidy")) assert(!cuMemFree_v2(weights));
        if (!strcmp(*steps, "churn")) churn();
        if (!strcmp(*steps, "small")) many_small();
        if (!strcmp(*steps, "limits")) raise_limits();
        if (!strcmp(*steps, "virtual")) map_virtual();
        if (!strcmp(*steps, "pool")) from_a_pool();
        if (!strcmp(*steps, "handle")) ((void (*)(void))dlsym(dlopen(*++steps, RTLD_NOW), "create_handle"))();
    }
}
#endif
