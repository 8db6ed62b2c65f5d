// Prints which functions each kind of lookup finds, before and after the driver is loaded.
#include "driver.h"

static void show(const char *name) {
    void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW)};
    for (int at = 0; at < 3; at++) {
        int is_found = dlsym(handles[at], name) != NULL;
        assert(is_found == !dlerror());
        printf("%d", is_found);
    }
    printf(" ");
}

int main(void) {
    show("cuMemAlloc_v2");
    assert(dlopen("./old-driver.so", RTLD_NOW | RTLD_GLOBAL));
    show("cuMemAlloc_v2");
    show("cuMemcpyBatchAsync");
}
