/* Spends 300 ms reading the clock, and 300 ms calling tiny functions through the PLT. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../cold_stub.h"

static volatile long sink;

ON_ITS_OWN_PAGE int main(void) {
    struct timespec now;
    while (clock() < CLOCKS_PER_SEC * 3 / 10)
        for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
    while (clock() < CLOCKS_PER_SEC * 6 / 10)
        for (int i = 0; i < 1000; i++) {
            UNMAP_STUB(labs);
            sink = labs(i);
            UNMAP_STUB(strlen);
            sink = (long)strlen("");
        }
    return 0;
}
