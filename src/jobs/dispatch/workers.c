/* Joins a pool's lists to real workers: what the pool decides, and what the workers report. */
#include <errno.h>

#include "base/log.h"
#include "jobs/dispatch/private.h"

#define THREADS_AT_ONCE 32

static struct job *job_of(const struct job_worker *worker)
{
    return job_of_task(worker->sched.task);
}

static void on_ended(void *owner, enum ending ending, struct outcome *outcome)
{
    struct job_worker *worker = owner;
    struct job_pool *pool = worker->pool;

    if (ending == ENDING_OUTCOME) {
        if (pool->state.settings->handler ? outcome->result != NULL
                                          : pool->state.queue.sched.queued == 0)
            backoff_clear(pool);
        adapt_note_end(worker, outcome);
    }
    worker->is_cold = pool->state.settings->ready && !outcome->handler_stays;
    pool->dispatch->grown |= worker->is_cold;
    pool->dispatch->hooks->ended(pool->dispatch->data, job_of(worker), ending, outcome);
}

static void on_news(void *owner, const struct note *note)
{
    struct job_worker *worker = owner;

    if (!job_of(worker) || job_of(worker)->task.id != note->id)
        return;
    if (note->kind == NOTE_USAGE) {
        worker->sched.started_at = note->started_at;
        dispatch_count_wait(job_of(worker));
    }
    worker->pool->dispatch->hooks->has_news(worker->pool->dispatch->data, job_of(worker), note);
}

static void on_warmed(void *owner, const char *failure)
{
    struct job_worker *worker = owner;
    struct dispatch *dispatch = worker->pool->dispatch;
    struct job *job = job_of(worker);

    if (worker->sched.entry.retired)
        return;
    if (failure)
        backoff_report(worker->pool, failure);
    if (worker->is_cold && !failure) {
        worker->is_cold = false;
        dispatch_wake(dispatch);
    } else if (worker->is_cold && job) {
        dispatch->hooks->turned_back(dispatch->data, job, failure);
    }
}

static void on_ready(void *owner)
{
    const struct job_worker *worker = owner;
    if (job_of(worker))
        worker->pool->dispatch->hooks->assigned(worker->pool->dispatch->data, job_of(worker));
}

static void on_gone(void *owner)
{
    AUTO_FREE struct job_worker *worker = owner;

    worker->pool->dispatch->workers--;
    worker->pool->references--;
    worker->pool->leaving--;
    if (worker->sched.lasting)
        dispatch_wake(worker->pool->dispatch);
    sched_worker_gone(&worker->sched);
}

static const struct worker_hooks worker_hooks = {on_ended, on_news, on_warmed, on_ready, on_gone};

static int start_thread(const struct job_worker *worker)
{
    struct job_pool *pool = worker->pool;
    int r = worker_start(worker->thread,
                         pool == pool->dispatch->hook_pool ? "hooks" : pool->state.settings->name);
    AUTO_FREE char *cause =
        r < 0 ? xasprintf("cannot start a worker's thread: %s", strerror(-r)) : NULL;

    if (cause)
        backoff_report(pool, cause);
    return r;
}

static struct job_worker *add_worker(struct job_pool *pool, unsigned slot, bool may_wait)
{
    struct dispatch *dispatch = pool->dispatch;
    AUTO_FREE struct job_worker *worker = CLONE((struct job_worker){
        .sched.entry.slot = slot, .pool = pool, .is_cold = pool->state.settings->ready});
    worker->thread = worker_new(dispatch->context, slot, &worker_hooks, worker);
    deferred_after(dispatch->start_threads, 0);
    if (may_wait && (dispatch->threads_started++ >= THREADS_AT_ONCE ||
                     !STAILQ_EMPTY(&dispatch->awaiting_thread))) {
        STAILQ_INSERT_TAIL(&dispatch->awaiting_thread, worker, awaiting_thread);
    } else if (start_thread(worker) < 0) {
        free(worker->thread);
        return NULL;
    }
    LIST_INSERT_HEAD(&pool->workers, worker, link);
    dispatch->workers++;
    pool->references++;
    return TAKE(worker);
}

/* What a handler holds goes with its runner, which serves no other job. */
int dispatch_adopt(struct job *job, const struct runner_handle *runner, const struct note *started)
{
    struct job_pool *pool = pool_of(job->task.pool);
    struct budget *budget = &pool->dispatch->sched->budget;
    struct job_worker *worker = add_worker(pool, started->worker_slot, false);
    if (!worker)
        return -EAGAIN;

    AUTO_JSON json_t *holding = runner_read_holding(pool->dispatch->context, runner);
    holding_read(&worker->sched.holding, budget, holding);
    worker->has_cleared_gpus = true;
    worker->batch_slot = started->batch_slot;
    worker->sched.lasting = job_has(job, PAYLOAD) && holding;
    worker->sched.entry.outdated =
        job_has(job, PAYLOAD) && (holding || needs_any(&pool->state.settings->needs));
    sched_adopt(&job->task, &worker->sched, started->started_at, instant_now());
    worker_adopt(worker->thread, runner, started);
    return 0;
}

void workers_warm(struct job_worker *worker)
{
    const struct job_pool *pool = worker->pool;
    AUTO_FREE char *holding = holding_print(worker);

    worker->is_cold |= pool->state.settings->ready && worker_can_take(worker->thread);
    worker_warm(worker->thread, &(struct assignment){pool->config, pool->state.settings,
                                                     worker->sched.entry.slot, .holding = holding});
}

/* A user's own handler is described by its jobs, and so starts with the first. */
void workers_warm_idle(struct job_pool *pool)
{
    struct job_worker *worker;

    if (!pool->state.settings->handler || pool->base || pool->dispatch->stopping)
        return;
    LIST_FOREACH(worker, &pool->workers, link)
        if (!job_of(worker) && gpus_cleared(worker))
            workers_warm(worker);
}

void workers_replace(struct job_worker *worker)
{
    worker->is_stale = false;
    worker->sched.entry.outdated = true;
    if (!worker->sched.task)
        pool_retire(workers_of(worker->pool), &worker->sched.entry, RESIZE_CONFIG);
}

void workers_start_threads(void *data)
{
    struct dispatch *dispatch = data;
    struct job_worker *worker = STAILQ_FIRST(&dispatch->awaiting_thread);

    dispatch->threads_started = 0;
    if (!worker)
        return;
    bool failed = start_thread(worker) < 0;
    deferred_after(dispatch->start_threads, failed ? dispatch->config->daemon.tick : 0);
    if (failed)
        return;
    STAILQ_REMOVE_HEAD(&dispatch->awaiting_thread, awaiting_thread);
    worker_proceed(worker->thread);
    dispatch->grown = STAILQ_EMPTY(&dispatch->awaiting_thread);
    dispatch_wake(dispatch);
}

static struct pool_worker *on_create(void *host, unsigned slot)
{
    struct job_pool *pool = host;
    size_t most = pool->dispatch->context->workers_max;

    if (pool->dispatch->workers >= most) {
        AUTO_FREE char *cause =
            xasprintf("the limit on open files leaves room for only %zu workers in all", most);
        backoff_report(pool, cause);
        return NULL;
    }
    struct job_worker *worker = add_worker(pool, slot, true);
    pool->dispatch->grown |= worker && pool->state.settings->handler;
    return worker ? &worker->sched.entry : NULL;
}

static void on_retire(void *host, struct pool_worker *entry)
{
    struct job_worker *worker = CONTAINER_OF(entry, struct job_worker, sched.entry);

    LIST_REMOVE(worker, link);
    worker->pool->leaving++;
    worker_retire(worker->thread);
    store_hurry(((struct job_pool *)host)->dispatch->context->store);
}

static void on_resized(void *host, enum resize_reason reason, unsigned from, unsigned to)
{
    struct job_pool *pool = host;
    const struct dispatch *dispatch = pool->dispatch;

    if (dispatch->stopping || pool == dispatch->hook_pool || pool->base)
        return;
    log_debug("pool %s: %u to %u workers (%s)", pool->state.settings->name, from, to,
              resize_reason_names[reason]);
    pool->stats.resizes[reason]++;
    dispatch->hooks->resized(dispatch->data, pool->state.settings->name, reason, from, to);
}

const struct pool_hooks job_pool_hooks = {on_create, on_retire, on_resized};
