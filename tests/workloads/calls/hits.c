/* Events whose number is known. Each hit is a call, a getppid, a signal and a USDT probe.
 *
 *   hits count N   3N hits from one caller, and N from another
 *   hits tight N   N calls of a function that does next to nothing
 *   hits serve     hits until its input ends. For each line, it makes 100 more and then prints
 *                  "right" or "wrong" for its sum so far, and the probe's semaphore
 */
#define _SDT_HAS_SEMAPHORES 1
#include <poll.h>
#include <signal.h>
#include <sys/sdt.h>

#include "common.h"

__attribute__((section(".probes"))) volatile unsigned short shop_sale_semaphore;
static long hits, sum, enabled;

FRAME long add(long a, long b) { return a + b; }

FRAME void hit(void) {
    sink += getppid();
    raise(SIGUSR1);
    if (shop_sale_semaphore) {
        STAP_PROBE1(shop, sale, hits);
        enabled++;
    }
    sum = add(sum, ++hits);
}

FRAME void often(long count) { while (count--) hit(); }
FRAME void seldom(long count) { while (count--) hit(); }

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    long count = argc > 2 ? atol(argv[2]) : 0;
    signal(SIGUSR1, SIG_IGN);
    /* Input in a buffer would be hidden from poll. */
    setvbuf(stdin, NULL, _IONBF, 0);
    begin();
    if (!strcmp(mode, "count")) {
        often(3 * count);
        seldom(count);
    } else if (!strcmp(mode, "tight")) {
        while (count--) sum = add(sum, ++hits);
    } else if (!strcmp(mode, "serve")) {
        for (struct pollfd input = {.events = POLLIN};;) {
            int is_asked = poll(&input, 1, 1);
            often(100);
            if (!is_asked) continue;
            if (getchar() == EOF) break;
            printf("%s %d\n", sum == hits * (hits + 1) / 2 ? "right" : "wrong", shop_sale_semaphore);
            fflush(stdout);
        }
    } else {
        fputs("usage: see the top of hits.c\n", stderr);
        return 2;
    }
    note("hits", hits);
    note("enabled", enabled);
    return finish();
}
