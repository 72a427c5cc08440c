/* Running tasks that wait for tasks which cannot start until one of them has ended. Pure. */
#pragma once

#include "sched/lending.h"

struct deadlock {
    struct task *task; /* the queued one that has to fail, or NULL */
    struct want lack;
};

/* It picks a child of the youngest waiter that holds some of what that child lacks. */
struct deadlock deadlock_find(struct sched *sched);

/* What the queued task could not have while the worker's task runs; its `amount` is 0 if nothing.
 */
struct want deadlock_between(const struct task *task, const struct sched_worker *worker);
