#include "jobs/callers.h"

#include "jobs/life.h"

void caller_arrive(struct jobs *jobs, struct job_caller *caller, struct watcher *watcher,
                   struct pipes pipes)
{
    struct job *job = watcher->job;

    if (!phase_is_open(job->phase) || !job_template(job)->is_foreground)
        return;
    *caller = (struct job_caller){.watcher = watcher, .pipes = pipes};
    LIST_INSERT_HEAD(&jobs->callers, caller, link);
    watcher->is_caller = watcher->awaits_turn = true;
    if (pipes.input || pipes.output)
        dispatch_wake(jobs->dispatch);
    if (job->lacks_caller) {
        job->lacks_caller = false;
        job_advance(jobs, job);
    }
}

int caller_take_turn(struct job_caller *caller, pid_t client)
{
    struct watcher *watcher = caller->watcher;

    if (!watcher || !watcher->awaits_turn || !phase_is_running(watcher->job->phase) ||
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

void caller_leave(struct jobs *jobs, struct job_caller *caller)
{
    struct watcher *watcher = TAKE(caller->watcher);

    if (!watcher)
        return;
    LIST_REMOVE(caller, link);
    watcher->is_caller = watcher->awaits_turn = false;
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

/* The job with a worker at the other end of that pipe. Of several jobs that share one end, as those
 * of a `make -j` do, one at a time is enough. */
static struct job *find_other_end(const struct job_caller *running, size_t count,
                                  const struct job *job, int64_t pipe, bool reads)
{
    struct job *found = NULL;

    for (const struct job_caller *other = running; pipe && other < running + count; other++) {
        if (other->watcher->job->task.shape->user != job->task.shape->user)
            continue;
        if ((reads ? other->pipes.input : other->pipes.output) == pipe)
            return NULL;
        if ((reads ? other->pipes.output : other->pipes.input) == pipe)
            found = other->watcher->job;
    }
    return found;
}

/* One job starts at a time, and that makes the dispatcher due again. */
void callers_join_pipelines(struct jobs *jobs)
{
    AUTO_FREE struct job_caller *running = NULL;
    const struct job_caller *caller;
    size_t count = 0;

    LIST_FOREACH(caller, &jobs->callers, link)
        if (caller->watcher->job->task.worker && (caller->pipes.input || caller->pipes.output))
            *APPEND(running, count) = *caller;
    LIST_FOREACH(caller, &jobs->callers, link) {
        struct job *job = caller->watcher->job;
        for (int reads = 0; reads < 2 && job->task.class; reads++) {
            const struct job *other = find_other_end(
                running, count, job, reads ? caller->pipes.input : caller->pipes.output, reads);
            if (other && dispatch_join(jobs->dispatch, job, other))
                return;
        }
    }
}
