/* moved HOW MS: replaces the pages of its hot functions, at the same address, and then spends MS of
 * CPU time in them. With 0, it prints "ready" and spins until it is killed. HOW is:
 *   copy    with anonymous memory that is filled, and then made executable
 *   slow    with memory that is executable from the start, and is filled after some work
 *   mremap  with a copy that mremap moves there
 *   memfd   with a memfd
 *   fork    as copy, but a child does the work
 *   jit     as copy, but the page of `churn` gets other code
 * Also builds as a library, whose entry is `run`.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __powerpc64__
#define PAGE 65536
#else
#define PAGE 4096
#endif
#define OWN_PAGE __attribute__((noipa, aligned(PAGE), section("movable")))

static volatile unsigned long sink;

static const unsigned char countdown[] = {
#ifdef __aarch64__
    0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 0x03, 0x00, 0x91, /* stp x29, x30, [sp, #-16]!; mov x29, sp */
    0x09, 0x02, 0xa0, 0x52,                         /* mov w9, #0x100000 */
    0x29, 0x05, 0x00, 0x71, 0xe1, 0xff, 0xff, 0x54, /* subs w9, w9, #1; b.ne back to subs */
    0xfd, 0x7b, 0xc1, 0xa8, 0xc0, 0x03, 0x5f, 0xd6, /* ldp x29, x30, [sp], #16; ret */
#elif defined __powerpc64__
    0x00, 0x00, 0x00, 0x60, 0x00, 0x00, 0x00, 0x60, /* nop; nop: calls may skip these */
    0x10, 0x00, 0x20, 0x3d, 0xa6, 0x03, 0x29, 0x7d, /* lis r9, 0x10; mtctr r9 */
    0x00, 0x00, 0x00, 0x42, 0x20, 0x00, 0x80, 0x4e, /* bdnz to itself; blr */
#else
    0x55, 0x48, 0x89, 0xe5,       /* push %rbp; mov %rsp, %rbp */
    0xb9, 0x00, 0x00, 0x10, 0x00, /* mov $0x100000, %ecx */
    0xff, 0xc9, 0x75, 0xfc,       /* dec %ecx; jnz back to dec */
    0x5d, 0xc3,                   /* pop %rbp; ret */
#endif
};

OWN_PAGE static void churn(void) {
    for (int i = 0; i < 200000; i++) sink += i;
}

OWN_PAGE static void dispatch(void) {
    churn();
    sink++;
}

/* With -fno-toplevel-reorder, this keeps other code off the page of `dispatch`. */
OWN_PAGE static void fence(void) {}

static int replace(const char *how) {
    char *home = (char *)churn;
    size_t size = (char *)fence - home;
    int anonymous = MAP_PRIVATE | MAP_ANONYMOUS, writable = PROT_READ | PROT_WRITE;
    int runnable = PROT_READ | PROT_EXEC;
    char *copy = memcpy(mmap(NULL, size, writable, anonymous, -1, 0), home, size);
    if (!strcmp(how, "jit")) memcpy(copy, countdown, sizeof countdown);
    if (!strcmp(how, "mremap"))
        return mprotect(copy, size, runnable) ||
               mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, home) != home;
    if (!strcmp(how, "memfd")) {
        int file = memfd_create("text", 0);
        return write(file, copy, size) != (ssize_t)size ||
               mmap(home, size, runnable, MAP_SHARED | MAP_FIXED, file, 0) != home;
    }
    int is_slow = !strcmp(how, "slow");
    int access = writable | (is_slow ? PROT_EXEC : 0);
    if (mmap(home, size, access, anonymous | MAP_FIXED, -1, 0) != home) return 1;
    while (is_slow && clock() < CLOCKS_PER_SEC / 40) sink++;
    memcpy(home, copy, size);
    return !is_slow && mprotect(home, size, runnable);
}

__attribute__((noipa)) int run(const char *how, long ms) {
    if (replace(how)) return 1;
    /* Until the profiler has read of the change, a sample can take the old name. */
    if (!strcmp(how, "jit")) usleep(200000);
    if (!strcmp(how, "fork") && fork()) return wait(NULL) < 0;
    if (!ms) {
        puts("ready");
        fflush(stdout);
    }
    for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); !ms || clock() < end;) dispatch();
    return 0;
}

int main(int argc, char **argv) { return argc != 3 || run(argv[1], atol(argv[2])); }
