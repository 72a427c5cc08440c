/* What users do to a job that is unfinished. */
#include <inttypes.h>
#include <signal.h>

#include "base/log.h"
#include "jobs/admission/check.h"
#include "jobs/graph/gates.h"
#include "jobs/jobs.h"
#include "jobs/life.h"

/* Call before the change, so that the record which tells of it says who made it. */
static void trace(struct jobs *jobs, const struct job *job, const struct caller *caller,
                  const char *act)
{
    uid_t owner = job_template(job)->user->uid;

    if (caller && caller->uid != owner) {
        log_act(jobs->registry, caller, act, job->task.id, owner);
        change_queue_act(jobs->store, job->task.id, caller->uid, act);
    }
}

static void interrupt(struct jobs *jobs, struct job *job, enum interrupt_cause cause)
{
    job->interruption = (uint8_t)cause;
    job_apply(jobs->registry, job, cause == TO_CANCEL ? ON_CANCEL : ON_REQUEUE);
    job_save(jobs, job, NAN, NULL);
    if (cause == TO_CANCEL)
        job_interrupt(job);
}

static bool may_stop(const struct job *job, const struct caller *caller, struct refusal *refusal)
{
    return !caller || caller->admin || !job_has(job, POOL_HOOK) ||
           refuse(refusal, ERROR_DENIED,
                  "job %" PRId64 " is a pool's hook, which only the admin may stop", job->task.id);
}

bool job_cancel(struct jobs *jobs, struct job *job, const struct caller *caller,
                struct refusal *refusal)
{
    if (!may_stop(job, caller, refusal))
        return false;
    trace(jobs, job, caller, "cancelled");
    if (phase_is_running(job->phase))
        interrupt(jobs, job, TO_CANCEL);
    else
        job_end(jobs, job, JOB_CANCELLED, NULL);
    return true;
}

static bool is_in_reach(const struct jobs *jobs, const struct job *job, struct refusal *refusal)
{
    return phase_is_running(job->phase) &&
           (!jobs->leaving || refuse(refusal, ERROR_STOPPING,
                                     "the daemon is stopping, and has left its running jobs"));
}

bool job_requeue(struct jobs *jobs, struct job *job, const struct caller *caller,
                 struct refusal *refusal)
{
    if (!is_in_reach(jobs, job, refusal))
        return false;
    if (job->phase == PHASE_CANCELLING)
        return refuse(refusal, ERROR_WRONG_STATE, "job %" PRId64 " is being cancelled",
                      job->task.id);
    if (job_template(job)->is_foreground)
        return refuse(
            refusal, ERROR_WRONG_STATE,
            "job %" PRId64
            " is the child of a `tpool run`, and so cannot run again; cancel it, and use `tpool submit --follow` for work that is to be requeued",
            job->task.id);
    if (job->task.shape->runs_once)
        return refuse(refusal, ERROR_WRONG_STATE,
                      "job %" PRId64
                      " was submitted with --no-requeue; cancel it, and then retry it",
                      job->task.id);
    trace(jobs, job, caller, "requeued");
    interrupt(jobs, job, TO_REQUEUE);
    return true;
}

void job_displace(struct jobs *jobs, struct job *job, enum interrupt_cause cause)
{
    if (job->phase == PHASE_RUNNING) {
        log_info("job %" PRId64 " is %s", job->task.id,
                 cause == TO_PREEMPT ? "preempted" : "requeued for the drain");
        interrupt(jobs, job, cause);
    } else if (job->phase == PHASE_QUEUED) {
        dispatch_withdraw(jobs->dispatch, job, NULL);
        job_advance(jobs, job);
    }
}

void jobs_enforce_drain(struct jobs *jobs)
{
    const struct drain *drain = dispatch_drain(jobs->dispatch);
    struct sched_worker *worker, *next;

    if (drain->requeues && !(clock_seconds(CLOCK_REALTIME) < drain->by))
        TAILQ_FOREACH_SAFE(worker, &jobs->sched.workers, link, next)
            if (worker->task && !worker->pool->rules.exempt)
                job_displace(jobs, job_of_task(worker->task), TO_DRAIN);
}

static bool may_start(struct jobs *jobs, const struct job *job, struct refusal *refusal)
{
    return admission_check_start(dispatch_config(jobs->dispatch), job, pool_named(job_pool(job)),
                                 refusal);
}

static void set_hold(struct jobs *jobs, struct job *job, const struct caller *caller,
                     enum hold held)
{
    enum phase before = job->phase;

    trace(jobs, job, caller, held ? "held" : "released");
    job->held = (uint8_t)held;
    job_advance(jobs, job);
    /* An edit on its way to the store may change the state, so that must not be written over. */
    if (job->uncommitted > 0)
        change_queue_held(jobs->store, job->task.id, held);
    else if (job->phase == before)
        job_save(jobs, job, NAN, NULL);
}

bool job_is_still_here(const struct job *job, struct refusal *refusal)
{
    return !job_is_pending(job) ||
           refuse(refusal, ERROR_WRONG_STATE,
                  "job %" PRId64 " is in Slurm's queue already, as tpool-%" PRId64
                  "; cancel it to take it back",
                  job->task.id, job->task.id);
}

bool job_hold(struct jobs *jobs, struct job *job, const struct caller *caller,
              struct refusal *refusal)
{
    enum hold held = caller->uid == job_template(job)->user->uid ? HELD : HELD_BY_ADMIN;

    if (!job_is_still_here(job, refusal) || phase_is_running(job->phase) || job->held >= held ||
        !may_stop(job, caller, refusal))
        return false;
    set_hold(jobs, job, caller, held);
    return true;
}

bool job_release(struct jobs *jobs, struct job *job, const struct caller *caller,
                 struct refusal *refusal)
{
    if (job->held == HELD_BY_ADMIN && !caller->admin)
        return refuse(refusal, ERROR_DENIED,
                      "job %" PRId64 " is held by the admin, and only they may release it",
                      job->task.id);
    if (!job->held || !may_start(jobs, job, refusal))
        return false;
    set_hold(jobs, job, caller, NOT_HELD);
    return true;
}

bool job_signal(struct jobs *jobs, struct job *job, const struct caller *caller, int signal,
                struct refusal *refusal)
{
    if (!is_in_reach(jobs, job, refusal) || job_is_pending(job))
        return false;
    trace(jobs, job, caller, "signalled");
    if (signal == SIGSTOP || signal == SIGCONT)
        change_queue_frozen(jobs->store, job->task.id, signal == SIGSTOP);
    worker_signal(job_worker(job), signal);
    return true;
}

bool jobs_type(struct jobs *jobs, int64_t id, const struct buffer *keys, struct window window,
               struct refusal *refusal)
{
    const struct job *job = registry_find_open(jobs->registry, id);

    if (job && !job_template(job)->has_terminal)
        return refuse(refusal, ERROR_BAD_REQUEST,
                      "job %" PRId64 " has no terminal: it was not submitted with --tty", id);
    if (!job || !phase_is_running(job->phase) || jobs->leaving)
        return refuse(refusal, ERROR_WRONG_STATE, "job %" PRId64 " is not running", id);
    return worker_type(job_worker(job), keys, window) ||
           refuse(refusal, ERROR_WRONG_STATE, "job %" PRId64 " cannot take input at the moment",
                  id);
}

static void fail_if_circular(struct jobs *jobs, struct job *job, int64_t within)
{
    AUTO_IDS struct ids waiters = {0};

    if (job->phase == PHASE_WAITING && job->task.shape->parent == within)
        jobs_list_waiters(jobs, within, &waiters);
    if (ids_have(&waiters, job->task.id))
        job_end(jobs, job, JOB_FAILED,
                xasprintf("it can never start: it is to come after job %" PRId64
                          ", which waits for it",
                          within));
}

/* Whoever waits for a job waits for the jobs that it depends on, too. */
bool jobs_watch(struct jobs *jobs, int64_t id, struct watcher *watcher)
{
    bool unfinished = retention_watch(jobs->retention, id, watcher);
    AUTO_IDS struct ids awaited = {0};

    if (watcher->follows && !watcher->job->is_followed && job_worker(watcher->job))
        worker_set_max_output(job_worker(watcher->job),
                              dispatch_config(jobs->dispatch)->daemon.max_total_output);
    watcher->job->is_followed |= watcher->follows;
    if (watcher->within && watcher->follows)
        fail_if_circular(jobs, watcher->job, watcher->within);
    if (watcher->within) {
        ids_add(&awaited, id);
        dispatch_wake(jobs->dispatch);
    }
    for (size_t i = 0; i < awaited.count; i++) {
        struct job *job = registry_find_open(jobs->registry, awaited.items[i]);
        if (!job || (job->task.awaited && i > 0))
            continue;
        bool moves = job->task.class && !job->task.awaited;
        if (moves)
            dispatch_withdraw(jobs->dispatch, job, NULL);
        job->task.awaited = true;
        if (moves)
            dispatch_enqueue(jobs->dispatch, job);
        graph_parents(job, &awaited);
    }
    return unfinished;
}
