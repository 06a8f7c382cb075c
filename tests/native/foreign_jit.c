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
    /* push rbp; mov rbp, rsp; mov ecx, 0x400000; again: dec ecx; jnz again; pop rbp; ret */
    static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xe5, 0xb9, 0, 0, 0x40, 0, 0xff, 0xc9, 0x75, 0xfc, 0x5d, 0xc3};
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof loop);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, words > 1 ? "10 8 first\r%p %zx JS:*spin app.js:3\r" : "%p %zx JS:*spin app.js:3\r\n", code, sizeof loop);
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
