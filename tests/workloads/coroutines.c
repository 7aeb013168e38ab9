/* Spends 300 ms in a coroutine of makecontext's or, with -DBOOST, in a fiber of Boost.Context's. */
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>

static volatile unsigned long sink;
static char stack[1 << 16] __attribute__((aligned(16)));

__attribute__((noipa)) static void burn(void) {
    for (int i = 0; i < 200000; i++) sink += i;
}

static void coroutine(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC * 3 / 10; clock() < end;) burn();
    exit(0);
}

#ifdef BOOST
void *make_fcontext(void *top, size_t size, void (*entry)(void));
void jump_fcontext(void *to, void *argument);

int main(void) {
    jump_fcontext(make_fcontext(stack + sizeof stack, sizeof stack, coroutine), NULL);
}
#else
int main(void) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, coroutine, 0);
    return setcontext(&context);
}
#endif
