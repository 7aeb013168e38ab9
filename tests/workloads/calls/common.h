/* What these workloads share. Each prints its own truth at its end, as lines of "NAME NUMBER". */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
/* Notes the microseconds that a statement takes. */
#define TIMED(name, statement) \
    do { long began = now_us(); statement; note(name, now_us() - began); } while (0)

/* Bumped after each call, so that no call becomes a tail call. */
static volatile unsigned long sink;
/* Shared with forked children. */
static struct notes { int count; struct { const char *name; long value; } all[4096]; } *notes;

static inline long now_us(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

static inline void note(const char *name, long value) {
    int index = __atomic_fetch_add(&notes->count, 1, __ATOMIC_RELAXED);
    notes->all[index].name = name;
    notes->all[index].value = value;
}

FRAME void burn(long us) {
    for (long end = now_us() + us; now_us() < end;)
        for (int i = 0; i < 200; i++) sink = sink + 1;
}

FRAME void nap(long us) { usleep(us); sink++; }

/* Work outside every call that a test asks for. */
FRAME void afterwards(long us) { burn(us); sink++; }

/* Says "ready", and waits for a line or for the end of the input. */
FRAME void begin(void) {
    notes = (struct notes *)mmap(NULL, sizeof *notes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    puts("ready");
    fflush(stdout);
    getchar();
    sink++;
}

static inline int finish(void) {
    for (int i = 0; i < notes->count; i++) printf("%s %ld\n", notes->all[i].name, notes->all[i].value);
    puts("done");
    return 0;
}

static inline pthread_t spawn(void *(*function)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL)) exit(1);
    return thread;
}
