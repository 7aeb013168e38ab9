/* Workloads that are hard to measure, and that print what their own clocks say, in microseconds.
 *
 *   clocks beat NS MS [rest]   every NS, spends three tenths in upbeat() and the rest in downbeat()
 *                              or asleep; prints its CPU time
 *   clocks rally MS [PAUSE]    two threads on one CPU wake each other as fast as they can, and one
 *                              pauses 3 ms, or PAUSE, now and then; prints the sum of both threads'
 *                              elapsed time, of their CPU time, of their queueing, and of the pauses
 *   clocks crowd N             N threads in all block on a futex for good; prints "ready"
 */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

/* Bumped after each call, so that no call becomes a tail call. */
static volatile unsigned long sink;

static long nanos(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1000000000 + t.tv_nsec;
}

FRAME void upbeat(long until) { while (nanos(CLOCK_MONOTONIC) < until) sink++; }
FRAME void downbeat(long until) { while (nanos(CLOCK_MONOTONIC) < until) sink += 2; }

static void beat(long period, long ms, int rests) {
    prctl(PR_SET_TIMERSLACK, 1);
    long bar = nanos(CLOCK_MONOTONIC), end = bar + ms * 1000000;
    for (; bar < end; bar += period) {
        upbeat(bar + period / 10 * 3);
        struct timespec next = {(bar + period) / 1000000000, (bar + period) % 1000000000};
        if (rests) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
        else downbeat(bar + period);
    }
    printf("%ld\n", nanos(CLOCK_THREAD_CPUTIME_ID) / 1000);
}

static sem_t turns[2];
static volatile int is_over;
static long rally_ms, pause_ms;
static _Atomic long elapsed_ns, cpu_ns, queued_ns, paused_ns;

static long queued_so_far(void) {
    long ran, queued;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file || fscanf(file, "%ld %ld", &ran, &queued) != 2) exit(1);
    fclose(file);
    return queued;
}

static void futex_wait(const struct timespec *timeout) {
    int word = 0;
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, timeout);
}

FRAME void take_a_breath(void) {
    long before = nanos(CLOCK_MONOTONIC);
    futex_wait(&(struct timespec){0, pause_ms * 1000000});
    paused_ns += nanos(CLOCK_MONOTONIC) - before;
}

FRAME void await_turn(long side) { sem_wait(&turns[side]); sink++; }

FRAME void *play(void *argument) {
    long side = (long)argument, start = nanos(CLOCK_MONOTONIC);
    for (long stroke = 1; !is_over; stroke++) {
        await_turn(side);
        if (side == 0 && stroke % 2000 == 0) {
            take_a_breath();
            is_over = nanos(CLOCK_MONOTONIC) - start > rally_ms * 1000000;
        }
        sem_post(&turns[!side]);
    }
    sem_post(&turns[!side]);
    elapsed_ns += nanos(CLOCK_MONOTONIC) - start;
    cpu_ns += nanos(CLOCK_THREAD_CPUTIME_ID);
    queued_ns += queued_so_far();
    return NULL;
}

static void rally(long ms, long pause) {
    rally_ms = ms, pause_ms = pause;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    sem_init(&turns[0], 0, 1);
    sem_init(&turns[1], 0, 0);
    pthread_t partner;
    pthread_create(&partner, NULL, play, (void *)1);
    play(0);
    pthread_join(partner, NULL);
    printf("%ld %ld %ld %ld\n", elapsed_ns / 1000, cpu_ns / 1000, queued_ns / 1000, paused_ns / 1000);
}

static _Atomic long blocked;

FRAME void *stand(void *unused) {
    blocked++;
    for (;;) futex_wait(NULL);
    return unused;
}

static void crowd(long threads) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_attr_setguardsize(&small, 0);
    for (long made = 1; made < threads; made++)
        if (pthread_create(&(pthread_t){0}, &small, stand, NULL)) exit(1);
    while (blocked < threads - 1) sched_yield();
    puts("ready");
    fflush(stdout);
    stand(NULL);
}

int main(int argc, char **argv) {
    const char *mode = argc > 2 ? argv[1] : "";
    if (!strcmp(mode, "beat") && argc > 3) beat(atol(argv[2]), atol(argv[3]), argc > 4);
    else if (!strcmp(mode, "rally")) rally(atol(argv[2]), argc > 3 ? atol(argv[3]) : 3);
    else if (!strcmp(mode, "crowd")) crowd(atol(argv[2]));
    else return 2;
    return 0;
}
