/*
 * A job's changes of state. Memory changes first and the store follows, in the same order. Nobody
 * hears of a change, and nothing that depends on a result starts, until the store has it.
 */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "base/log.h"
#include "jobs/internal.h"
#include "store/records.h"

#define BACKOFF_MAX 3600.0
#define JITTER 0.25

struct change {
    struct write write;
    struct job *job; /* outlives the change, because its end is its last */
    int64_t id;
    struct hand *hand;
    bool wants_record;
    struct buffer record;

    struct progress progress;
    struct outcome outcome;
    uint32_t attempt;
    uint32_t retried;
    double retry_at;
};

static struct change *change_of(struct write *write)
{
    return CONTAINER_OF(write, struct change, write);
}

static struct change *change_new(struct job *job, struct hand *hand, bool final)
{
    struct change *change = xmalloc(sizeof(*change));
    *change = (struct change){
        .job = job,
        .id = job->task.id,
        .attempt = job->attempt,
        .hand = hand,
        .wants_record = job_wants_record(job, final),
    };
    return change;
}

static void add_record(struct change *change, struct db *db)
{
    buffer_resize(&change->record, 0);
    if (change->wants_record)
        record_add(db, change->id, &change->record);
}

static void change_free(struct change *change, struct jobs *jobs)
{
    if (change->outcome.answer_file)
        purge_answer_file(jobs, change->id, change->attempt);
    if (change->hand)
        worker_settle(change->hand->worker);
    outcome_free(&change->outcome);
    buffer_free(&change->record);
    free(change);
}

static void apply_progress(struct write *write, struct db *db)
{
    struct change *change = change_of(write);
    change_progress(db, change->id, &change->progress);
    add_record(change, db);
}

static void progress_stored(struct write *write, const char *failure UNUSED)
{
    struct change *change = change_of(write);
    job_announce(change->job, &change->record);
    change_free(change, change->job->crew->jobs);
}

void job_save(struct job *job, double started_at, struct hand *hand)
{
    struct change *change = change_new(job, hand, false);
    change->progress =
        (struct progress){job->state, job->held, job->cancelling, job->queued_at, started_at};
    store_write(job->crew->jobs->store, &change->write, hand ? 0 : WRITE_LAZY, apply_progress,
                progress_stored);
}

void job_withdraw(struct job *job)
{
    pool_release(job->crew->pool, &job->task, monotonic_now());
    if (!TAILQ_EMPTY(&job->crew->blocked) || job->crew->jobs->config->pool_count > 1)
        deferred_soon(job->crew->jobs->unblock);
}

static void move_to(struct job *job, enum job_state state)
{
    if (job->state == state)
        return;
    job_set_state(job, state);
    job->queued_at = state == JOB_QUEUED ? clock_seconds(CLOCK_REALTIME) : NAN;
    job_save(job, NAN, NULL);
}

/* Takes the job as far as it can go now. A job that was accepted enters even a full queue. */
void job_advance(struct job *job)
{
    if (job->gates > 0 || job->evicted || job->state >= JOB_RUNNING)
        return;
    if (job->held || job->due || !LIST_EMPTY(&job->needs)) {
        job_withdraw(job);
        move_to(job, JOB_WAITING);
    } else if (job->task.worker) {
        hand_try_start(hand_of(job));
    } else if (!job->task.user_queue) {
        move_to(job, JOB_QUEUED);
        pool_submit(job->crew->pool, &job->task, monotonic_now());
    }
}

void job_open_gate(struct job *job)
{
    job->gates--;
    job_advance(job);
}

static void apply_end(struct write *write, struct db *db)
{
    struct change *change = change_of(write);
    change_finish(db, change->id, &change->outcome);
    add_record(change, db);
}

static void end_stored(struct write *write, const char *failure UNUSED)
{
    struct change *change = change_of(write);
    struct job *job = change->job;
    struct jobs *jobs = job->crew->jobs;

    log_debug("job %" PRId64 " ended as %s", change->id, job_state_names[job->state]);
    job->crew->stats.finished[job->state]++;
    job_announce(job, &change->record);
    needs_resolve(job);
    job_retire(job, change->record.size ? change->record.data : NULL);
    change_free(change, jobs);
}

static void apply_retry(struct write *write, struct db *db)
{
    struct change *change = change_of(write);
    change_finish(db, change->id, &change->outcome);
    change_reopen(db, change->id, change->retried, change->retry_at);
    add_record(change, db);
}

static void retry_stored(struct write *write, const char *failure)
{
    struct job *job = change_of(write)->job;
    progress_stored(write, failure);
    job_notify(job, NULL);
    job_open_gate(job);
}

/* Jitter only lengthens a delay, so the first is never shorter than was asked. */
static double backoff(const struct job *job)
{
    double doubled = ldexp(job->retry_delay, (int)MIN(job->retried, 64));
    double random = (double)(random_bits() >> 11) * 0x1p-53;
    return MIN(doubled, MAX(job->retry_delay, BACKOFF_MAX)) * (1 + JITTER * random);
}

static void retry(struct job *job, struct change *change)
{
    change->retry_at = change->outcome.finished_at + backoff(job);
    change->retried = ++job->retried;
    job->attempt++;
    job->gates++;
    job->has_output = job->wait_counted = false;
    job->crew->stats.retried++;
    job_set_state(job, JOB_WAITING);
    job_set_due(job, change->retry_at, false);
    store_write(job->crew->jobs->store, &change->write, 0, apply_retry, retry_stored);
}

void job_conclude(struct job *job, struct outcome *outcome, struct hand *hand)
{
    enum job_state state = outcome->state;
    bool again = outcome->ran && job->retried < job->retries && !job->cancelling &&
                 (state == JOB_FAILED || state == JOB_TIMED_OUT || state == JOB_LOST);
    struct change *change = change_new(job, hand, !again);
    change->outcome = *outcome;

    if (outcome->ran && !isnan(outcome->started_at))
        histogram_add(&job->crew->stats.run, outcome->finished_at - outcome->started_at);
    if (again) {
        retry(job, change);
    } else {
        /* With a backlog, a result can wait for a commit that it shares with those after it. */
        bool lazy = hand && pool_counts(job->crew->pool).queued > 0 &&
                    LIST_EMPTY(&job->dependents) && !worker_needs_commit(hand->worker);
        job->has_output = outcome->bytes[STREAM_STDOUT] + outcome->bytes[STREAM_STDERR] > 0;
        job_set_state(job, state);
        job_set_due(job, NAN, false);
        needs_drop(job);
        store_write(job->crew->jobs->store, &change->write, lazy ? WRITE_LAZY : 0, apply_end,
                    end_stored);
    }
    job_withdraw(job);
}

void job_end(struct job *job, enum job_state state, char *error)
{
    struct outcome outcome = outcome_plain(state, error);
    job_conclude(job, &outcome, NULL);
}
