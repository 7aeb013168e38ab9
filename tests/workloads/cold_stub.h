/* A PLT stub is so quick that, on some CPUs, a whole run passes without a sample in it. One whose
 * page is not mapped takes a page fault, which is long enough. Only x86-64 does this here.
 */
#include <sys/mman.h>

#ifdef __x86_64__
/* For the caller: if it shared the stub's page, it would take the fault itself. */
#define ON_ITS_OWN_PAGE __attribute__((section(".text.own_page"), noinline))
__asm__(".pushsection .text.own_page, 1, \"ax\"\n.balign 4096\n.popsection");

#define UNMAP_STUB(function)                                      \
    do {                                                          \
        unsigned long stub;                                       \
        __asm__("lea " #function "@PLT(%%rip), %0" : "=r"(stub)); \
        madvise((void *)(stub & -4096UL), 4096, MADV_DONTNEED);   \
    } while (0)
#else
#define ON_ITS_OWN_PAGE
#define UNMAP_STUB(function) (void)0
#endif
