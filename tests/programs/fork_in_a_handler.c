// Forks from a signal's handler, again and again, while its thread takes memory.
#include "driver.h"
#include <signal.h>
#include <sys/time.h>

static void fork_and_wait(int signal) {
    if (!fork()) _exit(0);
    wait(NULL);
}

// A deep stack takes long to follow, so that a signal is likely to come meanwhile.
static void allocate_at(int depth) {
    if (depth) allocate_at(depth - 1);
    else assert(!spike(2));
}

int main(void) {
    make_context();
    signal(SIGALRM, fork_and_wait);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    for (int round = 0; round < 500; round++) allocate_at(120);
}
