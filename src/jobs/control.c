/* What users do to a job that is unfinished, and what they are told of it. */
#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "jobs/internal.h"

bool jobs_cancel(struct jobs *jobs, int64_t id)
{
    struct job *job = jobs_find_open(jobs, id);
    if (!job)
        return false;
    if (!phase_is_running(job->phase)) {
        job_end(job, JOB_CANCELLED, NULL);
        return true;
    }
    job_apply(job, ON_CANCEL);
    job_save(job, NAN, NULL);
    if (job_worker(job))
        worker_cancel(job_worker(job)->thread);
    return true;
}

static bool set_held(struct jobs *jobs, int64_t id, bool held)
{
    struct job *job = jobs_find_open(jobs, id);
    if (!job || phase_is_running(job->phase) || job->held == held)
        return false;
    enum phase before = job->phase;
    job->held = held;
    job_advance(job);
    if (job->phase == before)
        job_save(job, NAN, NULL);
    return true;
}

bool jobs_hold(struct jobs *jobs, int64_t id)
{
    return set_held(jobs, id, true);
}

bool jobs_release(struct jobs *jobs, int64_t id, struct refusal *refusal)
{
    const struct job *job = jobs_find_open(jobs, id);
    return job && job->held && job_is_permitted(job, refusal) && set_held(jobs, id, false);
}

bool jobs_signal(struct jobs *jobs, int64_t id, int signal, struct refusal *refusal)
{
    const struct job *job = jobs_find_open(jobs, id);
    if (!job || !phase_is_running(job->phase))
        return false;
    if (jobs->leaving)
        return refuse(refusal, ERROR_STOPPING,
                      "the daemon is stopping, and has left its running jobs");
    worker_signal(job_worker(job)->thread, signal);
    return true;
}

static char *explain_queued(const struct job_pool *pool)
{
    struct pool_counts counts = pool_counts(pool->lists);
    const char *name = pool->settings->name;
    if (pool->jobs->stopping)
        return xstrdup("the daemon is stopping");
    if (pool->paused)
        return xasprintf("pool %s is paused", name);
    if (pool->fault)
        return xasprintf("pool %s is in trouble: %s", name, pool->fault);
    return xasprintf("every worker of pool %s is busy (%u busy, %zu queued)", name, counts.busy,
                     counts.queued);
}

char *jobs_explain(struct jobs *jobs, int64_t id)
{
    const struct job *job = jobs_find_open(jobs, id);
    if (!job || phase_is_running(job->phase))
        return NULL;

    int64_t parent;
    size_t parents = dependencies_count(job, &parent);
    AUTO_REFUSAL struct refusal refusal = {0};
    if (!job_is_permitted(job, &refusal))
        return xasprintf("%s, so it will fail when its turn comes", refusal.message);
    if (job->held)
        return xstrdup("it is held until it is released");
    if (parents > 1)
        return xasprintf("it waits for job %" PRId64 " and %zu more", parent, parents - 1);
    if (parents == 1)
        return xasprintf("it waits for job %" PRId64, parent);
    if (job->due && job->profile->user->lookup_failure)
        return xstrdup(job->profile->user->lookup_failure);
    if (job->due)
        return xasprintf("%s is due in %s", job->retried ? "its retry" : "it",
                         approximate_duration(job_seconds_until_due(job)).text);
    return job_is_enqueued(job) ? explain_queued(job->pool) : xstrdup("it is about to start");
}
