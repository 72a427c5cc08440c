/* What the scheduler knows of users, labels, jobs, workers and pools. Its host embeds each. */
#pragma once

#include "pool/pool.h"
#include "sched/estimates.h"
#include "sched/load.h"
#include "wire/needs.h"

/* `wall` is for usage and waits, which outlive a restart. `steady` is for a pool's intervals. */
struct instant {
    double wall, steady;
};

/* The first three are the numbers of those resources in the budget. */
enum cap {
    CAP_CPUS,
    CAP_MEMORY,
    CAP_GPUS,
    CAP_RUNNING,
    CAP_COUNT,
};

#define NO_CAP INT64_MAX

struct sched_user {
    SLIST_ENTRY(sched_user) link;
    struct user_usage usage;
    bool changed;        /* since the host last stored the usage */
    double shares;       /* what the user's running tasks hold */
    double rank;         /* usage_rank(), as the backlog last saw it */
    uint64_t last_start; /* of a task that asked for something */
    double weight;       /* in fair share */
    bool is_capped;
    int64_t caps[CAP_COUNT], held[CAP_COUNT];
    struct task_class *next_under_caps; /* the user's later tasks leave it room under the caps */
    TAILQ_HEAD(, task_class) classes;
    LIST_HEAD(, user_node) nodes;
};

/* At most so many of the tasks that have this run at once. */
struct task_limit {
    size_t most; /* 0 for any number */
    size_t running;
    LIST_HEAD(, limit_use) uses;
};

/* What like tasks have in common. It must not change while any of them is queued or running. */
struct task_shape {
    struct sched_user *user;
    struct needs needs;
    uint64_t program;
    double timeout; /* NAN for the pool's */
    struct task_limit **limits;
    size_t limit_count;
    bool preemptible, expedited, saves_work;
    bool runs_once; /* it cannot be tried again */
    int64_t parent; /* the task that submitted them, or 0 */
    LIST_HEAD(, task_class) classes;
};

/* The host sets the members up to `provisional` while the task is neither queued nor running. */
struct task {
    int64_t id;
    struct task_shape *shape;
    struct sched_pool *pool;
    double queued_at;
    float memory_floor; /* `auto` asks for no less */
    int32_t priority;
    bool awaited;     /* a running task has submitted it, or has waited for it */
    bool provisional; /* it may yet be refused, so nothing is preempted for it; see sched_confirm()
                       */
    /* The host counts the unfinished tasks that this one has submitted, and that it waits for. */
    uint32_t children, watched;

    struct task_class *class;    /* set while it is queued */
    struct sched_worker *worker; /* set while a worker has it */
    RB_ENTRY(task) by_rank;
    TAILQ_ENTRY(task) by_age;
};

struct sched_worker {
    struct pool_worker entry;
    struct sched_pool *pool;
    TAILQ_ENTRY(sched_worker) link; /* while it has a task or holds anything */
    struct amounts holding;
    bool lasting; /* its handler keeps the holding between tasks */

    struct task *task;
    uint64_t start;                       /* counts all starts */
    double started_at, run_time, timeout; /* the last two are INFINITY if they are not known */
    double share;
    struct estimate *estimate;
    bool ending; /* its task is to be stopped: the scheduler sets it to preempt, and so may the host
                  */

    /* See lending.h and deadlock.h. */
    struct sched_worker *lender, *borrower;
    bool is_borrowed; /* it does not count against `max` */
    bool is_stuck;
    enum {
        BLOCKED_BY_NOTHING,
        BLOCKED_BY_QUEUED,
        BLOCKED_BY_RUNNING
    } blocked_by;
};

struct pool_rules {
    struct policy policy;
    const struct needs *needs; /* for tasks that name none, or for each handler */
    double timeout;
    double start_interval;
    bool has_handler;
    bool remote; /* its tasks run on other machines */
    bool exempt; /* from caps and drains */
};

struct sched_pool {
    TAILQ_ENTRY(sched_pool) link;
    struct sched *sched;
    struct pool *workers;
    struct pool_rules rules;
    const struct sched_user
        *owner; /* the host sets it if the handlers are that user's; each is made for a task */
    struct amounts handler_needs;
    bool paused;       /* the host sets it: it starts nothing, and does not grow */
    double next_start; /* by `start_interval`, on the steady clock */
    size_t queued;
    int preemptible_workers; /* that count against `max` */
    int claimed_workers;
    SLIST_HEAD(, line) lines;
};

enum parent_wait {
    WAITS_NOT,
    WAITS_MAYBE, /* until a deadline, or for a task that may depend on it */
    WAITS_FOR_EVER,
};

/* Only a host whose tasks have parents needs them. */
struct sched_hooks {
    /* Gives NULL if the host does not have the task. */
    struct task *(*find)(void *host, int64_t id);
    enum parent_wait (*parent_wait)(struct task *task);
};

struct sched {
    const struct sched_hooks *hooks;
    void *host;
    struct budget budget;
    struct load load, firm_load; /* the second is without preemptible tasks */
    struct estimates estimates;
    SLIST_HEAD(, sched_user) users;
    TAILQ_HEAD(, sched_pool) pools;
    TAILQ_HEAD(, sched_worker) workers;
    LIST_HEAD(, task_class) promised;
    LIST_HEAD(, task_class) offspring; /* the classes that have a parent */
    size_t handlers;                   /* the workers whose holding is `lasting` */
    size_t preemptible;                /* tasks, queued or running */
    const struct task
        *preemptor;    /* the last `arrival`, if it only waits for tasks that it preempts */
    bool claims_stand; /* any event but a start or the end of a preempted task has to clear it */
    bool has_adopted;  /* since the last start, so loans are yet to be restored */
    bool draining;
    double drain_by;     /* then only tasks whose timeouts end by this time start */
    bool drain_requeues; /* until then, so do those that save their work */
    uint64_t starts, turns;
    double ranked_at;
};

/* Negative if `a` goes first among a user's own. */
static inline int task_compare(const struct task *a, const struct task *b)
{
    if (a->shape->expedited != b->shape->expedited)
        return a->shape->expedited ? -1 : 1;
    return a->priority != b->priority ? COMPARE(b->priority, a->priority) : COMPARE(a->id, b->id);
}

static inline bool worker_is_preemptible(const struct sched_worker *worker)
{
    return worker->task && worker->task->shape->preemptible;
}

static inline bool preemption_is_underway(const struct sched *sched)
{
    const struct sched_worker *worker;

    TAILQ_FOREACH(worker, &sched->workers, link)
        if (worker_is_preemptible(worker) && worker->ending)
            return true;
    return false;
}

/* The worker of the running task that submitted it, or NULL. */
static inline struct sched_worker *task_parent(const struct task *task)
{
    const struct sched *sched = task->pool->sched;
    const struct task *parent =
        task->shape->parent ? sched->hooks->find(sched->host, task->shape->parent) : NULL;

    return parent ? parent->worker : NULL;
}

/* One that preempted its own parent would be submitted again by it, without end. */
static inline bool task_can_preempt(const struct task *task)
{
    const struct sched_worker *parent = task_parent(task);

    return !task->shape->preemptible && !(parent && worker_is_preemptible(parent));
}

static inline bool drain_lets(const struct sched_pool *pool, bool saves_work, double start,
                              double timeout)
{
    const struct sched *sched = pool->sched;

    return !sched->draining || pool->rules.exempt ||
           start + (saves_work && sched->drain_requeues ? 0 : timeout) <= sched->drain_by;
}
