/*
 * Preloaded into the daemon and its runners by the tests. Call number FAULT_TURN of FAULT_KIND
 * fails, counted in the file FAULT_COUNTER across the processes whose names start with
 * FAULT_PROGRAM; with FAULT_KILLS the process dies there. The user UNKNOWN_UID cannot be looked up
 * while UNKNOWN_FILE exists, and every entry needs 100 KB. The wall clock is moved by the number of
 * seconds in CLOCK_JUMP_FILE.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

static const char *failing_kind, *jump_file;
static int64_t turn;
static _Atomic int64_t *counter;
static _Thread_local bool spared;

static __attribute__((constructor)) void set_up(void)
{
    jump_file = getenv("CLOCK_JUMP_FILE");
    const char *path = getenv("FAULT_COUNTER");
    const char *number = getenv("FAULT_TURN");
    const char *program = getenv("FAULT_PROGRAM");
    if (!path || !number || !program ||
        strncmp(program_invocation_short_name, program, strlen(program)) != 0)
        return;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    counter = mmap(NULL, sizeof(*counter), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    turn = strtoll(number, NULL, 10);
    failing_kind = getenv("FAULT_KIND");
}

static bool fails(const char *kind, int error)
{
    if (!failing_kind || spared || strcmp(kind, failing_kind) != 0 || ++*counter != turn)
        return false;
    if (getenv("FAULT_KILLS"))
        raise(SIGKILL);
    errno = error;
    return true;
}

static bool write_fails(int fd)
{
    struct stat file;
    return fd > STDERR_FILENO && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
           fails("write", ENOSPC);
}

int getpwuid_r(uid_t uid, struct passwd *resultbuf, char *buffer, size_t buflen,
               struct passwd **result)
{
    const char *unknown = getenv("UNKNOWN_UID"), *file = getenv("UNKNOWN_FILE");
    __typeof__(getpwuid_r) *real = dlsym(RTLD_NEXT, "getpwuid_r");

    *result = NULL;
    if (unknown && file && uid == strtoul(unknown, NULL, 10) && access(file, F_OK) == 0)
        return EIO;
    return unknown && buflen < 100000 ? ERANGE : real(uid, resultbuf, buffer, buflen, result);
}

void *malloc(size_t size)
{
    return fails("allocation", ENOMEM) ? NULL : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return fails("allocation", ENOMEM) ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return fails("allocation", ENOMEM) ? NULL : __libc_realloc(ptr, size);
}

/* glibc 2.36 crashes if an allocation fails while it first reads nsswitch.conf, as it does here. */
int getgrnam_r(const char *name, struct group *resultbuf, char *buffer, size_t buflen,
               struct group **result)
{
    spared = true;
    __typeof__(getgrnam_r) *real = dlsym(RTLD_NEXT, "getgrnam_r");
    int r = real(name, resultbuf, buffer, buflen, result);
    spared = false;
    return r;
}

ssize_t write(int fd, const void *buf, size_t n)
{
    return write_fails(fd) ? -1 : syscall(SYS_write, fd, buf, n);
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
    return write_fails(fd) ? -1 : syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fsync(int fd)
{
    return fails("sync", EIO) ? -1 : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return fails("sync", EIO) ? -1 : (int)syscall(SYS_fdatasync, fildes);
}

/* As under an emulator. The runner then forks, which is counted. */
int clone(int (*fn)(void *), void *child_stack, int flags, void *arg, ...)
{
    (void)fn, (void)child_stack, (void)flags, (void)arg;
    errno = EINVAL;
    return -1;
}

pid_t fork(void)
{
    __typeof__(fork) *real = dlsym(RTLD_NEXT, "fork");
    return fails("spawn", EAGAIN) ? -1 : real();
}

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *file_actions,
                const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
    __typeof__(posix_spawn) *real = dlsym(RTLD_NEXT, "posix_spawn");
    return fails("spawn", EAGAIN) ? EAGAIN : real(pid, path, file_actions, attrp, argv, envp);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*routine)(void *),
                   void *arg)
{
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    return fails("thread", EAGAIN) ? EAGAIN : real(thread, attr, routine, arg);
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int r = (int)syscall(SYS_clock_gettime, clock_id, tp);
    char text[32] = "";
    int fd = jump_file && clock_id == CLOCK_REALTIME ? open(jump_file, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0)
        tp->tv_sec += strtol(text, NULL, 10);
    if (fd >= 0)
        close(fd);
    return r;
}
