/* A batch job whose parts take a chosen CPU time, on a machine of any speed.
 *
 *   job PARSE SORT RENDER   the milliseconds in parse, in compare_rows and in render
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FRAME __attribute__((noipa))
enum { ROUNDS = 10 };

/* Bumped after each call, so that no call becomes a tail call. */
static volatile unsigned long sink;

FRAME double cpu_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

/* A macro, so that its time belongs to the line that uses it. */
#define WORK(ms) \
    for (double end = cpu_ms() + (ms); cpu_ms() < end;) \
        for (int i = 0; i < 100000; i++) __asm__ volatile("")

FRAME void parse(double ms) {
    WORK(ms * 0.75); /* split into words */
    WORK(ms * 0.25); /* check the words */
}

FRAME void compare_rows(double ms) { WORK(ms); }
FRAME void sort_rows(double ms) { compare_rows(ms), sink++; }
FRAME void build_index(double ms) { sort_rows(ms), sink++; }
FRAME void render(double ms) { WORK(ms); }

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: job PARSE SORT RENDER\n", stderr);
        return 2;
    }
    for (int round = 0; round < ROUNDS; round++) {
        parse(atof(argv[1]) / ROUNDS);
        build_index(atof(argv[2]) / ROUNDS);
        render(atof(argv[3]) / ROUNDS);
    }
    return 0;
}
