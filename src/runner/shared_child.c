#include "runner/shared_child.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Sanitizers cannot follow two processes in one memory. 32-bit machines differ in their futex(). */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__LP64__)

pid_t shared_child_start(struct shared_child *child UNUSED, int (*run)(void *data) UNUSED,
                         void *data UNUSED)
{
    return -1;
}

#else

#define RESET_PEAK_RSS "5"

/* Only the pages of the stack that a child touches take memory. */
static bool prepare(struct shared_child *child)
{
    if ((child->clear_refs = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC)) < 0)
        return false;
    char *stack = mmap(NULL, SHARED_CHILD_STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED) {
        close_fd(&child->clear_refs);
        return false;
    }
    mprotect(stack, (size_t)getpagesize(), PROT_NONE);
    child->stack = stack;
    return true;
}

pid_t shared_child_start(struct shared_child *child, int (*run)(void *data), void *data)
{
    /* The kernel counts this memory's peak, which an earlier job's input may have made, as the
     * child's. */
    if ((!child->stack && !prepare(child)) || write(child->clear_refs, RESET_PEAK_RSS, 1) < 0)
        return -1;
    child->futex = 1;
    pid_t pid = clone(run, child->stack + SHARED_CHILD_STACK_SIZE,
                      CLONE_VM | CLONE_CHILD_CLEARTID | SIGCHLD, data, NULL, NULL, &child->futex);
    if (pid > 0)
        syscall(SYS_futex, &child->futex, FUTEX_WAIT, 1, &(struct timespec){.tv_sec = 1});
    return pid;
}

#endif
