/* A pool whose workers cannot be made or cannot work: it says so once, and tries again later. */
#include <sys/param.h>

#include "base/log.h"
#include "jobs/internal.h"

#define HANDLER_BACKOFF_MAX 30.0
/* A handler that has not failed for so long after a new try is taken to have started. */
#define HANDLER_PROBATION 5.0

void backoff_report(struct job_pool *pool, const char *cause)
{
    double now = monotonic_now();

    if (!pool->fault)
        log_error("pool %s: %s; its jobs stay queued", pool->settings->name, cause);
    explain(&pool->fault, 0, "%s", cause);
    if (now < pool->retry_at)
        return;
    if (pool->settings->handler)
        pool->backoff =
            MIN(MAX(2 * pool->backoff, pool->jobs->config->daemon.tick), HANDLER_BACKOFF_MAX);
    pool->retry_at = now + pool->backoff;
}

void backoff_clear(struct job_pool *pool)
{
    free(TAKE(pool->fault));
    pool->backoff = pool->retry_at = 0;
}

bool backoff_tick(struct job_pool *pool, double now)
{
    double probation =
        3 * pool->jobs->config->daemon.tick + (pool->settings->handler ? HANDLER_PROBATION : 1);

    if (pool->fault && now > pool->retry_at + probation)
        backoff_clear(pool);
    return now >= pool->retry_at;
}
