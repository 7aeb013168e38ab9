// Allocates known amounts from functions that are named for what they do. It says "ready", waits
// for a line, does what its argument names, says "done", and exits at the next line.

#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noipa))
#define MIB (1L << 20)

static void *volatile sink;
static void *blocks[1 << 15];

static void say(const char *line) {
    puts(line);
    fflush(stdout);
}

static void wait_for_line(void) {
    char byte;
    if (read(0, &byte, 1) < 0) exit(1);
}

SITE static void leak(long size) { sink = malloc(size); }

SITE static void harmless(long size) {
    sink = malloc(size);
    free(sink);
}

// 100 MiB are leaked, from the pages that 1,000 MiB have just been through.
static void leak_among_churn(void) {
    for (long round = 0; round < 100 * MIB / 1024; round++) {
        for (int each = 0; each < 5; each++) harmless(2048);
        leak(1024);
    }
}

SITE static void *by_malloc(long size) { return sink = malloc(size), sink; }
SITE static void *by_calloc(long size) { return sink = calloc(size / 8, 8), sink; }
SITE static void *by_new_realloc(long size) { return sink = realloc(NULL, size), sink; }
SITE static void *too_small(void) { return sink = malloc(2048), sink; }
SITE static void *by_realloc(long size) { return sink = realloc(too_small(), size), sink; }
SITE static void *by_reallocarray(long size) { return sink = reallocarray(NULL, size, 1), sink; }
SITE static void *by_memalign(long size) { return sink = memalign(256, size), sink; }
SITE static void *by_aligned_alloc(long size) { return sink = aligned_alloc(256, size), sink; }

SITE static void *by_posix_memalign(long size) {
    void *block;
    return posix_memalign(&block, 256, size) ? NULL : block;
}

// Each function allocates 48 MiB, a third of it in large blocks, and frees half of each kind.
static void each_function(void) {
    void *(*const functions[])(long) = {by_malloc,        by_calloc,        by_new_realloc,
                                        by_realloc,       by_reallocarray,  by_memalign,
                                        by_aligned_alloc, by_posix_memalign};
    for (size_t which = 0; which < sizeof functions / sizeof *functions; which++) {
        long count = 0;
        while (count < 8192) blocks[count++] = functions[which](4096);
        while (count < 8192 + 16) blocks[count++] = functions[which](MIB);
        for (long index = 0; index < count; index += 2) free(blocks[index]);
    }
}

SITE static void tiny(void) { sink = malloc(40); }
SITE static void below_period(void) { sink = malloc(700); }
SITE static void above_period(void) { sink = malloc(1100); }
SITE static void refused(void) { sink = malloc(1L << 60); }

// The sizes come in a fixed order, which a fixed interval would keep in step with.
static void sizes(void) {
    for (int round = 0; round < 10000; round++) {
        for (int each = 0; each < 16; each++) tiny();
        below_period();
        above_period();
    }
    refused();
}

SITE static void *produce(void *unused) {
    for (int index = 0; index < 1024; index++) blocks[index] = malloc(65536);
    return unused;
}

static void *consume(void *unused) {
    for (int index = 0; index < 768; index++) free(blocks[index]);
    return unused;
}

static void in_thread(void *(*work)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}

SITE static void in_child(void) { sink = malloc(8 * MIB); }

// The child says its pid, and at the next line frees its copies of the parent's blocks.
static void forks(void) {
    produce(NULL);
    if (fork() == 0) {
        printf("%d\n", getpid());
        fflush(stdout);
        wait_for_line();
        consume(NULL);
        in_child();
        _exit(0);
    }
    wait(NULL);
}

static char *map(long bytes, int protection) {
    return sink = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), sink;
}

SITE static void map_kept(void) { map(3 * MIB, PROT_WRITE); }
SITE static void map_reserved(void) { map(64 * MIB, PROT_NONE); }
SITE static void map_unmapped(void) { munmap(map(5 * MIB, PROT_WRITE), 5 * MIB); }
SITE static char *map_small(void) { return map(MIB, PROT_WRITE), sink; }
SITE static void map_grown(void) { sink = mremap(map_small(), MIB, 7 * MIB, MREMAP_MAYMOVE); }

// Of 16 MiB, 9 are left in two pieces.
SITE static void map_trimmed(void) {
    char *start = map(16 * MIB, PROT_WRITE);
    munmap(start, MIB);
    munmap(start + 14 * MIB, 2 * MIB);
    sink = mmap(start + 4 * MIB, 4 * MIB, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

SITE static void map_cut_then_unmapped(void) {
    char *start = map(16 * MIB, PROT_WRITE);
    munmap(start + 5 * MIB, MIB);
    munmap(start, 16 * MIB);
}

static void maps(void) {
    map_kept();
    map_reserved();
    map_unmapped();
    map_grown();
    map_trimmed();
    map_cut_then_unmapped();
}

// Far more blocks are held at once than a small table has room for, and then none.
SITE static void burst(void) {
    for (int index = 0; index < 1 << 15; index++) blocks[index] = malloc(4096);
    for (int index = 0; index < 1 << 15; index++) free(blocks[index]);
}

SITE static void *cache_entry(void) { return sink = malloc(MIB), sink; }

// In each of 40 steps, a cache of 32 MiB is replaced and 1 MiB is leaked.
static void cache_and_leak(void) {
    for (int step = 0; step < 40; step++) {
        for (int index = 0; index < 32; index++) {
            free(blocks[index]);
            blocks[index] = cache_entry();
        }
        leak(MIB);
        usleep(40000);
    }
}

int main(int count, char **arguments) {
    const char *what = count > 1 ? arguments[1] : "";
    say("ready");
    wait_for_line();
    if (!strcmp(what, "leak")) leak_among_churn();
    if (!strcmp(what, "functions")) each_function();
    if (!strcmp(what, "sizes")) sizes();
    if (!strcmp(what, "threads")) in_thread(produce), in_thread(consume);
    if (!strcmp(what, "fork")) forks();
    if (!strcmp(what, "maps")) maps();
    if (!strcmp(what, "burst")) burst();
    if (!strcmp(what, "cache")) cache_and_leak();
    if (!strcmp(what, "exec")) leak(16 * MIB), execv(arguments[2], arguments + 2);
    say("done");
    wait_for_line();
}
