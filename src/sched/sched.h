/*
 * The scheduler, which picks every start. It has no clock, lock or I/O, so the daemon, `tpool
 * tune`, the replay of logs and the simulation all call it. The host tells it of events, and then
 * calls sched_next() until that gives nothing. Then it stops the tasks whose workers are `ending`.
 */
#pragma once

#include "sched/outlook.h"

void sched_init(struct sched *sched);
/* Its pools must have been removed. */
void sched_free(struct sched *sched);
/* Call after the budget has been changed. */
void sched_review_budget(struct sched *sched);
void sched_add_user(struct sched *sched, struct sched_user *user, uint32_t uid);
void sched_restore_usage(struct sched_user *user, const struct user_usage *usage);
/* Each cap is in the budget's units, or NO_CAP. */
void sched_set_caps(struct sched_user *user, const int64_t caps[CAP_COUNT], double weight);
void sched_set_limit(struct sched_user *user, struct task_limit *limit, size_t most);

/* The hooks' workers are each the `entry` of a zeroed struct sched_worker. Follow with rules. */
void sched_add_pool(struct sched *sched, struct sched_pool *pool, const struct pool_hooks *hooks,
                    void *host);
/* Tells whether its handlers would now hold something else. */
bool sched_set_rules(struct sched_pool *pool, const struct pool_rules *rules, struct instant now);
/* It must have no task. */
void sched_remove_pool(struct sched_pool *pool);
/* Trims the pool, and applies `keep_alive`. */
void sched_tick(struct sched_pool *pool, struct instant now);

void sched_enqueue(struct task *task);
/* It is not provisional any more. Tells whether that may let it preempt. */
bool sched_confirm(struct task *task);
/* Gives a worker to the task that should start now, and returns that task; or NULL. `arrival`, if
 * it is given, is queued and has just been submitted. */
struct task *sched_next(struct sched *sched, struct task *arrival, struct instant now);
/* Starts a queued task with the place, the CPUs and the GPUs of a running one, if those are enough.
 */
bool sched_join(struct task *task, struct sched_worker *worker, struct instant now);
/* Whether it is queued beyond the bound of its pool's queue. */
bool sched_overflows(const struct task *task);
/* The task of that user's that `when_full` would discard, or NULL. */
struct task *sched_victim(const struct sched_pool *pool, const struct sched_user *user);
/* For a task that is running already, on a worker whose `holding` and `lasting` are set. */
void sched_adopt(struct task *task, struct sched_worker *worker, double started_at,
                 struct instant now);
/* For a task that still has its worker. `peak` is 0 if it says nothing about like tasks. */
void sched_learn(const struct task *task, double seconds, double peak, struct instant now);
/* Takes it out of the queue, or from its worker, which may be `broken`. It may be in neither. */
void sched_withdraw(struct task *task, bool broken, struct instant now);
/* A retired worker's handler has exited. */
void sched_worker_gone(struct sched_worker *worker);
