/* Spends 400 ms calling an ifunc and a function with clones, through their PLT stubs. */
#include <time.h>

static volatile long sink;

static void implementation(void) { sink++; }
static void (*a_resolver(void))(void) { return implementation; }
void picked(void) __attribute__((ifunc("a_resolver")));

__attribute__((target_clones("avx2", "default"))) void cloned(void) { sink--; }

int main(void) {
    while (clock() < CLOCKS_PER_SEC * 4 / 10)
        for (int i = 0; i < 10000; i++) {
            /* A cached stub is so quick that a whole run can pass without a sample in it. */
            __asm__ volatile("clflush picked@PLT(%rip); mfence");
            picked();
            __asm__ volatile("clflush cloned@PLT(%rip); mfence");
            cloned();
        }
    return 0;
}
