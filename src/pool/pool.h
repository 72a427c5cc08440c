/*
 * A pool's busy and idle lists and its queue, moved as the policy decides. What a worker is, the
 * host decides: a thread in the daemon, a number in `tpool tune`. One thread owns a pool, and
 * passes it the time.
 */
#pragma once

#include "pool/policy.h"
#include "pool/queue.h"

/* A worker's place in a pool. The host embeds it. */
struct pool_worker {
    TAILQ_ENTRY(pool_worker) link;
    struct task *task;
    unsigned slot; /* the lowest number that was free when it joined */
    double idle_since;
    bool outdated; /* the host sets it, to have the worker retired as soon as it has no job */
};

/* No hook may call back into the pool, except to read it and for pool_throttle(). */
struct pool_hooks {
    /* Gives NULL if no worker can be made now. */
    struct pool_worker *(*create)(void *host, unsigned slot);
    void (*assign)(void *host, struct pool_worker *worker);
    void (*retire)(void *host, struct pool_worker *worker);
    void (*resized)(void *host, enum resize_reason reason, unsigned from, unsigned to);
};

struct pool_counts {
    unsigned workers;
    unsigned busy;
    size_t queued;
    size_t scheduled; /* of those, how many are in a scheduler's backlog */
};

struct pool;

/* A new pool is paused, so that it can be filled before it chooses. */
struct pool *pool_new(const struct policy *policy, const struct pool_hooks *hooks, void *host,
                      double now);
/* Its tasks must have been withdrawn or released. */
void pool_free(struct pool *pool);

void pool_configure(struct pool *pool, const struct policy *policy, double now);
/* Follow a `false` with pool_dispatch(). */
void pool_set_paused(struct pool *pool, bool paused);
struct pool_counts pool_counts(const struct pool *pool);

/* While it is throttled it starts nothing, as if it were paused. Follow a `false` with
 * pool_dispatch(). */
void pool_throttle(struct pool *pool, bool throttled);
/* For the adaptive policy. Follow with pool_dispatch(). */
void pool_set_target(struct pool *pool, unsigned target, bool retire_rest);
/* Makes the workers that are due, and gives them to queued tasks. */
void pool_dispatch(struct pool *pool, double now);

/* Whether `when_full` would decide about a job that arrived now. */
bool pool_is_full(const struct pool *pool);
/* Whether the queue is at its bound. */
bool pool_queue_is_full(const struct pool *pool);
/* Gives the task a worker or a place in the queue, even one past the bound. One that is in a
 * scheduler's backlog gets only the place. */
void pool_submit(struct pool *pool, struct task *task, double now);
/* Removes and returns the owner's task that `when_full` would have discarded, or NULL. */
struct task *pool_evict(struct pool *pool, uint32_t owner);
/*
 * Takes a task out of the queue or from its worker. It may be in neither. Follow with
 * pool_refill(), once a scheduler has had the chance to use the worker.
 */
void pool_vacate(struct pool *pool, struct task *task, double now);
void pool_refill(struct pool *pool, double now);
/* Both of those. */
void pool_release(struct pool *pool, struct task *task, double now);

/* For a scheduler: whether a worker can be had for this queued task, ahead of the others unless it
 * must wait its turn. */
bool pool_has_worker_for(struct pool *pool, const struct task *task, bool waits_its_turn);
/* Takes the task that the scheduler chose out of the queue, and gives it a worker. Making one can
 * fail. */
bool pool_start(struct pool *pool, struct task *task, double now);
/* Whether it would add a worker if it could. */
bool pool_wants_worker(const struct pool *pool);
/* Adds one if only tasks of a scheduler's are queued, and they want one. */
void pool_make_worker(struct pool *pool, double now);
/* Retires a worker that has no job. */
void pool_retire(struct pool *pool, struct pool_worker *worker, enum resize_reason reason);

/* Adds a worker that already has this task. */
void pool_adopt(struct pool *pool, struct pool_worker *worker, unsigned slot, struct task *task);
/* Takes the task from a worker that cannot work. That worker and growth wait for pool_recover(). */
void pool_back_off(struct pool *pool, struct task *task, double now);
void pool_recover(struct pool *pool);

void pool_tick(struct pool *pool, double now);
void pool_retire_idle(struct pool *pool);
