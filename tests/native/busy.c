/* Says that it is ready, and then keeps a CPU busy. */
#include <stdio.h>

__attribute__((noinline)) void keep_busy(void) {
    for (volatile unsigned long step = 0;; step++) {}
}

int main(void) {
    puts("ready");
    fflush(stdout);
    keep_busy();
}
