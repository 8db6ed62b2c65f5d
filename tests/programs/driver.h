// What the tiny programs here share. `tests/cli/loader.rs` builds and runs them.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1ul << 20)

int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuMemAlloc_v2(void **, size_t), cuMemFree_v2(void *), cuMemFreeHost(void *);
int cuMemAllocManaged(void **, size_t, unsigned), cuMemGetInfo_v2(size_t *, size_t *);

static inline void make_context(void) {
    void *context;
    assert(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
}

// Takes memory for a moment, too short to be seen from outside. Returns nonzero if it is refused.
static inline int spike(size_t mib) {
    void *block;
    return cuMemAlloc_v2(&block, mib * MIB) || cuMemFree_v2(block);
}

static inline void await_file(const char *name) {
    while (access(name, F_OK)) usleep(1000);
}

static inline void *allocate_100(void *unused) {
    void *block;
    assert(!cuMemAlloc_v2(&block, 100 * MIB));
    pthread_testcancel();
    return unused;
}

// Starts a thread that stays within an allocation until the file `stall` is removed.
static inline pthread_t stall_in_a_hook(void) {
    pthread_t thread;
    unlink("stalled");
    close(creat("stall", 0600));
    pthread_create(&thread, NULL, allocate_100, NULL);
    await_file("stalled");
    return thread;
}
