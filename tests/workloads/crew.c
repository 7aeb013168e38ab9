/* Named threads that take turns, with known shares of the CPU time.
 *
 *   crew MS   `loader` has the first 30% of MS, in `load`; then two threads called `packer` have
 *             35% each, in `pack`. Both functions call `burn`. The main thread waits for them.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define FRAME __attribute__((noinline, noclone, no_icf))

/* Bumped after each call, so that no call becomes a tail call. */
static volatile unsigned long sink;
static double total_ms;

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

FRAME void burn(double share) {
    for (double end = cpu_ms() + share * total_ms; cpu_ms() < end;)
        for (int i = 0; i < 100000; i++) sink++;
}

FRAME void *load(void *unused) {
    pthread_setname_np(pthread_self(), "loader");
    burn(0.3);
    sink++;
    return unused;
}

FRAME void *pack(void *unused) {
    pthread_setname_np(pthread_self(), "packer");
    burn(0.25); /* <b>sort</b> & "weigh" */
    burn(0.1);  /* seal </script> */
    sink++;
    return unused;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    total_ms = atof(argv[1]);
    void *(*jobs[])(void *) = {load, pack, pack};
    for (int turn = 0; turn < 3; turn++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, jobs[turn], NULL) || pthread_join(thread, NULL)) return 1;
    }
    return 0;
}
