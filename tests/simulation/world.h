/*
 * A made-up machine with made-up users, around the daemon's own scheduler, on a virtual clock. All
 * that happens follows from a seed. world.c makes it happen, and rules.c says what must hold.
 */
#pragma once

#include "sched/ranking.h"
#include "sched/sched.h"

#define POOLS 3
#define USERS 5
#define SOURCES 7
#define JOBS 1500
#define GPUS 4
#define NESTING_DEPTH 4
#define DAY 86400.0

enum {
    CPUS,
    MEMORY,
    GPU,
    DATABASE,
    RESOURCES
};

enum timeouts {
    NO_TIMEOUT,
    TRUE_TIMEOUT,
    FAR_TIMEOUT,
    FALLING_TIMEOUT,
    TIMEOUT_KINDS
};

/* Submits like jobs from `begins_at` on, keeping so many unfinished until it has no more. */
struct source {
    unsigned user, pool;
    double amounts[RESOURCES];
    double begins_at, run_time;
    enum timeouts timeouts;
    unsigned depth, unfinished, left;
    bool labelled, urgent, varied, preemptible, expedited;
    struct source *child; /* each of its jobs submits one of those, and waits for it */
    bool polls;           /* but the scheduler is not told of the wait */
};

struct job {
    struct task task;
    struct task_shape shape;
    struct task_limit *limit;
    struct source *source;
    struct job *parent, *child;
    double amounts[RESOURCES];
    double run_time, ends_at;
    bool preempted; /* it is queued again at `ends_at` */

    /* What the rules have seen of it: */
    unsigned passed_by[USERS];
    unsigned generations; /* of running jobs that have come and gone since it was promised */
    bool promised;
    double named_time;
    uint64_t preempted_after; /* one more than `firm_starts` was then, or 0 */
};

struct worker {
    struct sched_worker base;
    LIST_ENTRY(worker) link;
    unsigned pool;
};

struct world {
    unsigned seed, random;
    double now;
    struct sched sched;
    struct resource *resources[RESOURCES];
    double totals[RESOURCES];
    struct sched_pool pools[POOLS];
    struct needs pool_needs[POOLS];
    unsigned targets[POOLS];
    struct sched_user users[USERS];
    struct task_limit limits[USERS];
    struct source sources[SOURCES];
    LIST_HEAD(, worker) workers;
    struct job jobs[JOBS];
    size_t job_count;
    bool asks; /* the rules are checked, which puts questions to the scheduler between its steps */
    uint64_t schedule; /* a hash of every start and preemption */
    bool calm;         /* no pauses, reloads, drains or cancels */
    bool was_changed;  /* by the admin */
    bool is_lab;       /* it has caps, preemption, expedites and drains */
    double caps[USERS][CAP_COUNT];
    double grace;

    uint64_t generation_from; /* the last start before this generation of running jobs */
    unsigned heavier_starts[USERS];
    uint64_t firm_starts; /* of jobs that are not preemptible */
    double gpu_time[USERS];
};

#define FOR_EACH_JOB(each, world)                                                                  \
    for (struct job * (each) = (world)->jobs; (each) < (world)->jobs + (world)->job_count; (each)++)

static inline struct instant world_now(const struct world *world)
{
    return (struct instant){world->now, world->now};
}

/* Two users have like jobs without end, and the first has a share of 2. None is overdue. */
static inline bool world_is_about_shares(const struct world *world)
{
    return world->seed % 32 == 0;
}

/* Jobs submit jobs and wait for them, to a depth of NESTING_DEPTH. */
static inline bool world_is_nested(const struct world *world)
{
    return world->seed % 8 == 2 || world->seed % 8 == 5;
}

/* Gives its `schedule`. */
uint64_t world_run(unsigned seed, bool asks);

/* What the pool's rules say of a job that is about to be submitted. */
struct expectation {
    bool applies, starts;
    unsigned workers;
    uint64_t earlier_starts;
};

struct expectation rules_expect(struct world *world, const struct job *job);
void rules_check_arrival(struct world *world, const struct job *job, struct expectation expected);
void rules_check_start(struct world *world, struct job *started);
void rules_check_preemption(struct world *world, struct job *victim);
/* Once the scheduler has nothing more to start. */
void rules_check_rest(struct world *world);
/* The admin has changed something, so earlier waits prove nothing. */
void rules_forget(struct world *world);
void rules_check_end(struct world *world);
void rules_check_cost(void);

_Noreturn void broken(const struct world *world, int rule, const struct job *job, const char *what);
