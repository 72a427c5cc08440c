/* The settings that keep a pool from starting jobs for a while: max_load, min_free_memory and
 * start_rate. */
#include "jobs/internal.h"

#include "base/units.h"

static char *find_overload(const struct pool_config *settings)
{
    double load = settings->max_load > 0 ? machine_load() : 0;
    double spare = settings->min_free_memory > 0 ? machine_free_memory() : 0;

    if (load > settings->max_load)
        return xasprintf("the load is %.2f, above its max_load (%g)", load, settings->max_load);
    if (spare < settings->min_free_memory)
        return xasprintf("%s of memory is free, below its min_free_memory (%s)",
                         approximate_size(spare).text,
                         approximate_size(settings->min_free_memory).text);
    return NULL;
}

void throttle_review(struct job_pool *pool)
{
    double now = monotonic_now();

    free(pool->overload);
    pool->overload = find_overload(pool->settings);
    pool->next_start = MIN(pool->next_start, now + pool->settings->start_interval);
    pool_throttle(pool->lists, pool->overload || now < pool->next_start);
    if (now < pool->next_start)
        deferred_after(pool->unthrottle, pool->next_start - now);
}

void throttle_note_start(struct job_pool *pool)
{
    const struct pool_config *settings = pool->settings;

    if (settings->start_interval > 0)
        pool->next_start = monotonic_now() + settings->start_interval;
    if (settings->start_interval > 0 || settings->max_load > 0 || settings->min_free_memory > 0)
        throttle_review(pool);
}
