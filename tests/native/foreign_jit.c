/* A runtime that is not HotSpot: it generates code, names it in a perf map, and tells of any SIGQUIT. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t signals;

static void count(int signal) { signals += signal == SIGQUIT; }

/* With an argument, it ends lines with bare CRs, and soon deletes its map and exits. */
int main(int words, char **unused) {
#ifdef __aarch64__
    /* stp x29, x30, [sp, -16]!; mov x29, sp; mov w1, 0x400000; again: subs w1, w1, 1; b.ne again; ldp x29, x30, [sp], 16; ret */
    static const unsigned loop[] = {0xa9bf7bfd, 0x910003fd, 0x52a00801, 0x71000421, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
    /* push rbp; mov rbp, rsp; mov ecx, 0x400000; again: dec ecx; jnz again; pop rbp; ret */
    static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xe5, 0xb9, 0, 0, 0x40, 0, 0xff, 0xc9, 0x75, 0xfc, 0x5d, 0xc3};
#endif
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof loop);
    __builtin___clear_cache(code, (char *)code + sizeof loop);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    if (words > 1) {
        fprintf(map, "10 8 first\r%p %zx JS:*spin app.js:3\r", code, sizeof loop);
    } else {
        /* As OpenJ9 does: a method's signature and how far it is optimised, once for each time that it is compiled. */
        fprintf(map, "%lX %zX shop/Orders.total(Ljava/util/List;)J_warm\n", (unsigned long)code + 64, sizeof loop);
        fprintf(map, "%lX %zX shop/Orders.total(Ljava/util/List;)J_scorching\n", (unsigned long)code, sizeof loop);
    }
    fclose(map);
    if (words > 1 && unused) {
        while (clock() < CLOCKS_PER_SEC / 25) ((void (*)(void))code)();
        return unlink(path);
    }
    signal(SIGQUIT, count);
    puts("ready");
    fflush(stdout);
    for (struct pollfd input = {0, POLLIN, 0}; poll(&input, 1, 0) == 0;) ((void (*)(void))code)();
    printf("signals=%d\ndone\n", signals);
    return 0;
}
