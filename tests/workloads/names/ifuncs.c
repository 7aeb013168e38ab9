/* Spends 400 ms calling an ifunc and a function with clones, through their PLT stubs. */
#include <time.h>

#include "../cold_stub.h"

static volatile long sink;

static void implementation(void) { sink++; }
static void (*a_resolver(void))(void) { return implementation; }
void picked(void) __attribute__((ifunc("a_resolver")));

__attribute__((target_clones("avx2", "default"))) void cloned(void) { sink--; }

ON_ITS_OWN_PAGE int main(void) {
    while (clock() < CLOCKS_PER_SEC * 4 / 10)
        for (int i = 0; i < 1000; i++) {
            UNMAP_STUB(picked);
            picked();
            UNMAP_STUB(cloned);
            cloned();
        }
    return 0;
}
