#include "runner/clone.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Only the pages that a child touches take memory. */
static char *stack_new(void)
{
    char *stack = mmap(NULL, CLONE_STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED)
        return NULL;
    mprotect(stack, (size_t)getpagesize(), PROT_NONE);
    return stack;
}

pid_t clone_start(struct clone *room, int (*run)(void *data), void *data)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    return -1; /* they cannot follow two processes in one memory */
#endif
    if (!room->stack && !(room->stack = stack_new()))
        return -1;
    room->is_shared = true;
    pid_t pid =
        clone(run, room->stack + CLONE_STACK_SIZE, CLONE_VM | CLONE_CHILD_CLEARTID | SIGCHLD, data,
              NULL, NULL, &room->is_shared);
    if (pid > 0)
        syscall(SYS_futex, &room->is_shared, FUTEX_WAIT, true, &(struct timespec){.tv_sec = 1});
    return pid;
}
