// Calls that a return probe would break, and ones that are hard to find. Each mode makes 20 calls,
// and notes a "result" that no probe may change.
//
//   control method | library | recurse | throw | jump | swap | backtrace
#include <execinfo.h>
#include <setjmp.h>
#include <ucontext.h>

#include <stdexcept>

extern "C" {
#include "common.h"
int look_up(int key);
}

namespace shop {
struct Till {
    long total = 0;
    FRAME void tally(long price) { nap(5000); total += price; }
};
}

static long result;
static jmp_buf landing;
static ucontext_t scheduler, coroutine;

extern "C" {
FRAME long recurse(int depth) {
    burn(250);
    long sum = depth ? depth + recurse(depth - 1) : 0;
    burn(250);
    return sum;
}

// Every other call of these two returns as usual.
FRAME void thrower(int round) {
    TIMED("thrower", burn(5000));
    if (round % 2) throw std::runtime_error("declined");
}

FRAME void jumper(int round) {
    TIMED("jumper", burn(5000));
    if (round % 2) longjmp(landing, 1);
}

FRAME void yielder(void) { burn(2000); swapcontext(&coroutine, &scheduler); result += 3; }
FRAME void run_coroutine(void) { for (;;) yielder(); }

// Return addresses are given from this function's start, so they are the same in every run.
FRAME void tracer(void) {
    void *frames[16];
    result += backtrace(frames, 16);
    result += ((char *)frames[1] - (char *)tracer) & 0xffffffff;
    burn(2000);
    sink++;
}

FRAME void play(const char *mode, int round) {
    if (!strcmp(mode, "method")) {
        shop::Till till;
        TIMED("shop::Till::tally", till.tally(round));
        result += till.total;
    } else if (!strcmp(mode, "library")) {
        TIMED("look_up", result += look_up(round));
    } else if (!strcmp(mode, "recurse")) {
        TIMED("recurse", result += recurse(19));
    } else if (!strcmp(mode, "throw")) {
        try { thrower(round); } catch (const std::runtime_error &error) { result += strlen(error.what()); }
    } else if (!strcmp(mode, "jump")) {
        if (setjmp(landing)) result += 7;
        else jumper(round);
    } else if (!strcmp(mode, "swap")) {
        swapcontext(&scheduler, &coroutine);
    } else if (!strcmp(mode, "backtrace")) {
        tracer();
    } else {
        fputs("usage: see the top of control.cpp\n", stderr);
        exit(2);
    }
    afterwards(20000);
    sink++;
}
}

int main(int argc, char **argv) {
    static char stack[1 << 18];
    getcontext(&coroutine);
    coroutine.uc_stack.ss_sp = stack;
    coroutine.uc_stack.ss_size = sizeof stack;
    makecontext(&coroutine, run_coroutine, 0);
    begin();
    for (int round = 0; round < 20; round++) play(argc > 1 ? argv[1] : "", round);
    note("result", result);
    return finish();
}
