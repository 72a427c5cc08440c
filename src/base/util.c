#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sysexits.h>
#include <unistd.h>

void out_of_memory(void)
{
    fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
    _exit(EX_OSERR);
}

static int memory_patience;

void wait_for_memory(int seconds)
{
    memory_patience = seconds;
}

#define MUST(allocation)                                                                           \
    __extension__({                                                                                \
        void *granted;                                                                             \
        for (int waited = 0; !(granted = (allocation)); waited++) {                                \
            if (waited == memory_patience * 100)                                                   \
                out_of_memory();                                                                   \
            usleep(10000);                                                                         \
        }                                                                                          \
        granted;                                                                                   \
    })

void *xmalloc(size_t size)
{
    return MUST(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return MUST(calloc(count ? count : 1, size));
}

void *xrealloc(void *memory, size_t size)
{
    return MUST(realloc(memory, size ? size : 1));
}

/* The capacity is the next power of two, so it need not be kept. */
void *xgrow(void *array, size_t count, size_t size)
{
    if ((count & (count - 1)) == 0)
        array = MUST(reallocarray(array, count ? 2 * count : 1, size));
    memset((char *)array + count * size, 0, size);
    return array;
}

char *xstrdup(const char *text)
{
    return MUST(strdup(text));
}

char *xstrndup(const char *text, size_t size)
{
    return MUST(strndup(text, size));
}

static PRINTF(1, 0) char *try_format(const char *format, va_list arguments)
{
    va_list copy;
    va_copy(copy, arguments);
    char *text;
    int size = vasprintf(&text, format, copy);
    va_end(copy);
    return size < 0 ? NULL : text;
}

char *xvasprintf(const char *format, va_list arguments)
{
    return MUST(try_format(format, arguments));
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    return text;
}

int explain(char **message, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    free(*message);
    *message = text;
    return code;
}

void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

int write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (n < 0)
            return -errno;
        done += (size_t)n;
    }
    return 0;
}

int write_file(int directory, const char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);

    AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : write_all(fd, text, strlen(text));
}

int read_all(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));
        if (n <= 0)
            return n < 0 ? -errno : -EPIPE;
        done += (size_t)n;
    }
    return 0;
}

int memfd_holding(const void *data, size_t size)
{
    int fd = memfd_create("stdin", MFD_CLOEXEC);
    if (fd >= 0 && (write_all(fd, data, size) < 0 || lseek(fd, 0, SEEK_SET) < 0))
        close_fd(&fd);
    return fd;
}

int temporary_file(void)
{
    const char *directory = getenv("TMPDIR");
    AUTO_FREE char *path =
        xasprintf("%s/tpool-XXXXXX", directory && *directory ? directory : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    unlink(path);
    return fd;
}

size_t raise_fd_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return (size_t)limit.rlim_cur;
}

double clock_seconds(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct timespec to_timespec(double seconds)
{
    if (sizeof(time_t) < sizeof(int64_t) && seconds > INT32_MAX)
        seconds = INT32_MAX;
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

int poll_timeout(double deadline)
{
    double left = (deadline - clock_seconds(CLOCK_MONOTONIC)) * 1000;
    if (left >= INT_MAX)
        return deadline > 1e300 ? -1 : INT_MAX;
    return left > 0 ? (int)left + 1 : 0;
}

/* FNV-1a. Journals and the store hold its results, so it cannot change. */
uint64_t hash_bytes(const void *data, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return hash;
}

uint64_t random_bits(void)
{
    uint64_t bits;
    if (TEMP_FAILURE_RETRY(getrandom(&bits, sizeof(bits), 0)) != sizeof(bits))
        abort();
    return bits;
}
