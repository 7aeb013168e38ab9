/* launch memfd PROGRAM ARG      runs PROGRAM from a memfd
 * launch overwrite LIB OTHER    runs LIB's `exported`, unloads it, and writes OTHER over it in place
 * launch touch LIB MS           loads LIB, later changes only its time, and runs its `exported`
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noipa)) static void afterwards(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC * 3 / 10; clock() < end;)
        for (int i = 0; i < 100000; i++) sink++;
}

static int copy(const char *path, int to) {
    return sendfile(to, open(path, O_RDONLY), NULL, 1 << 30) < 0 ? -1 : to;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    if (!strcmp(argv[1], "memfd"))
        return fexecve(copy(argv[2], memfd_create("image", 0)), argv + 2, environ);

    void *library = dlopen(argv[2], RTLD_NOW);
    if (!library) return 1;
    void (*exported)(long) = dlsym(library, "exported");
    if (!strcmp(argv[1], "touch")) {
        afterwards();
        if (utimensat(AT_FDCWD, argv[2], NULL, 0)) return 1;
        exported(atol(argv[3]));
        return 0;
    }
    exported(300);
    dlclose(library);
    if (copy(argv[3], open(argv[2], O_WRONLY | O_TRUNC)) < 0) return 1;
    afterwards();
    return 0;
}
