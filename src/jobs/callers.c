#include "jobs/callers.h"

#include "jobs/life.h"

void caller_arrive(struct jobs *jobs, struct watcher *watcher)
{
    struct job *job = watcher->job;

    if (!phase_is_open(job->phase) || !job_template(job)->is_foreground)
        return;
    watcher->is_caller = watcher->awaits_turn = true;
    if (job->lacks_caller) {
        job->lacks_caller = false;
        job_advance(jobs, job);
    }
}

int caller_take_turn(struct watcher *watcher, pid_t client)
{
    if (!watcher->awaits_turn || !phase_is_running(watcher->job->phase) ||
        !job_worker(watcher->job))
        return -1;

    int turn = worker_give_turn(job_worker(watcher->job), client);
    watcher->awaits_turn = turn < 0;
    return turn;
}

/* The runner of a job that has started learns of its caller's end by itself. */
static void cancel_if_abandoned(struct jobs *jobs, struct job *job)
{
    const struct watcher *watcher;

    if (!job || !phase_is_open(job->phase) || phase_is_running(job->phase) || jobs->stopping ||
        !job_template(job)->is_foreground)
        return;
    LIST_FOREACH(watcher, &job->watchers, link)
        if (watcher->is_caller)
            return;
    job_end(jobs, job, JOB_CANCELLED, xstrdup("its caller had gone before its turn"));
}

void caller_leave(struct jobs *jobs, struct watcher *watcher)
{
    bool was_caller = watcher->is_caller;

    watcher->is_caller = watcher->awaits_turn = false;
    if (was_caller)
        cancel_if_abandoned(jobs, watcher->job);
}

void callers_tick(struct jobs *jobs)
{
    if (clock_seconds(CLOCK_MONOTONIC) < jobs->absent_until)
        return;
    for (size_t i = 0; i < jobs->absent.count; i++)
        cancel_if_abandoned(jobs, registry_find(jobs->registry, jobs->absent.items[i]));
    ids_free(&jobs->absent);
}
