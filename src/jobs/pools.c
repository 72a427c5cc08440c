/* The pools as the config names them: adding, changing, pausing, ticking and stopping. */
#include <math.h>
#include <strings.h>

#include "jobs/internal.h"

struct job_pool *job_pool_find(const struct jobs *jobs, const char *name)
{
    struct job_pool *pool;
    TAILQ_FOREACH(pool, &jobs->pools, link)
        if (strcasecmp(pool->settings->name, name) == 0)
            break;
    return pool;
}

static void unthrottle(void *data)
{
    struct job_pool *pool = data;

    throttle_review(pool);
    jobs_schedule(pool->jobs);
    pool_dispatch(pool->lists, monotonic_now());
    deferred_soon(pool->jobs->follow_up);
}

struct job_pool *job_pool_new(struct jobs *jobs, struct config *config,
                              const struct pool_config *settings)
{
    struct job_pool *pool = xcalloc(1, sizeof(*pool));
    pool->jobs = jobs;
    pool->config = config_ref(config);
    pool->settings = settings;
    pool->lists = pool_new(&settings->policy, &job_pool_hooks, pool, monotonic_now());
    pool->unthrottle = deferred_new(jobs->context->loop, unthrottle, pool);
    pool->adapt = deferred_new(jobs->context->loop, adapt_now, pool);
    adapt_init(pool);
    TAILQ_INIT(&pool->blocked);
    TAILQ_INSERT_TAIL(&jobs->pools, pool, link);
    return pool;
}

struct pool_note {
    struct write write;
    char name[POOL_NAME_MAX + 1];
    bool paused;
    struct buffer settings;
};

static void apply_note(struct write *write, struct db *db)
{
    const struct pool_note *note = CONTAINER_OF(write, struct pool_note, write);
    change_pool(db, note->name, note->paused, note->settings.data);
}

static void note_stored(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct pool_note *note = CONTAINER_OF(write, struct pool_note, write);
    buffer_free(&note->settings);
}

static void save(const struct job_pool *pool)
{
    struct pool_note *note = xcalloc(1, sizeof(*note));
    memcpy(note->name, pool->settings->name, sizeof(note->name));
    note->paused = pool->paused;
    if (!pool->removed || pool->references > 0)
        config_print_alone(pool->settings, &note->settings);
    store_write(pool->jobs->store, &note->write, 0, apply_note, note_stored);
}

static void apply_pause(struct job_pool *pool)
{
    const struct jobs *jobs = pool->jobs;
    pool_set_paused(pool->lists, pool->paused || jobs->stopping || !jobs->started);
    jobs_schedule(pool->jobs);
    pool_dispatch(pool->lists, monotonic_now());
    deferred_soon(jobs->follow_up);
    deferred_after(pool->adapt, ADAPTIVE_INTERVAL);
}

bool jobs_pause(struct jobs *jobs, const char *name, bool paused)
{
    struct job_pool *pool = job_pool_find(jobs, name);
    if (!pool || (pool->removed && pool->unfinished == 0))
        return false;
    pool->paused = paused;
    save(pool);
    apply_pause(pool);
    return true;
}

/* Each is replaced as soon as it has no job. */
static void replace_workers(struct job_pool *pool)
{
    struct job_worker *worker, *next;

    LIST_FOREACH_SAFE(worker, &pool->workers, link, next) {
        worker->entry.outdated = true;
        if (!worker->entry.task)
            pool_retire(pool->lists, &worker->entry, RESIZE_CONFIG);
    }
}

bool jobs_restart(struct jobs *jobs, const char *name, struct refusal *refusal)
{
    struct job_pool *pool, *named = name ? job_pool_find(jobs, name) : NULL;
    bool any = false;

    if (name && !named)
        return refuse_unknown_pool(refusal, name);
    TAILQ_FOREACH(pool, &jobs->pools, link) {
        if (!pool->settings->handler || (named && pool != named))
            continue;
        any = true;
        backoff_clear(pool);
        pool_recover(pool->lists);
        replace_workers(pool);
        apply_pause(pool);
    }
    return any ||
           (name ? refuse(refusal, ERROR_BAD_REQUEST, "pool %s has no handler to restart", name)
                 : refuse(refusal, ERROR_BAD_REQUEST, "no pool has a handler to restart"));
}

static void take_settings(struct job_pool *pool, struct config *config,
                          const struct pool_config *settings)
{
    AUTO_CONFIG struct config *old_config UNUSED = pool->config;
    const struct pool_config *old = pool->settings;
    bool needs_changed = !needs_equal(&old->needs, &settings->needs) ||
                         !old->launcher != !settings->launcher ||
                         (!old->handler != !settings->handler && needs_any(&settings->needs));

    pool->config = config_ref(config);
    pool->settings = settings;
    save(pool);
    if (old->policy.kind != settings->policy.kind)
        adapt_init(pool);
    if (!needs_changed)
        return;
    pool_set_paused(pool->lists, true);
    job_pool_drop_request(pool);
    if (old->handler || settings->handler)
        replace_workers(pool);
    jobs_requeue(pool->jobs, pool, NULL);
}

/* A pool that has left the config keeps its settings, but no workers beyond its jobs' needs. */
static void configure(struct job_pool *pool, struct config *config)
{
    const struct pool_config *settings = config_find_pool(config, pool->settings->name);
    pool->removed = !settings;
    if (settings)
        take_settings(pool, config, settings);
    throttle_review(pool);
    struct policy policy = pool->settings->policy;
    if (pool->removed && pool->unfinished == 0)
        policy.min = 0;
    backoff_clear(pool);
    pool_configure(pool->lists, &policy, monotonic_now());
    apply_pause(pool);
    workers_warm_idle(pool);
}

void jobs_configure(struct jobs *jobs, struct config *config)
{
    AUTO_CONFIG struct config *old UNUSED = jobs->config;
    jobs->config = config_ref(config);
    resources_configure(jobs);
    store_set_sync(jobs->store, config->daemon.sync == SYNC_FULL);

    for (size_t i = 0; i < config->pool_count; i++)
        if (!job_pool_find(jobs, config->pools[i].name))
            job_pool_new(jobs, config, &config->pools[i]);
    struct job_pool *pool;
    TAILQ_FOREACH(pool, &jobs->pools, link)
        configure(pool, config);
}

const struct config *jobs_config(const struct jobs *jobs)
{
    return jobs->config;
}

static void forget(struct job_pool *pool)
{
    save(pool);
    TAILQ_REMOVE(&pool->jobs->pools, pool, link);
    job_pool_drop_request(pool);
    deferred_free(pool->unthrottle);
    deferred_free(pool->adapt);
    free(pool->overload);
    pool_free(pool->lists);
    config_unref(&pool->config);
    free(pool->fault);
    free(pool);
}

static void tick(struct job_pool *pool, double now)
{
    if (pool->removed && pool->unfinished == 0) {
        if (pool_counts(pool->lists).workers > 0)
            configure(pool, pool->jobs->config);
        pool_retire_idle(pool->lists);
        if (pool->references == 0 && TAILQ_EMPTY(&pool->blocked))
            forget(pool);
        return;
    }

    throttle_review(pool);
    bool may_retry = backoff_tick(pool, now);
    if (may_retry)
        pool_recover(pool->lists);
    pool_tick(pool->lists, now);
    if (pool->settings->policy.kind == POLICY_ADAPTIVE)
        deferred_after(pool->adapt, 0);
    if (may_retry)
        workers_warm_idle(pool);
}

void jobs_tick(struct jobs *jobs)
{
    if (jobs->stopping)
        return;
    struct job_pool *pool, *next;
    TAILQ_FOREACH_SAFE(pool, &jobs->pools, link, next)
        tick(pool, monotonic_now());
    deferred_soon(jobs->follow_up);
    resources_save_lessons(jobs);
    purge_expired(jobs);
    limits_sweep(jobs);
}

size_t jobs_worker_count(const struct jobs *jobs)
{
    return jobs->workers;
}

size_t jobs_report(const struct jobs *jobs, struct pool_report **reports)
{
    size_t count = 0;
    const struct job_pool *pool;
    TAILQ_FOREACH(pool, &jobs->pools, link)
        if (!pool->removed || pool->unfinished > 0)
            *APPEND(*reports, count) = (struct pool_report){
                pool->settings,  pool_counts(pool->lists),
                pool->waiting,   pool->paused,
                pool->removed,   pool->fault,
                pool->overload,  &pool->stats,
                &pool->adaptive,
            };
    return count;
}

void jobs_stop(struct jobs *jobs, enum on_stop how)
{
    struct job_pool *pool;
    struct job_worker *worker;

    jobs->usage_saved_at = -INFINITY;
    jobs->stopping = true;
    jobs->leaving = how == STOP_LEAVE;
    TAILQ_FOREACH(pool, &jobs->pools, link) {
        apply_pause(pool);
        LIST_FOREACH(worker, &pool->workers, link) {
            const struct job *job = job_of_task(worker->entry.task);
            if (how == STOP_LEAVE)
                worker_leave(worker->thread);
            else if (how == STOP_CANCEL && job && job->phase == PHASE_RUNNING)
                jobs_cancel(jobs, job->task.id);
        }
    }
}

/* A job that was given a worker just before the stop will not start on it. */
static void requeue_unstarted(struct job_pool *pool)
{
    struct job_worker *worker;

    LIST_FOREACH(worker, &pool->workers, link) {
        struct job *job = job_of_task(worker->entry.task);
        if (job && job->phase == PHASE_QUEUED && job->pending_writes == 0) {
            job_withdraw(job);
            job_enqueue(job);
            return;
        }
    }
}

enum stop_progress jobs_continue_stop(struct jobs *jobs)
{
    struct job_pool *pool;
    TAILQ_FOREACH(pool, &jobs->pools, link) {
        requeue_unstarted(pool);
        pool_retire_idle(pool->lists);
    }
    resources_save_lessons(jobs);
    store_hurry(jobs->store);

    if (jobs->running > 0 || (!store_is_idle(jobs->store) && !store_trouble(jobs->store)))
        return STOP_JOBS_RUNNING;
    return jobs->workers > 0 ? STOP_TIDYING : STOP_COMPLETE;
}
