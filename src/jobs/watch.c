/* Who hears of a job: its watchers, the logs of ends, and the observer of all. */
#include <sys/param.h>

#include "jobs/internal.h"

static struct job_view view_of(const struct job *job, const char *result)
{
    enum job_state state =
        job->phase >= PHASE_FINISHED ? job->final_state : phase_state(job->phase);
    return (struct job_view){state, job->attempt, job->has_output, job->uneventful, result};
}

static void notify(struct job *job, const char *record, const char *result)
{
    struct watcher *watcher, *next;
    LIST_FOREACH_SAFE(watcher, &job->watchers, link, next)
        watcher->notify(watcher, view_of(job, result), record);
}

void job_notify(struct job *job)
{
    notify(job, NULL, NULL);
}

void job_retire(struct job *job, const char *record, const char *result)
{
    struct end_log *log;

    job_apply(job, ON_STORED);
    LIST_FOREACH(log, &job->pool->jobs->end_logs, link)
        matches_add(&log->ended, job->task.id, job->final_state);
    job->pending_writes++;
    notify(job, record, result);
    job->pending_writes--;
    job_free_if_unused(job);
}

bool job_wants_record(const struct job *job, bool for_watchers)
{
    const struct observer *observer = &job->pool->jobs->observer;
    const struct watcher *watcher;

    LIST_FOREACH(watcher, &job->watchers, link)
        if (for_watchers && watcher->wants_record && !(watcher->is_brief && job->uneventful))
            return true;
    return observer->data && observer->wants_records(observer->data);
}

void job_announce(const struct job *job, const struct buffer *record)
{
    const struct observer *observer = &job->pool->jobs->observer;
    if (record->size > 0 && observer->data)
        observer->job_changed(observer->data, job->task.owner, record->data);
}

void jobs_observe(struct jobs *jobs, const struct observer *observer)
{
    jobs->observer = *observer;
}

bool jobs_view(struct jobs *jobs, int64_t id, struct job_view *view)
{
    const struct job *job = jobs_find(jobs, id);
    if (!job || job->phase >= PHASE_FINISHED)
        return false;
    *view = view_of(job, NULL);
    return true;
}

bool jobs_watch(struct jobs *jobs, int64_t id, struct watcher *watcher)
{
    struct job *job = jobs_find(jobs, id);

    watcher->job = job ? job : job_load_finished(jobs, id, JOB_LOST);
    LIST_INSERT_HEAD(&watcher->job->watchers, watcher, link);
    jobs->lowest_watched = jobs->watcher_count++ ? MIN(jobs->lowest_watched, id) : id;
    return watcher->job->phase < PHASE_FINISHED;
}

void jobs_unwatch(struct watcher *watcher)
{
    struct job *job = TAKE(watcher->job);
    if (!job)
        return;
    LIST_REMOVE(watcher, link);
    job->pool->jobs->watcher_count--;
    job_free_if_unused(job);
}

void jobs_log_ends(struct jobs *jobs, struct end_log *log)
{
    LIST_INSERT_HEAD(&jobs->end_logs, log, link);
    log->open = true;
}

void end_log_close(struct end_log *log)
{
    if (log->open)
        LIST_REMOVE(log, link);
    log->open = false;
    matches_sort(&log->ended);
}
