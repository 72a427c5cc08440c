/* Making the five modules and joining them, the tick, and the stop. */
#include "jobs/jobs.h"
#include "jobs/life.h"

#include "jobs/callers.h"
#include "jobs/nesting.h"
#include "jobs/recover.h"
#include "jobs/stalls.h"

static void advance(void *jobs, struct job *job)
{
    job_advance(jobs, job);
}

static void skip(void *jobs, struct job *job, enum job_state state, char *error)
{
    job_end(jobs, job, state, error);
}

static const struct graph_hooks graph_hooks = {advance, skip};

static void on_ended(void *jobs, struct job *job, enum ending ending, struct outcome *outcome)
{
    job_attempt_ended(jobs, job, ending, outcome);
}

static void on_turned_back(void *jobs, struct job *job, const char *fault)
{
    dispatch_withdraw(((struct jobs *)jobs)->dispatch, job, fault);
    job_advance(jobs, job);
}

static void on_preempted(void *jobs, struct job *job)
{
    job_displace(jobs, job, TO_PREEMPT);
}

static void on_news(void *data, struct job *job, const struct note *note)
{
    struct jobs *jobs = data;
    const char *progress = note->text;
    struct watcher *watcher;

    if (note->kind == NOTE_USAGE) {
        job->is_pending = false;
        job_save(jobs, job, note->started_at, NULL);
        return;
    }
    if (note->kind == NOTE_OUTPUT) {
        job->has_output = true;
        job_notify(job, NULL, NULL);
        return;
    }
    change_queue_progress(jobs->store, job->task.id, progress);
    if (jobs->observer.data)
        jobs->observer.job_progressed(jobs->observer.data, job_template(job)->user->uid,
                                      job->task.id, progress);
    LIST_FOREACH(watcher, &job->watchers, link)
        if (watcher->progressed)
            watcher->progressed(watcher, progress);
}

static void on_rested(void *jobs)
{
    callers_join_pipelines(jobs);
    admission_unblock(((struct jobs *)jobs)->admission);
}

static void on_resized(void *jobs, const char *pool, enum resize_reason reason, unsigned from,
                       unsigned to)
{
    const struct observer *observer = &((struct jobs *)jobs)->observer;
    if (observer->data)
        observer->pool_resized(observer->data, pool, reason, from, to);
}

static void truncate_output(struct job *job)
{
    worker_truncate(job_worker(job));
}

static void check_batches(void *jobs)
{
    admission_check_batches(((struct jobs *)jobs)->admission);
}

static void on_deadlocked(void *jobs, struct job *job, char *error)
{
    job_end(jobs, job, JOB_FAILED, error);
}

int jobs_start(const struct worker_context *context, struct config *config,
               struct progress_hook progress, struct jobs **result, char **why)
{
    static const struct dispatch_hooks dispatch_hooks = {
        advance,  on_turned_back, on_preempted, on_deadlocked,
        on_ended, on_news,        on_rested,    on_resized};
    struct jobs *jobs = *result = CLONE((struct jobs){.store = context->store});
    int r;

    sched_init(&jobs->sched);
    jobs->check_batches = deferred_new(context->loop, check_batches, jobs);
    jobs->registry = registry_new(&jobs->sched);
    nesting_attach(&jobs->sched, jobs->registry);
    jobs->retention = retention_new(jobs->registry, context, truncate_output);
    if ((r = graph_new(jobs->registry, context->loop, jobs->store, &graph_hooks, jobs,
                       &jobs->graph)) < 0 ||
        (r = dispatch_new(jobs->registry, &jobs->sched, context, config, &dispatch_hooks, jobs,
                          &jobs->dispatch)) < 0 ||
        (r = admission_new(jobs, context->loop, &jobs->admission)) < 0)
        return explain(why, r, "cannot create a timer or a thread: %s", strerror(-r));
    if ((r = jobs_recover(jobs, context, progress, why)) < 0)
        return r;
    jobs_configure(jobs, config);
    return 0;
}

void jobs_configure(struct jobs *jobs, struct config *config)
{
    store_set_sync(jobs->store, config->daemon.sync == SYNC_FULL);
    dispatch_configure(jobs->dispatch, config);
    deferred_soon(jobs->check_batches);
}

void jobs_observe(struct jobs *jobs, struct observer observer)
{
    jobs->observer = observer;
}

struct admission *jobs_admission(const struct jobs *jobs)
{
    return jobs->admission;
}

struct dispatch *jobs_dispatch(const struct jobs *jobs)
{
    return jobs->dispatch;
}

struct retention *jobs_retention(const struct jobs *jobs)
{
    return jobs->retention;
}

struct job *jobs_find(const struct jobs *jobs, int64_t id)
{
    return registry_find_open(jobs->registry, id);
}

size_t jobs_take_cut_off(struct jobs *jobs, uid_t uid)
{
    struct user *user = registry_user(jobs->registry, uid);
    size_t count = user->cut_off;

    user->cut_off = 0;
    return count;
}

void jobs_measure(const struct jobs *jobs, struct ledger_query *query)
{
    const struct sched_worker *worker;

    TAILQ_FOREACH(worker, &jobs->sched.workers, link) {
        const struct job *job = job_of_task(worker->task);
        if (!job || !phase_is_running(job->phase))
            continue;
        struct ledger_measure *measure = APPEND(query->measures, query->measure_count);
        *measure = (struct ledger_measure){.id = job->task.id, .attempt = job->attempt};
        worker_measure(job_worker(job), &measure->cpu_time, &measure->memory);
    }
}

/* Nothing expires until the store says which jobs are spared. */
void jobs_tick(struct jobs *jobs)
{
    jobs_enforce_drain(jobs);
    if (jobs->stopping)
        return;
    dispatch_tick(jobs->dispatch);
    graph_tick(jobs->graph);
    callers_tick(jobs);
    stalls_tick(jobs, &graph_hooks);
    admission_check_batches(jobs->admission);
    if (jobs->recovered)
        retention_expire(jobs->retention, &dispatch_config(jobs->dispatch)->daemon, &jobs->sched,
                         admission_last_answered(jobs->admission));
}

/* A job that was given a worker just before the stop goes back to the queue. */
void jobs_stop(struct jobs *jobs, enum on_stop how)
{
    struct sched_worker *worker, *next;

    jobs->stopping = true;
    jobs->leaving = how == STOP_LEAVE;
    retention_stop(jobs->retention);
    dispatch_stop(jobs->dispatch, jobs->leaving);
    TAILQ_FOREACH_SAFE(worker, &jobs->sched.workers, link, next) {
        struct job *job = job_of_task(worker->task);
        if (job && job->phase == PHASE_RUNNING && how == STOP_CANCEL)
            job_cancel(jobs, job, NULL, NULL);
        else if (job)
            job_advance(jobs, job);
    }
}

static size_t count_waiters(const struct jobs *jobs)
{
    const struct sched_worker *worker;
    size_t count = 0;

    TAILQ_FOREACH(worker, &jobs->sched.workers, link)
        count += worker->task && job_of_task(worker->task)->phase == PHASE_RUNNING &&
                 worker->task->watched > 0;
    return count;
}

enum stop_progress jobs_continue_stop(struct jobs *jobs)
{
    size_t running = 0, workers = dispatch_continue_stop(jobs->dispatch, &running);

    store_hurry(jobs->store);
    if (running > 0 && !jobs->leaving && store_is_idle(jobs->store) &&
        count_waiters(jobs) == running)
        return STOP_JOBS_WAITING;
    if (running > 0 || (!store_is_idle(jobs->store) && !store_trouble(jobs->store)))
        return STOP_JOBS_RUNNING;
    return workers > 0 ? STOP_TIDYING : STOP_COMPLETE;
}

bool jobs_all_stored(struct jobs *jobs)
{
    return !jobs->has_left_jobs && store_is_idle(jobs->store) && !store_is_behind(jobs->store);
}
