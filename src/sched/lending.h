/*
 * A running task that waits for tasks which it submitted lends to one of them at a time: its
 * worker, its place under caps and limits, and its CPUs and GPUs. The borrower may lend all that
 * on. Both are charged in full, so a loan overdraws the budget and the caps, and nothing is owed
 * when either ends. Pure.
 */
#pragma once

#include "sched/plan.h"

/* A task with more waiting ancestors than this borrows nothing. */
#define LENDERS_MAX 32

struct loan {
    struct task *task;
    struct sched_worker *lenders[LENDERS_MAX]; /* its parent's first */
    size_t count;
};

/* One thing that a task needs, of which there is only so much. */
struct want {
    const struct resource *resource;
    const struct task_limit *limit;
    const struct sched_pool *pool;
    const struct sched_user *user; /* with `cap` */
    enum cap cap;
    int64_t amount, used, total;
    bool is_lent;
};

bool worker_waits(const struct sched_worker *worker);
/* Whether any task waits while a task with a parent is queued. If not, nothing here has an effect.
 */
bool sched_may_lend(const struct sched *sched);
/* One of its tasks for which their parent waits at least so surely, or NULL. */
struct task *class_find_awaited(const struct task_class *class, enum parent_wait least);
/* All that can lend to it: now, or else once every borrower that is not stuck has ended. */
struct loan loan_for(struct task *task, bool now);
/* Fills the buffer with `struct want`. */
void class_list_wants(const struct task_class *class, bool has_worker, struct buffer *wants);
int64_t want_held_by(const struct want *want, const struct sched_worker *worker);
bool want_is_met(const struct want *want, const struct loan *loan);

/* Whether its task can start now, with what its lenders have. */
bool loan_suffices(const struct loan *loan, struct instant now);
/* The task that can start on a loan, with as few lenders as will do. Its `task` may be NULL. */
struct loan loan_find(const struct sched *sched, struct instant now);
/* Makes a copy of the scheduler's load without the lenders, in which to find the task's devices. */
void loan_load(const struct loan *loan, struct load *load);
/* Whether it takes no place under `max`. */
void worker_set_borrowed(struct sched_worker *worker, bool borrows);
/* For a task that has got its worker. */
void loan_begin(const struct loan *loan);
/* For a worker that was running already, and may have borrowed. Call it once all such are counted.
 */
void loan_adopt(struct sched_worker *worker);
/* The worker's task has ended. What it had borrowed and lent on stays lent. */
void loan_end(struct sched_worker *worker);

#define FOR_EACH_WANT(want, wants)                                                                 \
    for (struct want * (want) = (void *)(wants)->data;                                             \
         (char *)(want) < (wants)->data + (wants)->size; (want)++)
