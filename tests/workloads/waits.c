/* Waits whose length is known.
 *
 *   waits naps          100 sleeps of 10 ms, each on the next CPU; prints their total in microseconds
 *   waits dozes         1,500 such sleeps of 2 ms; prints how many the kernel counted
 *   waits rare          300 calls that sleep 100 us, of which every hundredth sleeps 200 ms instead
 *   waits chatter N     two threads pass a byte N times, print "ready", and then both block for good
 *   waits mutex         a thread waits 500 ms for a mutex, while another sleeps for 500 ms
 *   waits mappings N    two threads map and unmap N times, contending for the kernel's mmap_lock
 *   waits writer FILE   writes and syncs for two seconds; prints the microseconds that the
 *                       scheduler says it ran meanwhile, and that it waited for a CPU
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone, no_icf))

/* Bumped after each call, so that no call becomes a tail call. */
static volatile unsigned long sink;
static long rounds;
static int there[2], back[2];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static long now_us(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

FRAME void nap(long us) { usleep(us); sink++; }
FRAME void quick_call(void) { nap(100); sink++; }
FRAME void slow_call(void) { nap(200000); sink++; }

static void move_to(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu % sysconf(_SC_NPROCESSORS_ONLN), &set);
    sched_setaffinity(0, sizeof set, &set);
}

FRAME void receive(int from) { char byte; sink += read(from, &byte, 1); }
FRAME void deadlock(int from) { receive(from); sink++; }

FRAME void *echo(void *unused) {
    for (long i = 0; i < rounds; i++) receive(there[0]), sink += write(back[1], "", 1);
    deadlock(there[0]);
    return unused;
}

FRAME void *take_lock(void *unused) { pthread_mutex_lock(&lock); sink++; return unused; }

FRAME void *remap(void *cpu) {
    move_to((long)cpu);
    for (long i = 0; i < rounds; i++)
        munmap(mmap(NULL, 1 << 16, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), 1 << 16);
    return NULL;
}

struct schedstat { long ran_ns, queued_ns; };

static struct schedstat schedstat(void) {
    struct schedstat now;
    FILE *file = fopen("/proc/self/schedstat", "r");
    if (!file || fscanf(file, "%ld %ld", &now.ran_ns, &now.queued_ns) != 2) exit(1);
    fclose(file);
    return now;
}

FRAME int write_and_sync(const char *path) {
    static char block[4096];
    struct schedstat before = schedstat();
    int file = open(path, O_WRONLY | O_CREAT | O_DSYNC, 0600);
    for (long end = now_us() + 2000000; now_us() < end;)
        if (write(file, block, sizeof block) < 0) return 1;
    struct schedstat after = schedstat();
    printf("%ld %ld\n", (after.ran_ns - before.ran_ns) / 1000, (after.queued_ns - before.queued_ns) / 1000);
    return 0;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t thread;
    rounds = argc > 2 ? atol(argv[2]) : 0;

    if (!strcmp(mode, "naps")) {
        long total = 0;
        for (int i = 0; i < 100; i++) {
            move_to(i);
            total -= now_us();
            nap(10000);
            total += now_us();
        }
        printf("%ld\n", total);
    } else if (!strcmp(mode, "dozes")) {
        long slept = 0;
        for (int i = 0; i < 1500; i++) {
            struct rusage before, after;
            move_to(i);
            getrusage(RUSAGE_SELF, &before);
            nap(2000);
            getrusage(RUSAGE_SELF, &after);
            slept += after.ru_nvcsw - before.ru_nvcsw;
        }
        printf("%ld\n", slept);
    } else if (!strcmp(mode, "rare")) {
        for (int i = 1; i <= 300; i++) i % 100 ? quick_call() : slow_call();
    } else if (!strcmp(mode, "chatter") && !pipe(there) && !pipe(back)) {
        move_to(0);
        pthread_create(&thread, NULL, echo, NULL);
        for (long i = 0; i < rounds; i++) sink += write(there[1], "", 1), receive(back[0]);
        puts("ready");
        fflush(stdout);
        deadlock(back[0]);
    } else if (!strcmp(mode, "mutex")) {
        pthread_mutex_lock(&lock);
        pthread_create(&thread, NULL, take_lock, NULL);
        nap(500000);
        pthread_mutex_unlock(&lock);
        pthread_join(thread, NULL);
    } else if (!strcmp(mode, "mappings")) {
        pthread_create(&thread, NULL, remap, (void *)1);
        remap(NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(mode, "writer") && argc == 3) {
        return write_and_sync(argv[2]);
    } else {
        fputs("usage: see the top of waits.c\n", stderr);
        return 2;
    }
    return 0;
}
