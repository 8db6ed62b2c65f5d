// Frees a managed block with the wrong function, which fails, and so still holds it.
#include "driver.h"

int main(void) {
    void *block;
    make_context();
    if (cuMemAllocManaged(&block, 1000 * MIB, 1)) return 1;
    assert(cuMemFreeHost(block));
    return spike(1000);
}
