/*
 * A job's place in its pool. One that asks for nothing is left to the pool. Any other is also in
 * the scheduler's backlog, and the scheduler says when it gets a worker.
 */
#include "jobs/internal.h"

#include <unistd.h>

static void note_backlog(const struct job_pool *pool)
{
    if (pool->settings->policy.kind == POLICY_ADAPTIVE && !pool->sampling)
        deferred_after(pool->adapt, ADAPTIVE_INTERVAL);
}

void job_enqueue(struct job *job)
{
    struct job_pool *pool = job->pool;
    struct description description = BLANK_DESCRIPTION;

    description.memory_floor = job->memory_floor;
    if (resources_describe(pool, job->profile, &description)) {
        backlog_add(&pool->jobs->sched.backlog, &job->task, &description);
        deferred_soon(pool->jobs->follow_up);
    }
    pool_submit(pool->lists, &job->task, monotonic_now());
    if (job_is_enqueued(job))
        note_backlog(pool);
}

bool job_is_enqueued(const struct job *job)
{
    return job->task.user_queue;
}

static void leave_worker(struct job *job)
{
    struct job_worker *worker = job_worker(job);

    labels_count(job->profile, SIZE_MAX);
    if (worker->start.at > 0)
        adaptive_note_end(&job->pool->adaptive, worker->start, monotonic_now() - worker->start.at,
                          0, monotonic_now());
    worker->start.at = 0;
    if (worker->grant && !worker->grant->lasting)
        resources_release(worker);
}

void job_withdraw(struct job *job)
{
    struct job_pool *pool = job->pool;
    struct jobs *jobs = pool->jobs;
    bool had_worker = job_worker(job), was_scheduled = job->task.class;

    if (had_worker)
        leave_worker(job);
    pool_vacate(pool->lists, &job->task, monotonic_now());
    if (was_scheduled)
        backlog_remove(&jobs->sched.backlog, &job->task);
    if (had_worker) {
        jobs_schedule(jobs);
        pool_refill(pool->lists, monotonic_now());
    }
    if (was_scheduled || !TAILQ_EMPTY(&pool->blocked) || jobs->config->pool_count > 1)
        deferred_soon(jobs->follow_up);
}

void job_back_off(struct job *job)
{
    leave_worker(job);
    pool_back_off(job->pool->lists, &job->task, monotonic_now());
    deferred_soon(job->pool->jobs->follow_up);
}

bool job_pool_has_room(struct job_pool *pool, const struct job_row *row)
{
    struct description description = BLANK_DESCRIPTION;
    if (!pool_queue_is_full(pool->lists))
        return true;

    /* Those that came before may start at once, and so leave the queue. */
    jobs_schedule(pool->jobs);
    struct profile *profile = profile_get(pool->jobs, row);
    bool can_start = !resources_describe(pool, profile, &description) ||
                     (budget_fits(&pool->jobs->sched.budget, &description.request) &&
                      pool_counts(pool->lists).scheduled == 0);
    /* A job that waits for its label's limit is like one that waits for another job. */
    bool is_limited = labels_at_limit(profile);
    profile_put(pool->jobs, profile);
    if (is_limited || !pool_queue_is_full(pool->lists) || (can_start && !pool_is_full(pool->lists)))
        return true;
    pool->turned_away = true;
    note_backlog(pool);
    return false;
}

void job_pool_request_worker(struct job_pool *pool)
{
    struct description description = BLANK_DESCRIPTION;
    const struct account *user = &pool->settings->user;
    if (pool->worker_request.class)
        return;

    pool->worker_request =
        (struct task){.owner = user->name ? user->id : geteuid(), .queued_at = wall_now()};
    resources_describe(pool, NULL, &description);
    description.line++;
    backlog_add(&pool->jobs->sched.backlog, &pool->worker_request, &description);
    deferred_soon(pool->jobs->follow_up);
}

void job_pool_drop_request(struct job_pool *pool)
{
    if (pool->worker_request.class)
        backlog_remove(&pool->jobs->sched.backlog, &pool->worker_request);
}

/* All leave before any comes back, so that they keep their order. */
void jobs_requeue(struct jobs *jobs, const struct job_pool *pool, const struct job_label *label)
{
    struct matches moved = {0};

    FOR_EACH_JOB(job, jobs)
        if (job_is_enqueued(job) && (job->pool == pool || labels_include(job->profile, label))) {
            job_withdraw(job);
            matches_add(&moved, job->task.id, JOB_QUEUED);
        }
    for (size_t i = 0; i < moved.count; i++)
        job_enqueue(jobs_find(jobs, moved.items[i].id));
    matches_free(&moved);
}

static struct job_pool *pool_of_task(struct task *task)
{
    return task->id ? job_of_task(task)->pool : CONTAINER_OF(task, struct job_pool, worker_request);
}

enum readiness jobs_readiness(void *jobs UNUSED, struct task *task, bool has_promise)
{
    struct job_pool *pool = pool_of_task(task);

    if (pool->paused || pool->overload)
        return NOT_READY;
    if (!task->id)
        return pool_wants_worker(pool->lists) && monotonic_now() >= pool->retry_at ? READY
                                                                                   : NOT_READY;
    if (labels_at_limit(job_of_task(task)->profile))
        return NOT_READY;
    if (pool_has_worker_for(pool->lists, task, !has_promise))
        return READY;
    return pool->fault ? NOT_READY : READY_BUT_FOR_WORKER;
}

/* The pool's hooks take the grant. If it is left, no worker could be made, or none was wanted after
 * all. */
static void hand_over(struct jobs *jobs, struct grant *grant)
{
    struct task *task = grant->task;
    struct job_pool *pool = pool_of_task(task);

    pool->next_grant = grant;
    if (task->id) {
        if (!pool_start(pool->lists, task, monotonic_now()))
            job_enqueue(job_of_task(task));
    } else {
        grant->lasting = true;
        grant->task = NULL;
        pool_recover(pool->lists);
        pool_dispatch(pool->lists, monotonic_now());
        pool_make_worker(pool->lists, monotonic_now());
    }
    if (pool->next_grant)
        sched_release(&jobs->sched, TAKE(pool->next_grant), wall_now());
}

static void retire_wanted_handlers(struct job_pool *pool)
{
    struct job_worker *worker, *next;

    LIST_FOREACH_SAFE(worker, &pool->workers, link, next)
        if (worker->grant && !worker->entry.task &&
            pool_counts(pool->lists).workers > pool->settings->policy.min &&
            sched_is_wanted(&pool->jobs->sched, worker->grant, &pool->worker_request))
            pool_retire(pool->lists, &worker->entry, RESIZE_RESOURCES);
}

void jobs_schedule(struct jobs *jobs)
{
    struct job_pool *pool;
    if (TAILQ_EMPTY(&jobs->sched.backlog.groups) || jobs->stopping || !jobs->started)
        return;

    for (struct grant *grant; (grant = sched_next(&jobs->sched, wall_now()));)
        hand_over(jobs, grant);
    TAILQ_FOREACH(pool, &jobs->pools, link)
        if (pool->settings->handler && pool_counts(pool->lists).queued == 0)
            retire_wanted_handlers(pool);
}
