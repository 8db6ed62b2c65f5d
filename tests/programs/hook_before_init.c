// Calls hooked functions before cuInit, as a test for a GPU may, and then forks its worker.
#include "driver.h"

int main(void) {
    size_t size;
    int status;
    assert(spike(1) && cuMemFree_v2(NULL) && cuMemGetInfo_v2(&size, &size));
    if (!fork()) {
        make_context();
        _exit(spike(1000));
    }
    wait(&status);
    return status != 0;
}
