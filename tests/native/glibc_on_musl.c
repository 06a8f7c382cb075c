/* What a JDK that was built for glibc lacks on musl. With this, it stands in for one that was built for musl. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

unsigned __cpu_model[4];
int __cpu_indicator_init(void) { return 0; }
int __getpagesize(void) { return getpagesize(); }
void *__sched_cpualloc(size_t count) { return CPU_ALLOC(count); }
void __sched_cpufree(void *set) { free(set); }
char *__strdup(const char *text) { return strdup(text); }
void *__rawmemchr(const void *text, int wanted) { return strchrnul(text, wanted); }
int malloc_trim(size_t kept) { return kept * 0; }
void *dlvsym(void *library, const char *name, const char *version) { return version ? dlsym(library, name) : NULL; }

size_t __strftime_l(char *out, size_t size, const char *format, const struct tm *time, locale_t locale) {
    return strftime_l(out, size, format, time, locale);
}
