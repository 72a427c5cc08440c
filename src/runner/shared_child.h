/*
 * A child that shares the runner's memory until it executes its program, which saves a quarter of
 * what a short job costs. vfork() would too, but would suspend the runner for as long as the child
 * hangs on a dead mount or is stopped by its user. Here the runner waits a second at most.
 *
 * After that second the two run side by side. So the child must not allocate, what it reads must
 * stay as it is until it has ended, and errno may then be the other's.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

#define SHARED_CHILD_STACK_SIZE (2 * MIB)

/* For one child at a time. It starts as all zeroes. */
struct shared_child {
    char *stack;
    int clear_refs;      /* the runner's file of that name in /proc */
    _Atomic pid_t futex; /* the kernel clears it when the child leaves this memory */
};

/* Gives the child's pid; or -1, as under an emulator, and then fork() may still work. */
pid_t shared_child_start(struct shared_child *child, int (*run)(void *data), void *data);
