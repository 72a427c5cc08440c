/*
 * A pool's workers, made and retired as the policy decides. What a worker is, the host decides: a
 * thread in the daemon, a number in `tpool tune`. The queue is the scheduler's. One thread owns a
 * pool, and passes it the time.
 */
#pragma once

#include <bsd/sys/queue.h>

#include "base/util.h"
#include "pool/policy.h"

/* A worker's place in a pool. The host embeds it. */
struct pool_worker {
    TAILQ_ENTRY(pool_worker) link;
    unsigned slot; /* the lowest number that was free when it joined */
    double idle_since;
    bool outdated; /* the host sets it, to have the worker retired as soon as it has no job */
    bool retired;
};

/* No hook may call back into the pool. */
struct pool_hooks {
    /* Gives NULL if no worker can be made now. */
    struct pool_worker *(*create)(void *host, unsigned slot);
    void (*retire)(void *host, struct pool_worker *worker);
    void (*resized)(void *host, enum resize_reason reason, unsigned from, unsigned to);
};

struct pool_counts {
    unsigned workers, busy, idle;
    int room;           /* see policy_room() */
    unsigned shortfall; /* see policy_shortfall() */
};

/* Follow with pool_configure(). */
FRESH struct pool *pool_new(const struct pool_hooks *hooks, void *host);
/* No worker may be busy. */
void pool_free(struct pool *pool);
void pool_configure(struct pool *pool, const struct policy *policy, double now);
/* For the adaptive policy. */
void pool_set_target(struct pool *pool, unsigned target, bool retire_rest);
struct pool_counts pool_counts(const struct pool *pool);

/* What the policy says of one job, which is new or is queued already, beside so many others. */
struct decision pool_decide(const struct pool *pool, size_t others, bool arrives);
/* Adds idle workers, and gives the one that is used next; or NULL if none could be made. */
struct pool_worker *pool_grow(struct pool *pool, unsigned growth, enum resize_reason reason,
                              double now);
/* Makes busy the worker that went idle last, and gives it; or NULL. */
struct pool_worker *pool_take(struct pool *pool);
/* Has this worker, which has no job, used next. */
void pool_prefer(struct pool *pool, struct pool_worker *worker);
/* The lowest that no worker has. */
unsigned pool_free_slot(const struct pool *pool);
/* Takes back a busy worker. If it is `broken`, that worker and growth wait for pool_recover(). */
void pool_put(struct pool *pool, struct pool_worker *worker, bool broken, double now);
void pool_recover(struct pool *pool);
/* So many more busy workers, or fewer, stand in for others that wait, and so do not count. */
void pool_lend(struct pool *pool, int step);
/* Adds a worker that is busy already. */
void pool_adopt(struct pool *pool, struct pool_worker *worker, unsigned slot);

/* Both are for workers that have no job. */
void pool_retire(struct pool *pool, struct pool_worker *worker, enum resize_reason reason);
void pool_retire_idle(struct pool *pool);
/* Trims, and applies `keep_alive`. So many jobs wait for nothing but a worker. */
void pool_tick(struct pool *pool, size_t queued, double now);
