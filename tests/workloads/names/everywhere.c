/* Preloaded into a position-independent program, this reads offsets in it from the file that
 * $ADDRESSES names, and faults a page with each as a caller in its chain of frame pointers. Then it
 * ends the program.
 */
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define CALLERS 400

struct frame {
    struct frame *outer;
    unsigned long return_address;
};

__attribute__((noipa)) static void fault_under(struct frame *callers) {
    volatile char *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    volatile struct frame *own = __builtin_frame_address(0);
    struct frame *outer = own->outer;
    own->outer = callers;
    *page = 1;
    own->outer = outer;
}

__attribute__((constructor)) static void visit(void) {
    unsigned long base = getauxval(AT_PHDR) - sizeof(ElfW(Ehdr)), offset;
    FILE *addresses = fopen(getenv("ADDRESSES"), "r");
    while (!feof(addresses)) {
        struct frame callers[CALLERS + 1] = {0};
        /* A return address stands for the byte before it. */
        for (int i = 0; i < CALLERS && fscanf(addresses, "%lx", &offset) == 1; i++)
            callers[i] = (struct frame){&callers[i + 1], base + offset + 1};
        fault_under(callers);
        usleep(2000);
    }
    _exit(0);
}
