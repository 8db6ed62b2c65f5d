// A worker forks while one of its threads holds the trial's lock, and exits. Its child lives on.
#include "driver.h"

int main(void) {
    int hold[2];
    assert(!pipe(hold));
    if (!fork()) {
        make_context();
        stall_in_a_hook();
        if (!fork()) close(hold[1]), _exit(read(hold[0], hold, 1));
        _exit(0);
    }
    wait(NULL);
    unlink("stall");
    make_context();
    return spike(1000);
}
