/* Gives another process's perf events a period of its own choosing, as a machine whose ticks go missing would. */
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **words) {
    if (count != 3) return 2;
    uint64_t period = strtoull(words[2], NULL, 10);
    int process = syscall(SYS_pidfd_open, atoi(words[1]), 0), changed = 0;
    for (int fd = 0; fd < 4096; fd++) {
        char path[64], kind[64] = "";
        snprintf(path, sizeof path, "/proc/%s/fd/%d", words[1], fd);
        if (readlink(path, kind, sizeof kind - 1) > 0 && strstr(kind, "[perf_event]"))
            changed += ioctl(syscall(SYS_pidfd_getfd, process, fd, 0), PERF_EVENT_IOC_PERIOD, &period) == 0;
    }
    return changed == 0;
}
