// Cancels a thread that is within an allocation, and then allocates.
#include "driver.h"

int main(void) {
    void *result;
    make_context();
    pthread_t thread = stall_in_a_hook();
    pthread_cancel(thread);
    unlink("stall");
    pthread_join(thread, &result);
    assert(result == PTHREAD_CANCELED);
    return spike(1000);
}
