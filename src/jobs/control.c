/* What users do to a job that is unfinished. */
#include <inttypes.h>
#include <math.h>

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

bool jobs_type(struct jobs *jobs, int64_t id, const struct buffer *keys, struct window window,
               struct refusal *refusal)
{
    const struct job *job = jobs_find_open(jobs, id);

    if (job && !job->profile->has_terminal)
        return refuse(refusal, ERROR_BAD_REQUEST,
                      "job %" PRId64 " has no terminal: it was not submitted with --tty", id);
    if (!job || !phase_is_running(job->phase) || jobs->leaving)
        return refuse(refusal, ERROR_WRONG_STATE, "job %" PRId64 " is not running", id);
    return worker_type(job_worker(job)->thread, keys, window) ||
           refuse(refusal, ERROR_WRONG_STATE, "job %" PRId64 " cannot take input at the moment",
                  id);
}
