// Leaks 100 MiB with `new` while ten times that comes and goes, in pieces of the size that its
// argument gives. With another it then catches `bad_alloc`, which a return probe on `new` would
// make fatal.

#include <cstdio>
#include <cstdlib>
#include <new>

struct alignas(256) Aligned {
    char bytes[1 << 16];
};

static void *volatile sink;

[[gnu::noipa]] static void leak(long size) { sink = new char[size]; }

[[gnu::noipa]] static void harmless(long size) {
    sink = new char[size];
    delete[] static_cast<char *>(sink);
}

[[gnu::noipa]] static void other_forms() {
    sink = new Aligned;
    delete static_cast<Aligned *>(sink);
    sink = operator new(1 << 16, std::nothrow);
    operator delete(sink, 1 << 16);
}

int main(int count, char **arguments) {
    long size = std::atol(arguments[1]);
    for (long round = 0; round < (100 << 20) / size; round++) {
        for (int each = 0; each < 5; each++) harmless(2 * size);
        leak(size);
    }
    for (int round = 0; round < 16; round++) other_forms();
    if (count < 3) return 0;
    try {
        leak(1L << 60);
    } catch (const std::bad_alloc &) {
        std::puts("caught");
    }
}
