/*
 * One look at the backlog, which answers two questions. Which tasks may start? The budget says, by
 * fair share, promises and backfill. Who gets a free worker? Users take turns among those tasks.
 * tpoold-internals(7) has the rules. Pure.
 */
#pragma once

#include "sched/promises.h"

#define PROMISES_MAX 4

/* A line's first task by fair share, or the first of its user with the oldest overdue task. */
struct contender {
    struct task_class *class;
    struct task_class *overdue; /* the user's class for whose sake it has its turn, or NULL */
    int tier;
    size_t promises_before;
};

struct plan {
    const struct sched *sched;
    struct view view;
    const struct task *arrival; /* a task that has just been submitted, or NULL */
    bool for_preemptible;       /* it is about those tasks, and else about all others */

    struct contender *contenders; /* in the order in which they have their turns */
    size_t contender_count;
    struct promise promises[PROMISES_MAX];
    size_t promise_count;
    size_t others_promises; /* with `for_preemptible`: how many `promises` the others had got */
};

#define AUTO_PLAN __attribute__((cleanup(plan_clear)))

void plan_init(struct plan *plan, const struct sched *sched, const struct task *arrival,
               struct view view);
/* Forgets the contenders and the promises, for another look. */
void plan_clear(struct plan *plan);
/* After plan_promise() with a firm view, goes on to look at preemptible tasks with a whole one. */
void plan_turn_to_preemptible(struct plan *plan, struct view view);
void plan_promise(struct plan *plan);

/* These follow plan_promise(). The class whose first task should start now, or NULL. */
struct task_class *plan_choose(struct plan *plan);
/* The class that would have the pool's next free worker, or NULL. */
struct task_class *plan_next_at_worker(struct plan *plan, const struct sched_pool *pool);
/* These two alone change the scheduler. The second counts the turn that the class is about to take.
 */
void plan_commit_promises(const struct plan *plan);
void plan_commit_start(const struct plan *plan, const struct task_class *class);
/* The promise that the class would break if it started now, or NULL. */
const struct promise *plan_objection(struct plan *plan, const struct task_class *class);

/* What the class's pool would do for a task of it, which is new or is not. */
struct decision plan_worker(const struct view *view, const struct task_class *class, bool arrives);
/* How many tasks the pool would now give workers to, whatever the view. It may be negative. */
int plan_free_workers(const struct sched_pool *pool);
/* Whether all that a task of that line asks for can be had now. */
bool plan_fits(const struct view *view, const struct line *line, const struct amounts *request);
