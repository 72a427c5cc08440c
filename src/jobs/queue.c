/* A job's place in its pool. */
#include "jobs/internal.h"

void job_enqueue(struct job *job)
{
    pool_submit(job->pool->lists, &job->task, monotonic_now());
}

bool job_is_enqueued(const struct job *job)
{
    return job->task.user_queue;
}

void job_withdraw(struct job *job)
{
    struct job_pool *pool = job->pool;

    pool_release(pool->lists, &job->task, monotonic_now());
    if (!TAILQ_EMPTY(&pool->blocked) || pool->jobs->config->pool_count > 1)
        deferred_soon(pool->jobs->follow_up);
}
