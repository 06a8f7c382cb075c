// Leaks native memory, and makes garbage beside that: as a JNI library for Leaks.java, or as a program of its own.
#define _GNU_SOURCE
#include <fcntl.h>
#include <jni.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noinline, noipa))

static void *volatile sink;

static APART void touch(void *block, size_t size) {
    sink = memset(block, 1, size);
}

APART void *decode_frame(size_t size) {
    void *block = malloc(size);
    touch(block, size);
    return block;
}

JNIEXPORT void JNICALL Java_Leaks_decode(JNIEnv *env, jclass cls, jint size, jboolean frees) {
    (void) env, (void) cls;
    void *block = decode_frame(size);
    if (frees) free(block);
    sink = NULL;
}

JNIEXPORT void JNICALL Java_Leaks_churn(JNIEnv *env, jclass cls, jint size, jint times) {
    (void) env, (void) cls;
    for (int i = 0; i < times; i++) {
        sink = malloc(size);
        free(sink);
    }
}

// By glibc's own count.
JNIEXPORT jlong JNICALL Java_Leaks_allocated(JNIEnv *env, jclass cls) {
    (void) env, (void) cls;
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

enum { ROUNDS = 80, SIZE = 24 * 1024, LARGE = 256 * 1024 };

// Each way is used twice, and only the first block is freed.
#define WAY(name, allocate, release)                         \
    static APART void name(void) {                           \
        for (volatile int i = 0; i < 2; i++) {               \
            void *block = NULL;                              \
            allocate;                                        \
            touch(block, 64);                                \
            if (i == 0) release;                             \
        }                                                    \
    }

WAY(by_malloc, block = malloc(SIZE), free(block))
WAY(by_large_malloc, block = malloc(LARGE), free(block))
WAY(by_calloc, block = calloc(SIZE / 8, 8), free(block))
WAY(by_realloc, block = realloc(sink = malloc(SIZE / 2), SIZE), free(block))
WAY(by_aligned_alloc, block = aligned_alloc(64, SIZE), free(block))
WAY(by_posix_memalign, if (posix_memalign(&block, 64, SIZE)) abort(), free(block))
WAY(by_mmap, block = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), munmap(block, SIZE))

// It is never unmapped either, but the kernel can take its pages back.
static APART void map_a_file(void) {
    sink = mmap(NULL, 1 << 30, PROT_READ, MAP_SHARED, open("/proc/self/exe", O_RDONLY), 0);
}

int main(void) {
    puts("ready");
    fflush(stdout);
    getchar();
    for (int round = 0; round < ROUNDS; round++) {
        by_malloc(), by_large_malloc(), by_calloc(), by_realloc(), by_aligned_alloc(), by_posix_memalign(), by_mmap();
        usleep(32000);  // Slowly enough for every call to be sampled.
    }
    map_a_file();
    printf("each=%d\nlarge=%d\ndone\n", ROUNDS * SIZE, ROUNDS * LARGE);
    fflush(stdout);
    getchar();
}
