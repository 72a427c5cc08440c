/*
 * The machine as a plan takes it to be. A plan changes only copies of the load. Claims are counted
 * in the scheduler's own, but only within sched_next(). Pure.
 */
#pragma once

#include "sched/task.h"

struct view {
    const struct load *load;
    struct instant now;
    bool is_firm;       /* preemptible tasks are left out, as they are of the load */
    bool counts_claims; /* the same for claims, which are counted in; see preemption.h */

    /* If it is given, this worker's task runs for just so long. */
    const struct sched_worker *timed;
    double run_time;
};

static inline struct view view_whole(const struct sched *sched, struct instant now)
{
    return (struct view){&sched->load, .now = now};
}

static inline struct view view_firm(const struct sched *sched, struct instant now)
{
    return (struct view){&sched->firm_load, now, .is_firm = true};
}

/* How many more of the pool's workers are free than the pool knows of. */
static inline int view_extra_workers(const struct view *view, const struct sched_pool *pool)
{
    return (view->is_firm ? pool->preemptible_workers : 0) -
           (view->counts_claims ? pool->claimed_workers : 0);
}

/* How many more tasks the pool could run. */
static inline int view_room(const struct view *view, const struct sched_pool *pool)
{
    return pool_counts(pool->workers).room + view_extra_workers(view, pool);
}
