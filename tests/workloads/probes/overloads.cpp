// C++ functions that share their names. It says "ready", and blocks.
#include <cstdio>
#include <utility>

#define KEEP __attribute__((noipa, used))

volatile int sink;

namespace shop {
KEEP int price(int n) { return n + sink; }
KEEP int price(const char *text, double scale) { return *text * scale; }

template <typename T> struct Till {
    KEEP T tally(T n) const { return n * sink; }
    KEEP bool operator<(const Till &) const { return sink; }
};
template struct Till<int>;
template struct Till<long>;

template <int N> KEEP int shelf() { return N + sink; }
template <int... N> int shelves(std::integer_sequence<int, N...>) { return (shelf<N>() + ...); }

long stock[4];
} // namespace shop

int main() {
    sink = shop::shelves(std::make_integer_sequence<int, 65>());
    std::puts("ready");
    std::fflush(stdout);
    return std::getchar() == EOF;
}
