/* jit MS MAP: spends MS in each of two pieces of code that it writes to anonymous memory, at
 * 0x70000000 and 0x70000100. Unless MAP is empty, it first writes that text as its perf map.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static const unsigned char countdown[] = {
    0x55,                         /* push %rbp */
#ifdef NO_FRAME_POINTER
    0x48, 0x31, 0xed,             /* xor %rbp, %rbp */
#else
    0x48, 0x89, 0xe5,             /* mov %rsp, %rbp */
#endif
    0xb9, 0x00, 0x00, 0x10, 0x00, /* mov $0x100000, %ecx */
    0xff, 0xc9,                   /* dec %ecx */
    0x75, 0xfc,                   /* jnz back to dec */
    0x5d,                         /* pop %rbp */
    0xc3,                         /* ret */
};

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    if (*argv[2]) {
        char path[64];
        snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        if (!map || fputs(argv[2], map) < 0 || fclose(map)) return 1;
    }
    char *code = mmap((void *)0x70000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (code == MAP_FAILED) return 1;
    void (*first)(void) = (void (*)(void))memcpy(code, countdown, sizeof countdown);
    void (*second)(void) = (void (*)(void))memcpy(code + 0x100, countdown, sizeof countdown);
    while (clock() < 2 * atol(argv[1]) * (CLOCKS_PER_SEC / 1000)) first(), second();
    return 0;
}
