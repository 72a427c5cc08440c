/* A job's way from the queue to a worker. */
#include <assert.h>
#include <inttypes.h>

#include "base/log.h"
#include "jobs/dispatch/private.h"
#include "sched/deadlock.h"

static void preempt(struct dispatch *dispatch)
{
    struct sched_worker *worker, *next;

    TAILQ_FOREACH_SAFE(worker, &dispatch->sched->workers, link, next)
        if (worker_is_preemptible(worker) && worker->ending)
            dispatch->hooks->preempted(dispatch->data, job_of_task(worker->task));
}

static char *name_lack(const struct deadlock *deadlock)
{
    static const char *const caps[] = {"cpus", "memory", "gpus", "running jobs"};
    const struct want *lack = &deadlock->lack;

    return lack->resource ? xasprintf("the budget of %s", lack->resource->name)
           : lack->user   ? xasprintf("your cap on %s", caps[lack->cap])
           : lack->limit  ? xstrdup("the limit of its label")
                          : xasprintf("the max of pool %s",
                                      job_pool(job_of_task(deadlock->task))->settings->name);
}

/* The dispatcher is due again once that job is withdrawn, and then looks for the next. */
static void break_deadlock(struct dispatch *dispatch)
{
    struct deadlock deadlock = deadlock_find(dispatch->sched);
    AUTO_FREE char *lack = deadlock.task ? name_lack(&deadlock) : NULL;

    if (lack)
        dispatch->hooks->deadlocked(
            dispatch->data, job_of_task(deadlock.task),
            xasprintf("it can never start: %s has no room for it beside job %" PRId64
                      ", which waits for it, other jobs that wait so, and warm handlers; %s",
                      lack, deadlock.task->shape->parent,
                      deadlock.lack.resource || deadlock.lack.user
                          ? "let the jobs that wait reserve less"
                          : "raise that, or nest less deeply"));
}

/* A job that waits for a handler to load goes back in line once another is idle, and so gets that.
 */
static void reseat(struct job_pool *pool)
{
    struct job_worker *worker, *warm = NULL;
    struct job *oldest = NULL;

    LIST_FOREACH(worker, &pool->workers, link) {
        struct job *job = job_of_task(worker->sched.task);
        if (!job && !worker->is_cold)
            warm = worker;
        if (job && worker->is_cold && job->phase == PHASE_QUEUED && !job->uncommitted &&
            (!oldest || job->task.id < oldest->task.id))
            oldest = job;
    }
    if (!warm || !oldest)
        return;
    pool->dispatch->hooks->turned_back(pool->dispatch->data, oldest, NULL);
    if (!warm->sched.entry.retired)
        pool_prefer(workers_of(pool), &warm->sched.entry);
}

static struct job *next_job(struct dispatch *dispatch, struct job *arrival)
{
    FOR_EACH_POOL(pool, dispatch)
        if (pool->state.settings->ready)
            reseat(pool);
    return job_of_task(sched_next(dispatch->sched, arrival ? &arrival->task : NULL, instant_now()));
}

/* Every job gets its worker here. */
static void run(struct dispatch *dispatch, struct job *arrival)
{
    assert(!dispatch->running);
    dispatch->running = true;
    dispatch->due = false;
    for (struct job *job; (job = next_job(dispatch, arrival));) {
        throttle_review(worker_of(job)->pool);
        adapt_note_start(worker_of(job));
        dispatch->hooks->assigned(dispatch->data, job);
    }
    if (dispatch->sched->preemptible > 0)
        preempt(dispatch);
    break_deadlock(dispatch);
    if (dispatch->grown)
        FOR_EACH_POOL(pool, dispatch)
            if (!pool->state.fault)
                workers_warm_idle(pool);
    dispatch->grown = dispatch->running = false;
}

void dispatch_settle(struct dispatch *dispatch)
{
    if (dispatch->due)
        run(dispatch, NULL);
}

bool dispatch_join(struct dispatch *dispatch, struct job *job, const struct job *running)
{
    struct deadlock deadlock = {&job->task, deadlock_between(&job->task, running->task.worker)};

    if (deadlock.lack.amount > 0) {
        AUTO_FREE char *lack = name_lack(&deadlock);
        dispatch->hooks->deadlocked(
            dispatch->data, job,
            xasprintf(
                "it can never start: %s has no room for it beside job %" PRId64
                ", which is at the other end of its pipe; make the whole pipeline one job, with -c",
                lack, running->task.id));
    } else if (sched_join(&job->task, running->task.worker, instant_now())) {
        throttle_review(worker_of(job)->pool);
        adapt_note_start(worker_of(job));
        dispatch->hooks->assigned(dispatch->data, job);
    } else {
        return false;
    }
    dispatch_wake(dispatch);
    return true;
}

void dispatch_enqueue(struct dispatch *dispatch, struct job *job)
{
    users_review(dispatch, job_template(job)->user);
    sched_enqueue(&job->task);
    adapt_note_backlog(pool_of(job->task.pool));
    dispatch_wake(dispatch);
}

/* An offer that fails leaves all as it was. */
bool dispatch_offer(struct dispatch *dispatch, struct job *job, bool must_start)
{
    struct job_pool *pool = pool_of(job->task.pool);

    users_review(dispatch, job_template(job)->user);
    sched_enqueue(&job->task);
    run(dispatch, job);
    if (job->task.worker || dispatch->sched->preemptor == &job->task)
        return true;
    adapt_note_backlog(pool);
    if (!must_start && !sched_overflows(&job->task))
        return true;
    sched_withdraw(&job->task, false, instant_now());
    pool->turned_away = true;
    return false;
}

void dispatch_withdraw(struct dispatch *dispatch, struct job *job, const char *fault)
{
    struct job_worker *worker = worker_of(job);

    if (worker) {
        adapt_note_end(worker, NULL);
        worker->batch_slot = 0;
    }
    if (worker && !worker->sched.lasting) {
        worker->has_cleared_gpus = false;
        worker->gpus_asked_at = 0;
    }
    if (worker && fault)
        backoff_report(worker->pool, fault);
    if (worker || job->task.class)
        dispatch_wake(dispatch);
    sched_withdraw(&job->task, fault, instant_now());
}

/* One whose GPU has turned out to be taken gives its job back, and is replaced if it has a handler.
 */
void dispatch_review_gpus(struct dispatch *dispatch)
{
    struct job_worker *worker, *next;

    FOR_EACH_POOL(pool, dispatch) {
        LIST_FOREACH_SAFE(worker, &pool->workers, link, next) {
            struct job *job = job_of_task(worker->sched.task);
            if (worker->has_cleared_gpus ||
                amount_of(&worker->sched.holding, dispatch->sched->budget.gpus) == 0)
                continue;
            if (gpus_are_taken(worker)) {
                worker->sched.entry.outdated |= worker->sched.lasting;
                if (job)
                    dispatch_withdraw(dispatch, job, NULL);
                else
                    pool_retire(workers_of(pool), &worker->sched.entry, RESIZE_RESOURCES);
            }
            if (job)
                dispatch->hooks->assigned(dispatch->data, job);
            else
                dispatch->grown = true;
        }
    }
    dispatch_wake(dispatch);
}

struct worker *job_worker(const struct job *job)
{
    return worker_of(job) ? worker_of(job)->thread : NULL;
}

char *job_holding(const struct job *job)
{
    return worker_of(job) ? holding_print(worker_of(job)) : NULL;
}

/* A hook of a user whom the default pool would not run gets nothing of that pool's. */
static const struct pool_config *settings_for(const struct job_pool *pool, const struct job *job)
{
    const struct pool_config *first = &pool->config->pools[0];
    bool plain = pool == pool->dispatch->hook_pool &&
                 (first->handler || !config_allows(first, &job_template(job)->owner));
    return plain ? &pool->config->plain_hooks : pool->state.settings;
}

/* The lowest that no other job under its tightest limit has, from 1; or 0 if it has no limit. */
static unsigned find_batch_slot(const struct task *task)
{
    const struct task_limit *tightest = NULL;
    struct sched_worker *other;

    for (size_t i = 0; i < task->shape->limit_count && !task->pool->rules.has_handler; i++)
        if (task->shape->limits[i]->most > 0 &&
            (!tightest || task->shape->limits[i]->most < tightest->most))
            tightest = task->shape->limits[i];
    if (!tightest)
        return 0;

    AUTO_FREE bool *taken = xcalloc(tightest->running + 2, sizeof(bool));
    TAILQ_FOREACH(other, &task->pool->sched->workers, link)
        for (size_t i = 0;
             other->task && other->task != task && i < other->task->shape->limit_count; i++)
            if (other->task->shape->limits[i] == tightest)
                taken[MIN(CONTAINER_OF(other, struct job_worker, sched)->batch_slot,
                          tightest->running + 1)] = true;
    unsigned slot = 1;
    while (taken[slot])
        slot++;
    return slot;
}

bool dispatch_start(struct job *job)
{
    struct job_worker *worker = worker_of(job);
    struct job_pool *pool = worker->pool;
    if (!gpus_cleared(worker) || !worker_can_take(worker->thread))
        return false;

    if (worker->is_cold && pool->state.settings->ready) {
        workers_warm(worker);
        return false;
    }

    AUTO_FREE char *holding = holding_print(worker);
    /* A handler is replaced when its environment changes, so it is not told of other jobs' GPUs. */
    AUTO_FREE char *other_gpus =
        job_has(job, PAYLOAD) ? NULL : holding_print_others(pool->dispatch);
    job->is_pending = settings_for(pool, job)->cluster;
    if (!job->is_pending)
        dispatch_count_wait(job);
    worker->batch_slot = find_batch_slot(&job->task);
    log_debug("job %" PRId64 " starts on %s/%u", job->task.id, pool->state.settings->name,
              worker->sched.entry.slot);
    worker_run(
        worker->thread,
        &(struct assignment){
            pool->config, settings_for(pool, job), worker->sched.entry.slot, job->task.id,
            job->attempt, holding, other_gpus, job->is_followed, .batch_slot = worker->batch_slot,
            .auto_memory = pool->state.settings->launcher ? resources_auto_memory(&job->task) : 0,
            .is_foreground = job_template(job)->is_foreground,
            .user_name = job_template(job)->user->name});
    return true;
}

void dispatch_set_timeout(struct job *job, double timeout)
{
    if (!worker_can_set_timeout(job_worker(job)))
        return;
    worker_set_timeout(job_worker(job), timeout);
    job->task.worker->timeout = timeout;
    dispatch_wake(worker_of(job)->pool->dispatch);
}

bool dispatch_may_prolong(const struct job *job, double timeout, struct refusal *refusal)
{
    const struct sched_worker *worker = job->task.worker;

    if (timeout <= worker->timeout)
        return true;
    if (!drain_lets(worker->pool, job->task.shape->saves_work, worker->started_at, timeout)) {
        AUTO_FREE char *drain = drain_explain(&worker_of(job)->pool->dispatch->drain);
        return refuse(refusal, ERROR_DENIED, "job %" PRId64 " cannot run longer, because %s",
                      job->task.id, drain);
    }
    return !sched_delayed_by(&job->task, timeout, instant_now()) ||
           refuse(
               refusal, ERROR_DENIED,
               "job %" PRId64
               " cannot run so long, because what it holds is promised to another job; the admin may still allow it",
               job->task.id);
}

int64_t dispatch_job_of_process(const struct dispatch *dispatch, pid_t pid)
{
    const struct job_worker *worker = worker_of_process(dispatch, pid);
    return worker && worker->sched.task ? worker->sched.task->id : 0;
}
