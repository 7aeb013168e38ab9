/* Calls whose lengths are known.
 *
 *   latency rare      500 calls of 1 ms, of which 5 run for 60 ms and sleep for 40 ms instead
 *   latency tiers     490 calls of 1 ms, 7 of 30 ms, and 3 of those slow ones
 *   latency threads   four threads make 25 calls each, at once
 *   latency forks     four children do
 *   latency wrapper   20 calls of a function that ends in a tail call
 *   latency fidget    one call of 3,000 short sleeps, among 100 quick ones
 *   latency wander    one call of three seconds, through 512 stacks
 *   latency stuck     three calls return; the fourth says "stuck", and never does
 *   latency quit      a thread exits inside a call
 *   latency system    100 of getppid, 50 of getpgid, and 10 sleeps of 20 ms
 */
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"

FRAME void usual(void) { burn(1000); sink++; }
FRAME void middling(void) { burn(30000); sink++; }
FRAME void crunch(void) { burn(60000); sink++; }
FRAME void doze(void) { nap(40000); sink++; }
FRAME void slow(void) { TIMED("crunch", crunch()); TIMED("doze", doze()); }
FRAME void brief(void) { burn(1000); nap(4000); sink++; }
FRAME void fidget(void) { for (int i = 0; i < 3000; i++) nap(20); }
FRAME void stuck(void) { puts("stuck"); fflush(stdout); for (;;) pause(); }
FRAME void quit(void) { TIMED("quit", nap(100000)); pthread_exit(NULL); }

FRAME void turn(int path, int depth);
FRAME void left(int path, int depth) { turn(path, depth); sink++; }
FRAME void right(int path, int depth) { turn(path, depth); sink++; }
FRAME void turn(int path, int depth) {
    if (depth) (path & 1 ? left : right)(path >> 1, depth - 1);
    else burn(3000), nap(3000);
    sink++;
}
FRAME void wander(void) { for (int path = 0; path < 512; path++) turn(path, 9); }

FRAME void serve(void (*work)(void)) { work(); sink++; }
FRAME void request(void (*work)(void)) { TIMED("serve", serve(work)); }

FRAME void wrapped(long us) { burn(us); nap(us); sink++; }
FRAME void wrapper(long us) { wrapped(2 * us); }

static inline __attribute__((always_inline)) void only_inlined(void) { afterwards(100000); sink++; }

FRAME void *client(void *unused) {
    for (int i = 0; i < 25; i++) request(brief);
    return unused;
}

FRAME void *quitter(void *unused) { serve(quit); sink++; return unused; }

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    begin();
    if (!strcmp(mode, "rare")) {
        for (int i = 0; i < 500; i++) request(i % 100 == 50 ? slow : usual);
    } else if (!strcmp(mode, "tiers")) {
        for (int i = 0; i < 500; i++) request(i % 50 != 25 ? usual : i < 350 ? middling : slow);
    } else if (!strcmp(mode, "threads")) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) threads[i] = spawn(client);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    } else if (!strcmp(mode, "forks")) {
        /* A child's probes are attached shortly after its fork. */
        for (int i = 0; i < 4; i++)
            if (!fork()) nap(200000), client(NULL), _exit(0);
        for (int status; wait(&status) > 0;)
            if (status) return 1;
    } else if (!strcmp(mode, "wrapper")) {
        for (int i = 0; i < 20; i++) {
            TIMED("wrapper", wrapper(2500));
            afterwards(5000);
        }
    } else if (!strcmp(mode, "fidget")) {
        for (int i = 0; i < 101; i++) request(i == 50 ? fidget : usual);
    } else if (!strcmp(mode, "wander")) {
        request(wander);
    } else if (!strcmp(mode, "stuck")) {
        for (int i = 0; i < 4; i++) request(i < 3 ? usual : stuck);
    } else if (!strcmp(mode, "quit")) {
        pthread_join(spawn(quitter), NULL);
    } else if (!strcmp(mode, "system")) {
        for (int i = 0; i < 100; i++) syscall(SYS_getppid);
        for (int i = 0; i < 50; i++) syscall(SYS_getpgid, 0);
        for (int i = 0; i < 10; i++) TIMED("clock_nanosleep", nap(20000));
    } else {
        fputs("usage: see the top of latency.c\n", stderr);
        return 2;
    }
    only_inlined();
    return finish();
}
