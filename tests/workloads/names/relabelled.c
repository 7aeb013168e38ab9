/* Spends 40 ms in each of the functions that -DFUNCTIONS='F(0, "symbol") F(1, ...)' lists. */
#include <time.h>

#ifndef FUNCTIONS
#define FUNCTIONS F(0, "plain")
#endif

static volatile unsigned long sink;

#define F(number, symbol)                                  \
    void function##number(void) __asm__("\"" symbol "\""); \
    __attribute__((noipa)) void function##number(void) {   \
        for (int i = 0; i < 200000; i++) sink += i;        \
    }
FUNCTIONS
#undef F

int main(void) {
#define F(number, symbol) \
    for (clock_t end = clock() + CLOCKS_PER_SEC / 25; clock() < end;) function##number();
    FUNCTIONS
    return 0;
}
