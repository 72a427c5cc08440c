/*
 * Macros, clocks and memory, for any thread.
 *
 * Allocation does not fail: a program out of memory says so and exits. Every promise already has
 * to hold across a sudden death, so that one tested path serves instead of a hundred rare ones.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define PRINTF(text, first) __attribute__((format(printf, text, first)))
#define UNUSED __attribute__((unused))
#define FRESH __attribute__((returns_nonnull, warn_unused_result))

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

#define AUTO_FREE __attribute__((cleanup(free_pointer)))
#define AUTO_CLOSE __attribute__((cleanup(close_fd)))

/* Adds a zeroed element to a heap array that only this macro has grown, and points at it. */
#define APPEND(array, count) ((array) = xgrow(array, count, sizeof(*(array))), &(array)[(count)++])

/* A copy of the value, on the heap. */
#define CLONE(...)                                                                                 \
    __extension__({                                                                                \
        __typeof__(__VA_ARGS__) *copy_ = xmalloc(sizeof(*copy_));                                  \
        *copy_ = (__VA_ARGS__);                                                                    \
        copy_;                                                                                     \
    })

/* Moves a pointer out of its variable. */
#define TAKE(pointer)                                                                              \
    __extension__({                                                                                \
        __typeof__(pointer) taken = (pointer);                                                     \
        (pointer) = NULL;                                                                          \
        taken;                                                                                     \
    })

_Noreturn void out_of_memory(void);
/* The functions below exit when memory runs out. After this, they first try again for a while. */
void wait_for_memory(int seconds);
FRESH void *xmalloc(size_t size);
FRESH void *xcalloc(size_t count, size_t size);
FRESH void *xrealloc(void *memory, size_t size);
FRESH void *xgrow(void *array, size_t count, size_t size);
FRESH char *xstrdup(const char *text);
FRESH char *xstrndup(const char *text, size_t size);
FRESH char *xvasprintf(const char *format, va_list arguments) PRINTF(1, 0);
FRESH char *xasprintf(const char *format, ...) PRINTF(1, 2);

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

/* As fmax() and fmin(), which pass over a NAN. With those, every `tpool` would have to load libm.
 */
static inline double larger(double a, double b)
{
    return a > b || __builtin_isnan(b) ? a : b;
}

static inline double smaller(double a, double b)
{
    return a < b || __builtin_isnan(b) ? a : b;
}

/* Replaces *message, and returns `code`: `return explain(why, -EINVAL, "...")`. */
int explain(char **message, int code, const char *format, ...) PRINTF(3, 4);

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
void close_fd(int *fd);
/* As TAKE(), for a descriptor. */
int take_fd(int *fd);
int write_all(int fd, const void *data, size_t size);
/* To a file that exists, such as a cgroup's. */
int write_file(int directory, const char *path, const char *format, ...) PRINTF(3, 4);
/* Gives -EPIPE if the input ends first. */
int read_all(int fd, void *data, size_t size);
/* A file in memory, which a job can read at its own pace. Gives -1 and errno on failure. */
int memfd_holding(const void *data, size_t size);
/* A file without a name, in $TMPDIR. Gives a negative errno on failure. */
int temporary_file(void);
/* Raises the soft limit on descriptors to the hard one, and returns it. */
size_t raise_fd_limit(void);

double clock_seconds(clockid_t clock);
struct timespec to_timespec(double seconds);
/* The timeout for poll() that ends at `deadline`, which may be infinite, on CLOCK_MONOTONIC. */
int poll_timeout(double deadline);

uint64_t hash_bytes(const void *data, size_t size);
uint64_t random_bits(void);
