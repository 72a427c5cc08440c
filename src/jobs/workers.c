/* Joins a pool's lists to real workers: what the pool decides, and what the workers report. */
#include <errno.h>
#include <math.h>

#include "base/log.h"
#include "jobs/internal.h"

/* A job whose user cannot be looked up is tried again after so many ticks. */
#define LOOKUP_RETRY_TICKS 5
#define THREADS_AT_ONCE 32

static struct job *job_of(const struct job_worker *worker)
{
    return job_of_task(worker->entry.task);
}

/* The fault is one user's, so only that user's jobs wait. */
static void put_off(struct job *job, const char *cause)
{
    struct user *user = job->profile->user;

    if (!user->lookup_failure)
        log_error("%s; that user's jobs wait", cause);
    explain(&user->lookup_failure, 0, "%s", cause);
    job_set_due(job, wall_now() + LOOKUP_RETRY_TICKS * job->pool->jobs->config->daemon.tick, false);
}

static void hand_back(struct job_worker *worker, struct job *job, enum ending ending,
                      const char *cause)
{
    if (job->phase == PHASE_CANCELLING) {
        struct outcome cancelled = outcome_plain(JOB_CANCELLED, NULL);
        job_conclude(job, &cancelled, worker);
        return;
    }
    job_apply(job, ON_HAND_BACK);
    job_save(job, NAN, worker);
    if (ending == ENDING_NO_USER) {
        put_off(job, cause);
    } else if (cause) {
        backoff_report(worker->pool, cause);
        job_back_off(job);
    }
    job_withdraw(job);
    job_advance(job);
}

static void on_ended(void *owner, enum ending ending, struct outcome *outcome)
{
    struct job_worker *worker = owner;
    struct job_pool *pool = worker->pool;
    struct job *job = job_of(worker);

    if (ending == ENDING_OUTCOME) {
        if (pool->settings->handler ? outcome->result != NULL
                                    : pool_counts(pool->lists).queued == 0)
            backoff_clear(pool);
        free(TAKE(job->profile->user->lookup_failure));
        adapt_note_end(worker, outcome);
        job_drop_start_write(worker, outcome->started_at > 0);
        job_conclude(job, outcome, worker);
    } else if (ending == ENDING_LEFT) {
        job_apply(job, ON_LEAVE);
        job_withdraw(job);
        worker_settle(worker->thread);
    } else {
        hand_back(worker, job, ending, outcome->error);
        outcome_free(outcome);
    }
}

static void on_output(void *owner, int64_t id)
{
    struct job *job = job_of(owner);
    if (job && job->task.id == id) {
        job->has_output = true;
        job_notify(job);
    }
}

static void on_warmed(void *owner, const char *failure)
{
    if (failure)
        backoff_report(((struct job_worker *)owner)->pool, failure);
}

static void on_ready(void *owner)
{
    if (job_of(owner))
        job_try_start(job_of(owner));
}

static void on_gone(void *owner)
{
    struct job_worker *worker = owner;
    worker->pool->jobs->workers--;
    worker->pool->references--;
    if (worker->grant)
        deferred_soon(worker->pool->jobs->follow_up);
    job_drop_start_write(worker, false);
    resources_release(worker);
    free(worker);
}

static const struct worker_hooks worker_hooks = {on_ended, on_output, on_warmed, on_ready, on_gone};

static int add_worker(struct job_pool *pool, unsigned slot, bool may_wait,
                      struct job_worker **result)
{
    struct jobs *jobs = pool->jobs;
    AUTO_FREE struct job_worker *worker = xcalloc(1, sizeof(*worker));
    bool waits = may_wait &&
                 (jobs->threads_started++ >= THREADS_AT_ONCE || !STAILQ_EMPTY(&jobs->threadless));

    worker->pool = pool;
    worker->thread = worker_new(jobs->context, slot, &worker_hooks, worker);
    deferred_after(jobs->start_threads, 0);
    int r = waits ? 0 : worker_start(worker->thread, pool->settings->name);
    if (r < 0) {
        free(worker->thread);
        return r;
    }
    if (waits)
        STAILQ_INSERT_TAIL(&jobs->threadless, worker, in_threadless);
    LIST_INSERT_HEAD(&pool->workers, worker, link);
    pool->jobs->workers++;
    pool->references++;
    *result = TAKE(worker);
    return 0;
}

int workers_adopt(struct job *job, const struct runner_handle *runner, const struct note *started)
{
    struct job_worker *worker;
    int r = add_worker(job->pool, started->worker_slot, false, &worker);
    if (r < 0)
        return r;
    pool_adopt(job->pool->lists, &worker->entry, started->worker_slot, &job->task);
    labels_count(job->profile, 1);
    resources_adopt(job, runner_read_holding(job->pool->jobs->context, runner),
                    started->started_at);
    job->has_output = true;
    if (!phase_is_running(job->phase))
        job_apply(job, ON_ADOPT);
    job_save(job, started->started_at, NULL);
    worker_adopt(worker->thread, runner, started);
    if (job->phase == PHASE_CANCELLING)
        worker_cancel(worker->thread);
    return 0;
}

static void warm(struct job_worker *worker, unsigned slot)
{
    worker_warm(worker->thread, &(struct assignment){worker->pool->config, worker->pool->settings,
                                                     .slot = slot, .holding = worker->holding});
}

void workers_warm_idle(struct job_pool *pool)
{
    struct job_worker *worker;

    if (!pool->settings->handler || pool->jobs->stopping)
        return;
    LIST_FOREACH(worker, &pool->workers, link)
        if (!job_of(worker))
            warm(worker, worker->entry.slot);
}

void workers_start_threads(void *data)
{
    struct jobs *jobs = data;
    struct job_worker *worker = STAILQ_FIRST(&jobs->threadless);

    jobs->threads_started = 0;
    if (!worker)
        return;
    struct job_pool *pool = worker->pool;
    int r = worker_start(worker->thread, pool->settings->name);
    AUTO_FREE char *cause =
        r < 0 ? xasprintf("cannot start a worker's thread: %s", strerror(-r)) : NULL;
    deferred_after(jobs->start_threads, cause ? jobs->config->daemon.tick : 0);
    if (cause) {
        backoff_report(pool, cause);
        return;
    }
    STAILQ_REMOVE_HEAD(&jobs->threadless, in_threadless);
    worker_proceed(worker->thread);
    if (pool->settings->handler && !pool->fault)
        warm(worker, worker->entry.slot);
}

static struct pool_worker *on_create(void *host, unsigned slot)
{
    struct job_pool *pool = host;
    struct job_worker *worker;
    size_t most = pool->jobs->context->workers_max;
    AUTO_FREE char *cause = NULL;

    bool granted = pool->next_grant && pool->next_grant->lasting;
    if (!granted && pool->settings->handler &&
        resources_describe(pool, NULL, &(struct description)BLANK_DESCRIPTION)) {
        job_pool_request_worker(pool);
        return NULL;
    }
    int r = pool->jobs->workers < most ? add_worker(pool, slot, true, &worker) : -EMFILE;
    if (r < 0) {
        cause =
            r == -EMFILE
                ? xasprintf("the limit on open files leaves room for only %zu workers in all", most)
                : xasprintf("cannot start a worker's thread: %s", strerror(-r));
        backoff_report(pool, cause);
        return NULL;
    }
    if (granted)
        resources_hold(worker, TAKE(pool->next_grant));
    if (pool->settings->handler && !pool->fault)
        warm(worker, slot);
    return &worker->entry;
}

static void on_assign(void *host, struct pool_worker *entry)
{
    struct job_pool *pool = host;
    struct job *job = job_of_task(entry->task);

    if (pool->next_grant && pool->next_grant->task == entry->task && !job_worker(job)->grant)
        resources_hold(job_worker(job), TAKE(pool->next_grant));
    labels_count(job->profile, 1);
    throttle_note_start(pool);
    adapt_note_start(job_worker(job));
    job_try_start(job);
}

static void on_retire(void *host, struct pool_worker *entry)
{
    struct job_worker *worker = CONTAINER_OF(entry, struct job_worker, entry);
    LIST_REMOVE(worker, link);
    if (worker->grant)
        worker->grant->leaving = true;
    worker_retire(worker->thread);
    store_hurry(((struct job_pool *)host)->jobs->store);
}

static void on_resized(void *host, enum resize_reason reason, unsigned from, unsigned to)
{
    struct job_pool *pool = host;
    const struct observer *observer = &pool->jobs->observer;

    if (pool->jobs->stopping)
        return;
    log_debug("pool %s: %u to %u workers (%s)", pool->settings->name, from, to,
              resize_reason_names[reason]);
    pool->stats.resizes[reason]++;
    if (observer->data)
        observer->pool_resized(observer->data, pool->settings->name, reason, from, to);
}

const struct pool_hooks job_pool_hooks = {on_create, on_assign, on_retire, on_resized};
