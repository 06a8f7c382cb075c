/* For LD_AUDIT. Leaves the JVM's library mapped but not relocated for two seconds, as a cold disk or a CPU limit can. */
#define _GNU_SOURCE
#include <link.h>
#include <string.h>
#include <time.h>

unsigned la_version(unsigned version) { return version; }

unsigned la_objopen(struct link_map *library, Lmid_t space, uintptr_t *cookie) {
    (void)space, (void)cookie;
    if (strstr(library->l_name, "libjvm.so"))
        for (clock_t end = clock() + 2 * CLOCKS_PER_SEC; clock() < end;) {
        }
    return 0;
}
