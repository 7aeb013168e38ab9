// Functions of each shape that a probe has to deal with. It says "ready", and blocks
// unless it has an argument.
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>

#define KEEP __attribute__((noipa, used))
#define FUNCTION(name, body)                                                                       \
    __asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n" body "\n.size " #name \
            ", . - " #name "\n")

__attribute__((section(".probes"), used)) unsigned short shop_sale_semaphore;
struct {
    long head, tail, lock[5];
} queue;
volatile int sink;

static inline __attribute__((always_inline)) void only_inlined(int n) { sink = sink * n + 3; }

KEEP int leaf(int n) { return n * sink; }
extern int leaf_alias(int) __attribute__((alias("leaf")));

KEEP int tail_caller(int n) { return n > 5 ? leaf(n + 1) : sink; }

KEEP int leaves_by_plt(const char *text) { return puts(text); }

KEEP int leaves_by_pointer(int (*next)(int)) { return next(1); }

KEEP __attribute__((cold)) void complain(void) { sink = 0; }

KEEP int with_cold_part(int n) {
    if (n == 77) {
        complain();
        return sink + 9;
    }
    return leaf(n) + 1;
}

KEEP int with_switch(int n) {
    switch (n) {
    case 0: return sink + 3;
    case 1: return sink * 7;
    case 2: return sink ^ 9;
    case 3: return sink / 5;
    case 4: return sink << 2;
    case 5: return sink % 3;
    default: return 0;
    }
}

static __attribute__((noinline)) int cloned(int n, int scale) { return sink * n / scale; }

static int (*choose(void))(int) { return leaf; }
int chosen(int) __attribute__((ifunc("choose")));

KEEP void sell(int n) {
    DTRACE_PROBE1(shop, sale, n);
    only_inlined(n);
    DTRACE_PROBE1(shop, sale, n + 1);
}

FUNCTION(marked, "endbr64; mov %edi, %eax; push %rbx; pop %rbx; ret");
FUNCTION(reserves, "sub $24, %rsp; test %edi, %edi; je 1f; nop; 1: add $24, %rsp; ret");
FUNCTION(loops_early, "mov %edi, %eax; 1: push %rbx; pop %rbx; dec %eax; jne 1b; ret");
FUNCTION(locks_first, "lock incl (%rdi); mov (%rdi), %eax; ret");
FUNCTION(skips_lock, "test %esi, %esi; je 1f; lock; 1: incl (%rdi); ret");
FUNCTION(traps, "int3");
FUNCTION(reads_itself, "mov 1f(%rip), %eax; ret; 1: .byte 0xc3, 0xc3, 0xc3, 0xc3");
FUNCTION(points_at_itself, "lea 1f(%rip), %rax; ret; 1: .byte 0xc3, 0xc3");
FUNCTION(jumps_inside, "jmp 1f; .byte 0xb8; 1: ret; nop; nop; nop; ret");
FUNCTION(garbled, "push %rbx; pop %rbx; ret; .byte 0x06");
FUNCTION(many_returns, ".rept 65; dec %edi; jne 1f; ret; 1:; .endr; ud2");
__asm__(".globl sizeless\n.type sizeless, @function\nsizeless: push %rbx; pop %rbx; ret");

int main(int count, char **words) {
    (void)words;
    sink = cloned(count, 3) + cloned(count + 1, 3);
    puts("ready");
    fflush(stdout);
    return count == 1 && getchar() == EOF;
}
