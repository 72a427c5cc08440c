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
    if (job->state != JOB_RUNNING) {
        job_end(job, JOB_CANCELLED, NULL);
    } else if (!job->cancelling) {
        job->cancelling = true;
        job_save(job, NAN, NULL);
        worker_cancel(hand_of(job)->worker);
    }
    return true;
}

static bool set_held(struct jobs *jobs, int64_t id, bool held)
{
    struct job *job = jobs_find_open(jobs, id);
    if (!job || job->state == JOB_RUNNING || job->held == held)
        return false;
    enum job_state before = job->state;
    job->held = held;
    job_advance(job);
    if (job->state == before)
        job_save(job, NAN, NULL);
    return true;
}

bool jobs_hold(struct jobs *jobs, int64_t id)
{
    return set_held(jobs, id, true);
}

bool jobs_release(struct jobs *jobs, int64_t id)
{
    return set_held(jobs, id, false);
}

bool jobs_signal(struct jobs *jobs, int64_t id, int signal)
{
    const struct job *job = jobs_find_open(jobs, id);
    if (!job || job->state != JOB_RUNNING)
        return false;
    worker_signal(hand_of(job)->worker, signal);
    return true;
}

static char *explain_queued(const struct crew *crew)
{
    struct pool_counts counts = pool_counts(crew->pool);
    const char *name = crew->settings->name;
    if (crew->jobs->stopping)
        return xstrdup("the daemon is stopping");
    if (crew->paused)
        return xasprintf("pool %s is paused", name);
    if (crew->fault)
        return xasprintf("pool %s is in trouble: %s", name, crew->fault);
    return xasprintf("every worker of pool %s is busy (%u busy, %zu queued)", name, counts.busy,
                     counts.queued);
}

char *jobs_explain(struct jobs *jobs, int64_t id)
{
    const struct job *job = jobs_find_open(jobs, id);
    if (!job || job->state == JOB_RUNNING)
        return NULL;

    int64_t parent;
    size_t parents = needs_count(job, &parent);
    if (job->held)
        return xstrdup("it is held until it is released");
    if (parents > 1)
        return xasprintf("it waits for job %" PRId64 " and %zu more", parent, parents - 1);
    if (parents == 1)
        return xasprintf("it waits for job %" PRId64, parent);
    if (job->due)
        return xasprintf("%s is due in %s", job->retried ? "its retry" : "it",
                         approximate_duration(job_seconds_until_due(job)).text);
    return job->task.user_queue ? explain_queued(job->crew) : xstrdup("it is about to start");
}
