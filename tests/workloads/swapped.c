/* swapped FIRST SECOND: loads each library in turn at the same address, and runs it for about 3 ms.
 * With -DENTRY=NAME, it builds as such a library.
 */
#include <dlfcn.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

#ifdef ENTRY
void ENTRY(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 333; clock() < end;)
        for (int i = 0; i < 20000; i++) sink += i;
}
#else
static inline __attribute__((always_inline)) void visit(const char *path, const char *name) {
    static void *home;
    void *library = dlopen(path, RTLD_NOW), *entry = dlsym(library, name);
    if (!entry || (home && entry != home)) _exit(1);
    home = entry;
    /* Nothing foretells the first swap, so a sample right after it can take the old name. */
    if (sink == 1) usleep(200000);
    if (sink++ > 1) ((void (*)(void))entry)();
    dlclose(library);
}

__attribute__((noipa)) static void visit_left(const char *path) { visit(path, "left"); }

__attribute__((noipa)) static void visit_right(const char *path) { visit(path, "right"); }

int main(int argc, char **argv) {
    while (argc == 3 && clock() < CLOCKS_PER_SEC) {
        visit_left(argv[1]);
        visit_right(argv[2]);
    }
    return argc != 3;
}
#endif
