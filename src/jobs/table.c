/* The jobs that are in memory, the counts that follow them, and who watches them. */
#include <math.h>

#include "jobs/internal.h"

#define DEFAULT_RETRY_DELAY 1.0

static int compare_ids(const struct job *a, const struct job *b)
{
    return COMPARE(a->task.id, b->task.id);
}

RB_GENERATE_INTERNAL(job_tree, job, by_id, compare_ids, UNUSED static)

struct user *jobs_user(struct jobs *jobs, uid_t uid)
{
    struct user *user;
    SLIST_FOREACH(user, &jobs->users, link)
        if (user->uid == uid)
            return user;
    user = xcalloc(1, sizeof(*user));
    user->uid = uid;
    SLIST_INSERT_HEAD(&jobs->users, user, link);
    return user;
}

struct job *jobs_find(struct jobs *jobs, int64_t id)
{
    struct job key;
    key.task.id = id;
    return RB_FIND(job_tree, &jobs->by_id, &key);
}

struct job *jobs_find_open(struct jobs *jobs, int64_t id)
{
    struct job *job = jobs_find(jobs, id);
    return job && !job_state_is_final(job->state) ? job : NULL;
}

/* `step` is 1 to count the job in, and SIZE_MAX to count it out. */
static void count(const struct job *job, size_t step)
{
    struct crew *crew = job->crew;
    if (job_state_is_final(job->state))
        return;
    crew->unfinished += step;
    crew->waiting += job->state == JOB_WAITING ? step : 0;
    crew->jobs->running += job->state == JOB_RUNNING ? step : 0;
    jobs_user(crew->jobs, job->task.owner)->unfinished += step;
}

void job_set_state(struct job *job, enum job_state state)
{
    count(job, SIZE_MAX);
    job->state = (uint8_t)state;
    count(job, 1);
}

void job_take_row(struct job *job, struct crew *crew, const struct job_row *row)
{
    count(job, SIZE_MAX);
    job->crew = crew;
    count(job, 1);
    job->task.priority = row->priority;
    job->retries = row->retries;
    job->retry_delay = isnan(row->retry_delay) ? DEFAULT_RETRY_DELAY : row->retry_delay;
    job_set_due(job, row->due_at, row->due_by_wall_clock);
}

struct job *job_create(struct crew *crew, const struct job_row *row)
{
    struct job *job = xcalloc(1, sizeof(*job));
    job->task.id = row->id;
    job->task.owner = row->uid;
    job->crew = crew;
    job->state = JOB_LOST;

    /* A job that is retried may still be here for its watchers. */
    struct job *watched = RB_INSERT(job_tree, &crew->jobs->by_id, job);
    if (watched) {
        free(job);
        job = watched;
    }
    job_take_row(job, crew, row);
    job_set_state(job, row->state);
    job->queued_at = row->queued_at;
    job->attempt = row->attempt;
    job->retried = row->retried;
    job->held = row->held;
    job->cancelling = row->cancelling;
    job->finished = job->doomed = job->evicted = job->has_output = job->wait_counted = false;
    job->gates = 1;
    return job;
}

static void free_if_unwatched(struct job *job)
{
    struct jobs *jobs = job->crew->jobs;
    if (!job->finished || job->gates > 0 || !LIST_EMPTY(&job->watchers))
        return;
    RB_REMOVE(job_tree, &jobs->by_id, job);
    if (job->doomed)
        purge_one(jobs, job->task.id);
    free(job);
}

static struct job_view view_of(const struct job *job)
{
    bool unconfirmed = job_state_is_final(job->state) && !job->finished;
    return (struct job_view){unconfirmed ? JOB_RUNNING : job->state, job->attempt, job->has_output};
}

void job_notify(struct job *job, const char *record)
{
    struct watcher *watcher, *next;
    LIST_FOREACH_SAFE(watcher, &job->watchers, link, next)
        watcher->notify(watcher, view_of(job), record);
}

void job_retire(struct job *job, const char *record)
{
    job->finished = true;
    job->gates = 1;
    job_notify(job, record);
    job->gates = 0;
    free_if_unwatched(job);
}

bool job_wants_record(const struct job *job, bool for_watchers)
{
    const struct observer *observer = &job->crew->jobs->observer;
    const struct watcher *watcher;
    LIST_FOREACH(watcher, &job->watchers, link)
        if (for_watchers && watcher->wants_record)
            return true;
    return observer->data && observer->wants_records(observer->data);
}

void job_announce(const struct job *job, const struct buffer *record)
{
    const struct observer *observer = &job->crew->jobs->observer;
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
    if (!job || job->finished)
        return false;
    *view = view_of(job);
    return true;
}

bool jobs_watch(struct jobs *jobs, int64_t id, struct watcher *watcher)
{
    struct job *job = jobs_find(jobs, id);
    if (!job || job->finished)
        return false;
    watcher->job = job;
    LIST_INSERT_HEAD(&job->watchers, watcher, link);
    return true;
}

void jobs_unwatch(struct watcher *watcher)
{
    struct job *job = TAKE(watcher->job);
    if (!job)
        return;
    LIST_REMOVE(watcher, link);
    free_if_unwatched(job);
}
