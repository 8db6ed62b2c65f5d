// Loads a library with RTLD_DEEPBIND, which takes 1000 MiB in the way that the argument names.
// The program itself is not linked with the driver: the library brings that along.
#include "driver.h"

#ifdef PLUGIN
int whose(void) { return 1; }

__attribute__((constructor)) static void start(void) {
    make_context();
    if (!strcmp(getenv("WAY"), "constructor") && spike(1000)) exit(1);
}

int take(void) {
    assert(whose() == 1);  // It must still get its own function, and not the program's.
    if (!strcmp(getenv("WAY"), "linked")) return spike(1000);
    if (strcmp(getenv("WAY"), "dlsym")) return 0;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *block;
    int (*allocate)(void **, size_t) = dlsym(driver, "cuMemAlloc_v2");
    int (*release)(void *) = dlsym(driver, "cuMemFree_v2");
    return allocate(&block, 1000 * MIB) || release(block);
}
#else
int whose(void) { return 0; }

int main(int count, char **words) {
    setenv("WAY", words[count - 1], 1);
    // Only this program's own search path has it.
    void *plugin = dlopen("plugin.so", RTLD_LAZY | RTLD_DEEPBIND);
    assert(plugin);
    _exit(((int (*)(void))dlsym(plugin, "take"))());
}
#endif
