// Built without frame pointers. Spends the given milliseconds of CPU in itself, and as many in a library
// that it loads only then.
#include <dlfcn.h>
#include <cstdlib>
#include <ctime>

namespace tower {
volatile unsigned long sink;

__attribute__((noinline)) void top(long millis) {
    for (clock_t end = clock() + millis * CLOCKS_PER_SEC / 1000; clock() < end;) {
        for (int i = 0; i < 50000; i++) sink = sink * 31 + i;
    }
}

template <int floor> __attribute__((noinline)) void climb(long millis) {
    if constexpr (floor == 0) top(millis); else climb<floor - 1>(millis);
    sink = floor;
}
}  // namespace tower

#ifdef PLUGIN
extern "C" void plugin(long millis) {
    tower::top(millis);
    tower::sink = 0;
}
#else
int main(int, char **argv) {
    tower::climb<2>(atol(argv[1]));
    reinterpret_cast<void (*)(long)>(dlsym(dlopen(argv[2], RTLD_NOW), "plugin"))(atol(argv[1]));
    return 0;
}
#endif
