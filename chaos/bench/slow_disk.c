/* Preloaded into a server, this makes each fsync and fdatasync take longer.
 * slow_disk.py shares a small file with it, so the delay can change without a restart. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile struct { uint64_t delay_ns, slowed; } *shared;

__attribute__((constructor)) static void attach(void) {
    const char *path = getenv("SLOW_DISK_FILE");
    int fd = path ? open(path, O_RDWR) : -1;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED) { /* Carrying on would pass a quick disk off as a slow one. */
        perror("slow_disk.c cannot map $SLOW_DISK_FILE");
        _exit(1);
    }
    close(fd);
}

static int slowly(long call, int fd) {
    uint64_t ns = shared->delay_ns;
    if (ns) {
        struct timespec left = {ns / 1000000000, ns % 1000000000};
        while (nanosleep(&left, &left) && errno == EINTR) {}
        __atomic_add_fetch(&shared->slowed, 1, __ATOMIC_RELAXED);
    }
    return syscall(call, fd);
}

int fsync(int fd) { return slowly(SYS_fsync, fd); }
int fdatasync(int fd) { return slowly(SYS_fdatasync, fd); }
