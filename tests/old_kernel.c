/*
 * Preloaded by the tests, to make the kernel look like Linux 4.18 in a sandbox. Newer system calls
 * fail with ENOSYS, in this process and all that descend from it. /proc lists no children. With
 * REFUSE_WITH_EPERM they fail as under an old Docker.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* That is pidfd_send_signal, on every architecture. */
#define FIRST_NEWER_CALL 424
/* glibc makes no thread if this one fails in another way. */
#define CLONE3 435

static __attribute__((constructor)) void refuse_newer_calls(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CLONE3, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_NEWER_CALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K,
                 SECCOMP_RET_ERRNO | (getenv("REFUSE_WITH_EPERM") ? EPERM : ENOSYS)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(steps) / sizeof(steps[0]), steps};

    if (syscall(FIRST_NEWER_CALL, -1, 0, NULL, 0) < 0 && errno != EBADF)
        return;
    if ((geteuid() != 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
        abort();
}

static const char *hidden(const char *path)
{
    return strncmp(path, "/proc/", 6) == 0 && strstr(path, "/children") ? "/proc/absent" : path;
}

int access(const char *name, int type)
{
    return (int)syscall(SYS_faccessat, AT_FDCWD, hidden(name), type);
}

int openat64(int fd, const char *file, int oflag, ...)
{
    va_list rest;

    va_start(rest, oflag);
    mode_t mode = __OPEN_NEEDS_MODE(oflag) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return (int)syscall(SYS_openat, fd, hidden(file), oflag, mode);
}
