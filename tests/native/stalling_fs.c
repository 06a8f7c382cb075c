/* Serves one file over FUSE, under any name. After a line of input, it takes requests and answers none. */
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define THE_FILE 2

static int device, file;
static char request[1 << 17], data[1 << 20];

static void answer(int error, void *body, size_t size) {
    struct fuse_out_header head = {sizeof head + size, error, ((struct fuse_in_header *)request)->unique};
    struct iovec parts[] = {{&head, sizeof head}, {body, size}};
    if (writev(device, parts, 2) < 0) perror("writev");
}

static struct fuse_attr attributes(uint64_t node) {
    off_t size = lseek(file, 0, SEEK_END);
    return (struct fuse_attr){.ino = node, .size = size, .nlink = 1, .mode = 0755 | (node == THE_FILE ? S_IFREG : S_IFDIR)};
}

static void serve(void) {
    struct fuse_in_header *head = (void *)request;
    struct fuse_read_in *reading = (void *)(head + 1);
    switch (head->opcode) {
    case FUSE_INIT:
        return answer(0, &(struct fuse_init_out){.major = 7, .minor = 26, .max_write = 4096}, sizeof(struct fuse_init_out));
    case FUSE_LOOKUP:
        return answer(0, &(struct fuse_entry_out){.nodeid = THE_FILE, .attr = attributes(THE_FILE)}, sizeof(struct fuse_entry_out));
    case FUSE_GETATTR:
        return answer(0, &(struct fuse_attr_out){.attr = attributes(head->nodeid)}, sizeof(struct fuse_attr_out));
    case FUSE_OPEN:
        return answer(0, &(struct fuse_open_out){.open_flags = FOPEN_KEEP_CACHE}, sizeof(struct fuse_open_out));
    case FUSE_READ:
        return answer(0, data, pread(file, data, reading->size, reading->offset));
    case FUSE_FLUSH:
    case FUSE_RELEASE:
        return answer(0, NULL, 0);
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        return;
    default:
        return answer(-38, NULL, 0);
    }
}

/* The arguments are the file and the mount point. It ends with its input. */
int main(int count, char **words) {
    char options[128], line[16];
    device = open("/dev/fuse", O_RDWR);
    file = count == 3 ? open(words[1], O_RDONLY) : -1;
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);
    if (file < 0 || mount("stalling", words[2], "fuse", 0, options) != 0) return perror("mount"), 1;
    puts("mounted");
    fflush(stdout);
    struct pollfd sources[] = {{0, POLLIN, 0}, {device, POLLIN, 0}};
    for (int is_stalled = 0; poll(sources, 2, -1) > 0;) {
        if (sources[0].revents) {
            if (read(0, line, sizeof line) <= 0) break;
            is_stalled = puts("stalled") >= 0 && fflush(stdout) == 0;
        } else if (read(device, request, sizeof request) > 0 && !is_stalled) {
            serve();
        }
    }
    return 0;
}
