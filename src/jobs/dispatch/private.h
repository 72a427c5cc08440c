/* Dispatch's own state. Each of its files calls only those that come before it here. */
#pragma once

#include "jobs/dispatch/gpus.h"
#include "jobs/dispatch/pools.h"
#include "worker/confine.h"

struct job_pool {
    struct pool_state state;
    struct dispatch *dispatch;
    struct config *config;
    struct job_pool
        *base; /* of a user's own: the pool that its jobs name, and whose settings it follows */
    double program; /* and that of its jobs, who ask for this much */
    struct needs needs;
    struct pool_stats stats;
    LIST_HEAD(, job_worker) workers;
    size_t references; /* workers that have not yet gone, the sampler, and users' own pools */
    size_t leaving;    /* workers that have retired, and not yet gone */
    bool is_restarting;
    double backoff, retry_at;
    struct deferred *wake; /* for start_rate */

    struct deferred *adapt;
    bool sampling;                 /* its jobs are being looked at */
    bool turned_away;              /* a job has found it full since the last time */
    double memory_stall, io_stall; /* as they were then */
};

struct job_worker {
    struct sched_worker sched;
    LIST_ENTRY(job_worker) link;
    STAILQ_ENTRY(job_worker) awaiting_thread;
    struct job_pool *pool;
    struct worker *thread;
    struct start start;  /* of its job, in an adaptive pool */
    bool has_served;     /* so its runner and its handler have started */
    bool is_cold;        /* its handler is yet to say that it is ready */
    bool is_stale;       /* a restart is to replace it */
    unsigned batch_slot; /* of its job, or 0 */

    bool has_cleared_gpus; /* those that it holds were found free, so it may use them */
    double gpus_asked_at;  /* since when it has waited for that, or 0 */
    int64_t gpu_memory;    /* of its programs in the last reading, or -1 */
};

/* A handler that is started only to see whether it does; see deploy.h. */
struct trial {
    LIST_ENTRY(trial) link;
    struct deploy *deploy;
    struct worker *worker;
    char pool[POOL_NAME_MAX + 1];
};

struct dispatch {
    struct registry *registry;
    struct sched *sched;
    const struct worker_context *context;
    const struct dispatch_hooks *hooks;
    void *data;
    struct config *config;
    struct job_pool *hook_pool;
    bool started, stopping;
    struct drain drain;
    struct gpus gpus;
    struct enforcement enforcement; /* as the log has it */

    struct deferred *run;
    bool due, running;
    bool grown; /* the run has made workers, whose handlers are not warm yet */

    size_t workers; /* with those that are still ending */
    /* In a large burst, workers get their threads a few at a time, so that clients are served in
     * between. */
    STAILQ_HEAD(, job_worker) awaiting_thread;
    struct deferred *start_threads;
    unsigned threads_started; /* since that was last called */

    LIST_HEAD(, trial) trials;
    struct thread *sampler;
    double usage_saved_at, limits_swept_at;
};

static inline struct job_pool *pool_of(const struct sched_pool *pool)
{
    return pool ? CONTAINER_OF(pool, struct job_pool, state.queue.sched) : NULL;
}

static inline struct job_worker *worker_of(const struct job *job)
{
    return job->task.worker ? CONTAINER_OF(job->task.worker, struct job_worker, sched) : NULL;
}

static inline struct pool *workers_of(const struct job_pool *pool)
{
    return pool->state.queue.sched.workers;
}

#define FOR_EACH_POOL(pool, dispatch)                                                              \
    for (struct job_pool * (pool) = pool_of(TAILQ_FIRST(&(dispatch)->sched->pools)); (pool);       \
         (pool) = pool_of(TAILQ_NEXT(&(pool)->state.queue.sched, link)))

/* throttle.c: what keeps a pool from starting jobs for a while. */
void throttle_review(struct job_pool *pool);
void backoff_report(struct job_pool *pool, const char *cause);
void backoff_clear(struct job_pool *pool);
/* Tells whether it is time to try again. */
bool backoff_tick(struct job_pool *pool, double now);

/* holding.c: what a worker holds, as it is stored and given to its job. */
char *holding_print(const struct job_worker *worker);
/* The `other_gpus` of an assignment. */
char *holding_print_others(const struct dispatch *dispatch);
void holding_read(struct amounts *holding, struct budget *budget, const json_t *stored);
json_t *amount_json(const struct resource *resource, int64_t amount);
/* The worker to whose job or handler the process belongs, or NULL. */
struct job_worker *worker_of_process(const struct dispatch *dispatch, pid_t pid);

/* resources.c: between the config, the store and the scheduler's budget. */
void resources_configure(struct dispatch *dispatch);
/* For a job of a launcher's pool: the bytes that `--memory auto` stands for, or 0. */
double resources_auto_memory(const struct task *task);
void resources_save(struct dispatch *dispatch);
/* The job's wait is over, and goes into its pool's figures. */
void dispatch_count_wait(struct job *job);

/* users.c: from [user] sections to the scheduler's caps and weights. */
void users_configure(struct dispatch *dispatch);
/* Follows a change in the user's groups. */
void users_review(struct dispatch *dispatch, struct user *user);

/* enforcement.c */
struct enforcement enforcement_of(const struct dispatch *dispatch);
void enforcement_tick(struct dispatch *dispatch);

/* drain.c */
void drain_load(struct dispatch *dispatch, struct db *db);

/* adapt.c: the adaptive policy. These do nothing in any other pool. */
void adapt_init(struct job_pool *pool);
void adapt_now(void *data);
void adapt_note_backlog(struct job_pool *pool);
void adapt_note_start(struct job_worker *worker);
/* Without an outcome, the job has only left the worker. */
void adapt_note_end(struct job_worker *worker, const struct outcome *outcome);

/* limits.c */
void limits_load(struct dispatch *dispatch, struct db *db);
/* Now and then, forgets those of batches that are gone. */
void limits_sweep(struct dispatch *dispatch);

/* workers.c */
extern const struct pool_hooks job_pool_hooks;
void workers_start_threads(void *data);
void workers_warm_idle(struct job_pool *pool);
/* Has its handler started, if it can be now. */
void workers_warm(struct job_worker *worker);
/* Has it replaced as soon as it has no job. */
void workers_replace(struct job_worker *worker);

/* dispatch.c: goes on with the workers that have waited for a reading of their GPUs. */
void dispatch_review_gpus(struct dispatch *dispatch);
