/* Joins a pool's pool_workers to real workers: what the pool decides, and what the workers report.
 */
#include <inttypes.h>
#include <math.h>

#include "base/log.h"
#include "jobs/internal.h"

static struct job *job_of(const struct hand *hand)
{
    return hand->seat.task ? CONTAINER_OF(hand->seat.task, struct job, task) : NULL;
}

struct hand *hand_of(const struct job *job)
{
    return CONTAINER_OF(job->task.worker, struct hand, seat);
}

static void mark_running(struct job *job, double started_at)
{
    job_set_state(job, JOB_RUNNING);
    job_save(job, started_at, NULL);
}

void hand_try_start(struct hand *hand)
{
    struct crew *crew = hand->crew;
    struct job *job = job_of(hand);
    if (!job || job->state != JOB_QUEUED || job->gates > 0 || crew->jobs->stopping)
        return;
    if (!worker_can_take(hand->worker)) {
        store_hurry(crew->jobs->store);
        return;
    }
    double now = clock_seconds(CLOCK_REALTIME);
    if (!job->wait_counted)
        histogram_add(&crew->stats.wait, now - job->queued_at);
    job->wait_counted = true;
    log_debug("job %" PRId64 " starts on %s/%u", job->task.id, crew->settings->name,
              hand->seat.slot);
    worker_run(hand->worker, crew->config, crew->settings, job->task.id, job->attempt);
    mark_running(job, now);
}

static void requeue(struct hand *hand, struct job *job, const char *fault)
{
    job_set_state(job, JOB_QUEUED);
    job_save(job, NAN, hand);
    if (fault) {
        crew_report_fault(hand->crew, fault);
        pool_back_off(hand->crew->pool, &job->task, monotonic_now());
    } else {
        job_withdraw(job);
    }
    if (job->cancelling)
        job_end(job, JOB_CANCELLED, NULL);
    job_advance(job);
}

static void on_ended(void *owner, enum ending ending, struct outcome *outcome)
{
    struct hand *hand = owner;
    struct job *job = job_of(hand);

    switch (ending) {
    case ENDING_OUTCOME:
        if (outcome->result)
            crew_clear_fault(hand->crew);
        job_conclude(job, outcome, hand);
        break;
    case ENDING_UNSTARTED:
        requeue(hand, job, outcome->error);
        outcome_free(outcome);
        break;
    case ENDING_LEFT:
        hand->crew->jobs->running--;
        job_withdraw(job);
        worker_settle(hand->worker);
        break;
    }
}

static void on_output(void *owner, int64_t id)
{
    struct job *job = job_of(owner);
    if (job && job->task.id == id) {
        job->has_output = true;
        job_notify(job, NULL);
    }
}

static void on_warmed(void *owner, const char *failure)
{
    struct hand *hand = owner;
    if (failure)
        crew_report_fault(hand->crew, failure);
}

static void on_ready(void *owner)
{
    hand_try_start(owner);
}

static void on_gone(void *owner)
{
    struct hand *hand = owner;
    hand->crew->jobs->workers--;
    free(hand);
}

static const struct worker_hooks worker_hooks = {on_ended, on_output, on_warmed, on_ready, on_gone};

static int hand_new(struct crew *crew, unsigned slot, struct hand **result)
{
    AUTO_FREE struct hand *hand = xcalloc(1, sizeof(*hand));
    hand->crew = crew;
    int r = worker_new(crew->jobs->context, crew->settings->name, slot, &worker_hooks, hand,
                       &hand->worker);
    if (r < 0)
        return r;
    LIST_INSERT_HEAD(&crew->hands, hand, link);
    crew->jobs->workers++;
    *result = TAKE(hand);
    return 0;
}

int hand_adopt(struct job *job, const struct runner_handle *link, const struct note *started)
{
    struct hand *hand;
    int r = hand_new(job->crew, started->worker_slot, &hand);
    if (r < 0)
        return r;
    pool_adopt(job->crew->pool, &hand->seat, started->worker_slot, &job->task);
    job->has_output = true;
    mark_running(job, started->started_at);
    worker_adopt(hand->worker, link, started);
    if (job->cancelling)
        worker_cancel(hand->worker);
    return 0;
}

static struct pool_worker *on_create(void *host, unsigned slot)
{
    struct crew *crew = host;
    struct hand *hand;
    int r = hand_new(crew, slot, &hand);
    if (r < 0) {
        AUTO_FREE char *cause = xasprintf("cannot start a worker's thread: %s", strerror(-r));
        crew_report_fault(crew, cause);
        return NULL;
    }
    if (crew->settings->handler && !crew->fault)
        worker_warm(hand->worker, crew->config, crew->settings);
    return &hand->seat;
}

static void on_assign(void *host UNUSED, struct pool_worker *seat)
{
    hand_try_start(CONTAINER_OF(seat, struct hand, seat));
}

static void on_retire(void *host, struct pool_worker *seat)
{
    struct hand *hand = CONTAINER_OF(seat, struct hand, seat);
    LIST_REMOVE(hand, link);
    worker_retire(hand->worker);
    store_hurry(((struct crew *)host)->jobs->store);
}

static void on_resized(void *host, enum resize_reason reason, unsigned from, unsigned to)
{
    struct crew *crew = host;
    const struct observer *observer = &crew->jobs->observer;
    if (crew->jobs->stopping)
        return;
    log_debug("pool %s: %u to %u workers (%s)", crew->settings->name, from, to,
              resize_reason_names[reason]);
    crew->stats.resizes[reason]++;
    if (observer->data)
        observer->pool_resized(observer->data, crew->settings->name, reason, from, to);
}

const struct pool_hooks hand_pool_hooks = {on_create, on_assign, on_retire, on_resized};
