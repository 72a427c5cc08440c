/*
 * Promises: the earliest time at which a task that does not fit will have all that it needs, a
 * worker too, and what may start meanwhile without delaying it. Pure.
 */
#pragma once

#include "sched/ranking.h"
#include "sched/view.h"

struct promise {
    struct task_class *class;
    double at;
    bool is_guess;      /* it waits for a task whose run time nothing tells */
    bool missed;        /* the time that it was given before has passed */
    bool strict;        /* so only timeouts are trusted */
    bool behind_waiter; /* it waits for a task that itself waits for queued ones */
    int workers;        /* how many its pool will have free, its own included */
    struct load load;   /* by then */
};

/*
 * Gives false if it could not start even after all had ended that can, or would have no worker by
 * then. So many of the pool's workers are promised already.
 */
bool promise_make(struct promise *promise, const struct view *view, struct task_class *class,
                  int workers_promised);
/* The class remembers it, so that a delay or a start that passes it can be told. */
void promise_commit(const struct promise *promise);
/* Whether tasks within these bounds could start now, and leave it its resources; and its worker. */
bool promise_keeps_resources(struct promise *promise, const struct view *view,
                             const struct bounds *bounds);
bool promise_keeps_worker(const struct promise *promise, const struct view *view,
                          const struct bounds *bounds);
/* Whether it has no hold on the tasks of that line. */
bool promise_exempts(const struct promise *promise, const struct line *line);
