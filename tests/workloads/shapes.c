/* Stacks that are hard to walk. `shapes MS NAME` calls main > outer > the function NAME, over and
 * over, for MS of CPU time.
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cold_stub.h"

#ifdef __aarch64__
#define CALLEE_SAVED "x19", "x20", "x21", "x22", "x23"
#define CALL_FOREVER "str x30, [sp, #-16]!\n.cfi_adjust_cfa_offset 16\n.cfi_rel_offset x30, 0\nbl forever\n"
/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
#define CALL_WITH_FRAME "\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x00\x00\x3f\xd6\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6"
/* Python's trampoline has a frame record here. */
#define BARE_CALL CALL_WITH_FRAME
#elif defined __powerpc64__
#define CALLEE_SAVED "r26", "r27", "r28", "r29", "r30"
#define CALL_FOREVER "0: addis 2, 12, .TOC.-0b@ha\naddi 2, 2, .TOC.-0b@l\n.localentry no_return, 8\n" \
    "mflr 0\nstd 0, 16(1)\nstdu 1, -32(1)\n.cfi_def_cfa_offset 32\n.cfi_offset lr, 16\nbl forever\n"
/* mflr r0; std r0, 16(r1); stdu r1, -32(r1); mr r12, r3; mtctr r12; bctrl;
 * addi r1, r1, 32; ld r0, 16(r1); mtlr r0; blr */
#define CALL_WITH_FRAME \
    "\xa6\x02\x08\x7c\x10\x00\x01\xf8\xe1\xff\x21\xf8\x78\x1b\x6c\x7c\xa6\x03\x89\x7d\x21\x04\x80\x4e" \
    "\x20\x00\x21\x38\x10\x00\x01\xe8\xa6\x03\x08\x7c\x20\x00\x80\x4e"
/* Whatever calls must keep the back chain. */
#define BARE_CALL CALL_WITH_FRAME
#define RETURN "blr"
/* It is in the caller's frame. */
#define RETURN_ADDRESS (*(unsigned long **)__builtin_frame_address(0) + 2)
#else
#define CALLEE_SAVED "rbx", "r12", "r13", "r14", "r15"
#define CALL_FOREVER "push %rax\n.cfi_adjust_cfa_offset 8\ncall forever\n"
/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
#define CALL_WITH_FRAME "\x55\x48\x89\xe5\xff\xd7\x5d\xc3"
/* sub $8,%rsp; call *%rdi; add $8,%rsp; ret */
#define BARE_CALL "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3"
#endif

#ifndef __powerpc64__
#define RETURN "ret"
#define RETURN_ADDRESS ((unsigned long *)__builtin_frame_address(0) + 1)
#endif

#define FRAME __attribute__((noinline, noclone, no_icf))

/* Bumped after each call, so that no call becomes a tail call. */
static volatile unsigned long sink;
static volatile int small = 100;
static clock_t end;

FRAME void burn(void) {
    for (int i = 0; i < 200000; i++) sink++;
}

FRAME int compare(const void *a, const void *b) {
    for (int i = 0; i < 100; i++) sink++;
    return *(const int *)a - *(const int *)b;
}

FRAME void sorting(void) {
    int numbers[500];
    for (int i = 0; i < 500; i++) numbers[i] = i * 7919 % 503;
    qsort(numbers, 500, sizeof *numbers, compare);
    sink++;
}

FRAME void system_call(void) {
    for (int i = 0; i < 1000; i++) sink += getppid();
}

/* All prologue and epilogue. */
FRAME void tiny(void) { __asm__ volatile("" ::: CALLEE_SAVED); }

FRAME void prologue(void) {
    for (int i = 0; i < 100000; i++) tiny();
    sink++;
}

FRAME void handler(int signal) { burn(); sink += signal; }

FRAME void signalled(void) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    sink++;
}

/* Its first byte comes just after `never_ran`. */
void bare_handler(int signal);

FRAME void many_signals(void) {
    signal(SIGUSR2, bare_handler);
    for (int i = 0; i < 100; i++) raise(SIGUSR2);
    sink++;
}

FRAME void alternate_stack(void) {
    static char memory[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory}, NULL);
    signalled();
    sink++;
}

FRAME __attribute__((noreturn)) void forever(void) {
    while (clock() < end) burn();
    _exit(0);
}

/* The return address of this call is the first byte of `never_ran`. */
void no_return(void);
__asm__(".text\n.globl no_return\n.type no_return,@function\nno_return:\n.cfi_startproc\n"
        CALL_FOREVER ".cfi_endproc\n"
        ".size no_return,.-no_return\n"
        ".globl never_ran\n.type never_ran,@function\nnever_ran:\n.cfi_startproc\n" RETURN "\n"
        ".cfi_endproc\n.size never_ran,.-never_ran\n"
        ".globl bare_handler\n.type bare_handler,@function\nbare_handler:\n.cfi_startproc\n" RETURN "\n"
        ".cfi_endproc\n.size bare_handler,.-bare_handler\n");

/* With LD_BIND_NOT=1, every one of these calls goes through the lazy binder. */
FRAME ON_ITS_OWN_PAGE void through_plt(void) {
    for (int i = 0; i < 20000; i++) {
        if (i % 16 == 0) UNMAP_STUB(sched_getcpu);
        sink += sched_getcpu();
    }
}

FRAME void vdso(void) {
    struct timespec now;
    for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
    sink++;
}

FRAME void with_alloca(void) {
    volatile char *bytes = alloca(small);
    bytes[0] = 1;
    burn();
    sink += bytes[0];
}

/* Both together make the compiler find the caller's frame through a saved pointer. */
FRAME void realigned(void) {
    volatile char aligned[64] __attribute__((aligned(128)));
    volatile char *bytes = alloca(small);
    aligned[0] = bytes[0] = 1;
    burn();
    sink += aligned[0] + bytes[0];
}

FRAME void large_frame(int more) {
    volatile char bytes[64 << 10];
    bytes[0] = 1;
    if (more) large_frame(more - 1);
    else burn();
    sink += bytes[0];
}

/* More than one stack copy can hold. */
FRAME void huge_frame(void) {
    volatile char bytes[2 << 20];
    bytes[0] = 1;
    sorting();
    sink += bytes[0];
}

FRAME void large_frames(void) { large_frame(2); sink++; }

static inline __attribute__((always_inline)) void burn_through(const char *code, size_t size) {
    static void *page;
    if (!page) {
        page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(page, code, size);
        __builtin___clear_cache(page, (char *)page + size);
        mprotect(page, 4096, PROT_READ | PROT_EXEC);
    }
    ((void (*)(void (*)(void)))page)(burn);
    sink++;
}

FRAME void jit(void) { burn_through(CALL_WITH_FRAME, sizeof CALL_WITH_FRAME); }

FRAME void trampoline(void) { burn_through(BARE_CALL, sizeof BARE_CALL); }

/* Where code and data share a segment at first, the data has been reported as executable. */
#ifdef __x86_64__
#define NOT_CODE &sink
#else
#define NOT_CODE return_address
#endif

FRAME void corrupt(void) {
    volatile unsigned long *return_address = RETURN_ADDRESS;
    unsigned long saved = *return_address;
    *return_address = (unsigned long)NOT_CODE;
    burn();
    *return_address = saved;
}

FRAME void *in_thread(void *unused) { burn(); return unused; }

FRAME void cloning(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    pid_t child = vfork();
    if (child == 0) _exit(0);
    waitpid(child, NULL, 0);
    sink++;
}

FRAME void outer(void (*shape)(void)) { shape(); sink++; }

#define SHAPE(name) {#name, name}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {SHAPE(sorting),         SHAPE(system_call), SHAPE(prologue),     SHAPE(signalled),
                  SHAPE(alternate_stack), SHAPE(no_return),   SHAPE(through_plt),  SHAPE(vdso),
                  SHAPE(with_alloca),     SHAPE(realigned),   SHAPE(large_frames), SHAPE(jit),
                  SHAPE(corrupt),         SHAPE(cloning),     SHAPE(trampoline),   SHAPE(huge_frame),
                  SHAPE(many_signals)};

    for (size_t i = 0; argc == 3 && i < sizeof shapes / sizeof *shapes; i++) {
        if (strcmp(argv[2], shapes[i].name)) continue;
        for (end = clock() + atol(argv[1]) * (CLOCKS_PER_SEC / 1000); clock() < end;)
            outer(shapes[i].run);
        return 0;
    }
    fputs("usage: see the top of shapes.c\n", stderr);
    return 2;
}
