/*
 * Starts a child that shares the runner's memory until it executes its program, which saves a third
 * of what a short job costs. vfork() would too, but would suspend the runner for as long as the
 * child hangs on a dead mount or is stopped by its user. Here the runner waits a second at most.
 *
 * After that second the two run side by side. So the child must not allocate, what it reads must
 * stay as it is until it has ended, and errno may then be the other's.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "base/util.h"

#define CLONE_STACK_SIZE (2 * MIB)

/* For one child at a time. */
struct clone {
    char *stack;
    _Atomic pid_t is_shared; /* the kernel clears it */
};

/* Gives the child's pid; or -1, as under an emulator, and then fork() may still work. */
pid_t clone_start(struct clone *room, int (*run)(void *data), void *data);
