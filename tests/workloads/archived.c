/* archived FILE OFFSET...: loads the library that starts at each OFFSET of FILE, as Android's
 * loader does from an APK, and spends 200 ms in its entry point.
 * Built with -DENTRY=name, it is the library.
 */
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef ENTRY
__attribute__((noipa)) static long count(void) {
    volatile long sum = 0;
    for (int i = 0; i < 200000; i++) sum += i;
    return sum;
}

long ENTRY(void) { return count() + 1; }
#else
int main(int argc, char **argv) {
    for (int member = 2; member < argc; member++) {
        int file = open(argv[1], O_RDONLY);
        off_t start = atol(argv[member]);
        char *base = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        Elf64_Ehdr header;
        if (pread(file, &header, sizeof header, start) != sizeof header) return 1;
        for (int i = 0; i < header.e_phnum; i++) {
            Elf64_Phdr part;
            off_t at = start + header.e_phoff + i * sizeof part;
            if (pread(file, &part, sizeof part, at) < 0) return 1;
            size_t slack = part.p_offset % getpagesize();
            if (part.p_type == PT_LOAD && part.p_flags & PF_X)
                mmap(base + part.p_vaddr - slack, part.p_filesz + slack, PROT_READ | PROT_EXEC,
                     MAP_PRIVATE | MAP_FIXED, file, start + part.p_offset - slack);
        }
        for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;)
            ((long (*)(void))(base + header.e_entry))();
    }
    return 0;
}
#endif
