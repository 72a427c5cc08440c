/* Who hears of a job, and so keeps it: its watchers, and the logs of ends. */
#include "jobs/retention/private.h"

static struct job_view view_of(const struct job *job, const char *result)
{
    enum job_state state = job->phase >= PHASE_FINISHED ? job->final_state : job_state_of(job);
    return (struct job_view){state, job->attempt, job->has_output, job->clean_success, result};
}

bool retention_view(struct retention *retention, int64_t id, struct job_view *view)
{
    const struct job *job = registry_find(retention->registry, id);
    if (!job || job->phase >= PHASE_FINISHED)
        return false;
    *view = view_of(job, NULL);
    return true;
}

void job_notify(struct job *job, const char *record, const char *result)
{
    struct watcher *watcher, *next;

    LIST_FOREACH_SAFE(watcher, &job->watchers, link, next)
        if (watcher->notify)
            watcher->notify(watcher, view_of(job, result), record);
}

bool job_watchers_want_record(const struct job *job)
{
    const struct watcher *watcher;

    LIST_FOREACH(watcher, &job->watchers, link)
        if (watcher->wants_record && !(watcher->is_brief && job->clean_success))
            return true;
    return false;
}

bool retention_watch(struct retention *retention, int64_t id, struct watcher *watcher)
{
    struct job *job = registry_find(retention->registry, id);
    struct job *waiter = registry_find(retention->registry, watcher->within);

    watcher->job = job ? job : registry_load_finished(retention->registry, id);
    LIST_INSERT_HEAD(&watcher->job->watchers, watcher, link);
    retention->lowest_watched =
        retention->watcher_count++ ? MIN(retention->lowest_watched, id) : id;

    bool unfinished = watcher->job->phase < PHASE_FINISHED;
    if (unfinished && waiter && waiter != job)
        waiter->task.watched++;
    else
        watcher->within = 0;
    return unfinished;
}

/* The waiter may have ended, and been brought back, since it was counted. */
static void stop_waiting(struct retention *retention, struct watcher *watcher)
{
    struct job *waiter = registry_find(retention->registry, watcher->within);

    if (waiter && waiter->task.watched > 0)
        waiter->task.watched--;
    watcher->within = 0;
}

void retention_unwatch(struct retention *retention, struct watcher *watcher)
{
    struct job *job = TAKE(watcher->job);

    if (!job)
        return;
    stop_waiting(retention, watcher);
    LIST_REMOVE(watcher, link);
    retention->watcher_count--;
    if (job->phase < PHASE_FINISHED || !LIST_EMPTY(&job->watchers))
        return;
    if (job->phase == PHASE_CLEANED) {
        ids_add(&retention->cleaned, job->task.id);
        deferred_soon(retention->purge_cleaned);
    }
    registry_free(retention->registry, job);
}

/* A watcher of its own keeps the job while the others leave. */
void retention_retire(struct retention *retention, struct job *job, const char *record,
                      const char *result)
{
    struct watcher own = {.job = job}, *watcher;
    struct end_log *log;

    job_apply(retention->registry, job, ON_STORED);
    LIST_FOREACH(log, &retention->end_logs, link)
        if (!job->task.provisional) /* the id of a job that was refused is used again */
            matches_add(&log->ended, job->task.id, job->final_state);
    LIST_FOREACH(watcher, &job->watchers, link)
        stop_waiting(retention, watcher);
    LIST_INSERT_HEAD(&job->watchers, &own, link);
    retention->watcher_count++;
    job_notify(job, record, result);
    retention_unwatch(retention, &own);
}

void retention_log_ends(struct retention *retention, struct end_log *log)
{
    LIST_INSERT_HEAD(&retention->end_logs, log, link);
    log->open = true;
}

void end_log_close(struct end_log *log)
{
    if (log->open)
        LIST_REMOVE(log, link);
    log->open = false;
    matches_sort(&log->ended);
}
