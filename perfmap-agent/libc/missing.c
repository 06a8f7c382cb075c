/* Defines the few functions that Rust's library and GCC's unwinder call, and that glibc 2.17 or musl lacks. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Nothing else in the JVM's process may come to use these. */
#define PRIVATE __attribute__((visibility("hidden")))

/* On 64-bit CPUs, `struct stat64` is the kernel's own. */
PRIVATE int stat64(const char *path, void *status) {
    return syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
}

PRIVATE int lstat64(const char *path, void *status) {
    return syscall(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

PRIVATE int fstat64(int descriptor, void *status) {
    return syscall(SYS_fstat, descriptor, status);
}

/* Where glibc's headers have this, GCC's unwinder asks it for the unwind tables of an address. */
#ifdef DLFO_EH_SEGMENT_TYPE
struct search {
    ElfW(Addr) address;
    struct dl_find_object *result;
};

static int holds(struct dl_phdr_info *library, size_t size, void *data) {
    struct search *search = data;
    int is_inside = 0;
    (void)size;
    *search->result = (struct dl_find_object){0};
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        ElfW(Addr) start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == DLFO_EH_SEGMENT_TYPE) {
            search->result->dlfo_eh_frame = (void *)start;
        }
        is_inside |= segment->p_type == PT_LOAD && search->address - start < segment->p_memsz;
    }
    return is_inside;
}

PRIVATE int _dl_find_object(void *address, struct dl_find_object *result) {
    struct search search = {(ElfW(Addr))address, result};
    return dl_iterate_phdr(holds, &search) ? 0 : -1;
}
#endif
