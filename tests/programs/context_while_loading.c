// Makes a context while another thread is in a library's constructor, which then calls a hook.
#include "driver.h"

#ifdef PLUGIN
static int main_thread_sleeps(void) {
    char line[256] = "";
    FILE *stat = fopen("/proc/self/stat", "r");
    assert(fgets(line, sizeof line, stat) && !fclose(stat));
    return strstr(line, ") S ") != NULL;
}

__attribute__((constructor)) static void start(void) {
    close(creat("loading", 0600));
    // It sleeps once the driver waits for the loader's lock, which this thread holds.
    while (!main_thread_sleeps()) {}
    if (spike(100)) _exit(1);
}
#else
int cuCtxCreate_v2(void **, unsigned, int);

static void *load(void *name) { return dlopen(name, RTLD_NOW); }

int main(void) {
    void *context, *plugin;
    pthread_t thread;
    make_context();
    unlink("loading");
    pthread_create(&thread, NULL, load, "plugin.so");
    while (access("loading", F_OK)) {}
    return cuCtxCreate_v2(&context, 0, 0) || pthread_join(thread, &plugin) || !plugin;
}
#endif
