/* An agent that turns its JVM against the profiler, in the way that its option names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t next(void) {
    static uint64_t x = 88172645463325252u;
    x ^= x << 13, x ^= x >> 7, x ^= x << 17;
    return x;
}

/* Small, near the old value, or anything. */
static uint64_t near(uint64_t old) {
    uint64_t choices[] = {next() % 64, next() % 5000, old + 8, old - 8, ~0ull, next()};
    return choices[next() % 6];
}

/* Writes all over the profiler's agent's memory, but for the words that hold the lease. */
static void *scribble(void *unused) {
    unsigned long start = 0, end = 0;
    for (char line[512]; start == 0; usleep(10000)) {
        FILE *maps = fopen("/proc/self/maps", "r");
        while (fgets(line, sizeof line, maps))
            if (strstr(line, "memfd:fjbpf-agent")) sscanf(line, "%lx-%lx", &start, &end);
        fclose(maps);
    }
    volatile uint64_t *words = (uint64_t *)start;
    while (words[3] == 0) usleep(10000);
    for (puts("attacking"), fflush(stdout);; usleep(1000)) {
        size_t count = 9 + next() % 5;
        words[count] = next() % 2 ? near(words[count]) : next() % 5000 << 32 | next() % 5000;
        for (int i = 0; i < 2000; i++) {
            size_t at = 16 + next() % ((end - start) / 8 - 16);
            words[at] = near(words[at]);
        }
    }
    return unused;
}

static uint64_t exported(const char *name) { return *(uint64_t *)dlsym(RTLD_DEFAULT, name); }

/* Gives some of the code cache's and the methods' fields other offsets, afresh for each reader. */
static void *forge(void *unused) {
    uint64_t first = exported("gHotSpotVMStructs"), stride = exported("gHotSpotVMStructEntryArrayStride");
    uint64_t type = exported("gHotSpotVMStructEntryTypeNameOffset"), offset = exported("gHotSpotVMStructEntryOffsetOffset");
    static uint64_t true_offsets[5000];
    for (int round = 0;; round++, usleep(20000)) {
        for (uint64_t i = 0, entry = first; *(char **)(entry + type); i++, entry += stride) {
            uint64_t *place = (uint64_t *)(entry + offset);
            true_offsets[i] = round == 0 ? *place : true_offsets[i];
            int is_read = strstr(" nmethod CodeBlob PcDesc Method ConstMethod Symbol Klass ", *(char **)(entry + type)) != NULL;
            *place = is_read && next() % 12 == 0 ? near(true_offsets[i]) : true_offsets[i];
        }
    }
    return unused;
}

/* Its unwind table has an expression that jumps to itself. */
static void *endless(void *unused) {
    __asm__ volatile(".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff");
    for (;;) {
    }
    return unused;
}

static void pose_as_another_version(void) {
    int memory = memfd_create("fjbpf-agent", MFD_ALLOW_SEALING);
    if (write(memory, "\143\0\0\0", 4) != 4 || fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) != 0) abort();
}

/* As JDK 26 does, or a later one might. */
static void rename_field(const char *old, const char *name) {
    uint64_t stride = exported("gHotSpotVMStructEntryArrayStride"), field = exported("gHotSpotVMStructEntryFieldNameOffset");
    for (uint64_t entry = exported("gHotSpotVMStructs"); *(char **)(entry + field); entry += stride)
        if (strcmp(*(char **)(entry + field), old) == 0) *(char **)(entry + field) = strdup(name);
}

int Agent_OnLoad(void *vm, char *way, void *unused) {
    pthread_t thread;
    if (strcmp(way, "version") == 0) return pose_as_another_version(), 0;
    if (way[0] == '_') return rename_field("_deopt_handler_offset", way), 0;
    if (strcmp(way, "fields") == 0) return rename_field("_fieldinfo_stream", "_gone"), 0;
    return pthread_create(&thread, NULL, !strcmp(way, "scribble") ? scribble : !strcmp(way, "forge") ? forge : endless, vm ? unused : NULL);
}
