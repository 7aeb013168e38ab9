/* Loops of calls, for the benchmarks. Each prints the nanoseconds that one call takes.
 *
 *   cost write N      one-byte writes to /dev/null
 *   cost function N   calls of a function that starts with a push
 *   cost probed N     the same, under entry and return probes that run no program
 *   cost heap N       pairs of malloc and free
 *   cost entries N    pairs of calls of that function, under an entry probe that runs no program
 *   cost hold N       allocations that are never freed; this prints nothing
 *   cost idle         says "ready", and blocks
 */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "common.h"

/* The kernel emulates a push, and must single-step most other instructions, at ten times the cost. */
void pushes(void);
__asm__(".pushsection .text\n.globl pushes\n.type pushes, @function\npushes:\n.cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa_offset 16\npop %rbp\n.cfi_def_cfa_offset 8\nret\n"
        ".cfi_endproc\n.size pushes, . - pushes\n.popsection");

/* The linker's name for the start of this file in memory. */
extern char __ehdr_start[];

static int open_probe(int is_return) {
    struct perf_event_attr probe = {
        .size = sizeof probe,
        .config = is_return,
        .uprobe_path = (unsigned long)realpath("/proc/self/exe", NULL),
        .probe_offset = (char *)pushes - __ehdr_start,
    };
    FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    int event = type && fscanf(type, "%u", &probe.type) == 1 ? syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) : -1;
    if (event < 0) perror("opening a uprobe"), exit(1);
    return event;
}

static long hits_of(int event) {
    long hits;
    return read(event, &hits, sizeof hits) == sizeof hits ? hits : -1;
}

static void time_calls(long count, int file) {
    long began = now_us();
    for (long i = 0; i < count; i++)
        if (file < 0) pushes();
        else sink += write(file, "", 1);
    printf("%f\n", 1e3 * (now_us() - began) / count);
}

static void time_pairs(long count, int allocates) {
    static void *volatile block;
    long began = now_us();
    for (long i = 0; i < count; i++)
        if (allocates) block = malloc(64), free(block);
        else pushes(), pushes();
    printf("%f\n", 1e3 * (now_us() - began) / count);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    long count = argc > 2 ? atol(argv[2]) : 1;
    if (!strcmp(mode, "write")) {
        time_calls(count, open("/dev/null", O_WRONLY));
    } else if (!strcmp(mode, "function")) {
        time_calls(count, -1);
    } else if (!strcmp(mode, "probed")) {
        int entries = open_probe(0), returns = open_probe(1);
        time_calls(count, -1);
        return hits_of(entries) != count || hits_of(returns) != count;
    } else if (!strcmp(mode, "heap")) {
        time_pairs(count, 1);
    } else if (!strcmp(mode, "hold")) {
        while (count-- > 0) sink += (long)malloc(64);
    } else if (!strcmp(mode, "entries")) {
        int entries = open_probe(0);
        time_pairs(count, 0);
        return hits_of(entries) != 2 * count;
    } else if (!strcmp(mode, "idle")) {
        puts("ready");
        fflush(stdout);
        pause();
    } else {
        fputs("usage: see the top of cost.c\n", stderr);
        return 2;
    }
    return 0;
}
