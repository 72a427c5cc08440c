/* Asking the scheduler why a task waits, and what a change would do. No question changes the
 * schedule. Pure. */
#pragma once

#include "sched/task.h"

struct outlook {
    bool drained;
    const struct task_limit *limit;  /* that it waits for, or NULL */
    enum cap cap;                    /* the same, or CAP_COUNT */
    const struct task *cap_kept_for; /* its user's earlier task, if that is why */
    const struct amounts *request;

    bool fits; /* these two count what preemptible tasks have as free, unless it is one */
    bool has_worker;
    const struct task *yields_to; /* the promised task that it would delay, or NULL */
    bool preempting;              /* some preemptible tasks are ending */
    bool promised;
    double expected_at; /* or INFINITY */
};

/* For a queued task. Whether it may wait for more than a worker of a busy pool. */
bool sched_is_constrained(const struct task *task);
/* Whether a pool that is not paused has a task, or lacks a handler, that needs that resource. */
bool sched_is_wanted(const struct sched *sched, const struct resource *resource);
/* The members up to `request`, which take no search. */
struct outlook sched_restraints(const struct task *task, double now);
struct outlook sched_outlook(const struct task *task, struct instant now);
/* Adds a pointer to each task that is first in line, for resources or for a worker, in order. */
void sched_list_next(const struct sched *sched, struct instant now, struct buffer *tasks);
/* The promised task that would start later if a running one had this timeout, or NULL. */
const struct task *sched_delayed_by(const struct task *task, double timeout, struct instant now);
