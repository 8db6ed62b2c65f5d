// A second thread retains the primary context while the first is still in the call that made it.
#include "driver.h"

static void *first(void *unused) { return make_context(), unused; }

int main(void) {
    pthread_t thread;
    close(creat("stall-context", 0600));
    pthread_create(&thread, NULL, first, NULL);
    await_file("stalled");
    make_context();
    return unlink("stalled") || pthread_join(thread, NULL);
}
