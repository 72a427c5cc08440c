/*
 * How a job moves on, and how it ends. Memory changes first and the store follows, in the same
 * order. Nobody hears of a change, and nothing that depends on a result starts, until the store has
 * it.
 */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "base/log.h"
#include "jobs/internal.h"
#include "store/records.h"

#define BACKOFF_MAX 3600.0
#define JITTER 0.25
/* After so many, other clients' writes have their turn. */
#define RESOLUTIONS_PER_COMMIT 256

/* The end of an attempt, or of a job that made none. */
struct conclusion {
    struct write write;
    struct job *job;
    int64_t id;
    uint32_t attempt;
    struct job_worker *worker;
    struct outcome outcome;
    uint32_t retried;
    double retry_at;     /* NAN if the job has ended for good */
    double memory_floor; /* 0 unless it is to have more */
    struct hook_plan hooks;
    struct rows hook_rows;
    bool wants_record;
    struct buffer record;
};

static void move(struct job *job, enum job_event event)
{
    job_apply(job, event);
    job->task.queued_at = event == ON_READY ? wall_now() : NAN;
    job_save(job, NAN, NULL);
}

/* Takes the job as far as it can go now. A job that was accepted enters even a full queue. */
void job_advance(struct job *job)
{
    if (job->pending_writes > 0 || (job->phase != PHASE_WAITING && job->phase != PHASE_QUEUED))
        return;

    if (job->held || job->due || !LIST_EMPTY(&job->dependencies)) {
        job_withdraw(job);
        if (job->phase == PHASE_QUEUED)
            move(job, ON_BLOCK);
    } else if (job_worker(job)) {
        job_try_start(job);
    } else if (!job_is_enqueued(job)) {
        if (job->phase == PHASE_WAITING)
            move(job, ON_READY);
        job_enqueue(job);
    }
}

void job_written(struct job *job)
{
    job->pending_writes--;
    job_advance(job);
    job_free_if_unused(job);
}

static void apply_conclusion(struct write *write, struct db *db)
{
    struct conclusion *conclusion = CONTAINER_OF(write, struct conclusion, write);

    change_finish(db, conclusion->id, &conclusion->outcome);
    if (!isnan(conclusion->retry_at))
        change_reopen(db, conclusion->id, conclusion->retried, conclusion->retry_at);
    if (conclusion->memory_floor > 0)
        change_memory_floor(db, conclusion->id, conclusion->memory_floor);
    rows_free(&conclusion->hook_rows);
    if (conclusion->hooks.commands.size > 0)
        hooks_insert_for_job(db, conclusion->id, &conclusion->hooks, &conclusion->hook_rows);
    buffer_resize(&conclusion->record, 0);
    if (conclusion->wants_record)
        record_add(db, conclusion->id, &conclusion->record);
}

static void log_end(const struct job *job, const struct outcome *outcome)
{
    int64_t id = job->task.id;
    const char *state = job_state_names[outcome->state], *pool = job->pool->settings->name;

    if (!job_state_is_failure(outcome->state))
        log_debug("job %" PRId64 " ended as %s", id, state);
    else if (outcome->error)
        log_info("job %" PRId64 " of pool %s ended as %s: %.200s", id, pool, state, outcome->error);
    else
        log_info("job %" PRId64 " of pool %s ended as %s: %s %d", id, pool, state,
                 outcome->signal > 0 ? "signal" : "exit code",
                 outcome->signal > 0 ? outcome->signal : outcome->exit_code);
}

static void conclusion_stored(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct conclusion *conclusion = CONTAINER_OF(write, struct conclusion, write);
    struct job *job = conclusion->job;
    struct jobs *jobs = job->pool->jobs;

    job_announce(job, &conclusion->record);
    if (isnan(conclusion->retry_at)) {
        log_end(job, &conclusion->outcome);
        hooks_stored(jobs, &conclusion->hook_rows);
        job->pool->stats.finished[job->final_state]++;
        dependencies_resolve(job);
        jobs_carry_out_resolutions(jobs);
        job_retire(job, conclusion->record.size ? conclusion->record.data : NULL,
                   conclusion->outcome.result);
    } else {
        job_notify(job);
        job_written(job);
    }
    if (conclusion->outcome.answer_file)
        purge_answer_file(jobs, conclusion->id, conclusion->attempt);
    if (conclusion->worker)
        worker_settle(conclusion->worker->thread);
    outcome_free(&conclusion->outcome);
    buffer_free(&conclusion->record);
    buffer_free(&conclusion->hooks.commands);
}

/* Jitter only lengthens a delay, so the first is never shorter than was asked. */
static double retry_pause(const struct job *job)
{
    double first = job->profile->retry_delay;
    double doubled = ldexp(first, (int)MIN(job->retried, 64));
    double random = (double)(random_bits() >> 11) * 0x1p-53;
    return MIN(doubled, MAX(first, BACKOFF_MAX)) * (1 + JITTER * random);
}

static void retry(struct job *job, struct conclusion *conclusion, double pause)
{
    conclusion->retry_at = conclusion->outcome.finished_at + pause;
    conclusion->retried = job->retried;
    job->attempt++;
    job->pending_writes++;
    job->has_output = job->wait_counted = false;
    job->pool->stats.retried++;
    job_apply(job, ON_RETRY);
    job_set_due(job, conclusion->retry_at, false);
}

static void end(struct job *job, const struct outcome *outcome)
{
    job->has_output = outcome->bytes[STREAM_STDOUT] + outcome->bytes[STREAM_STDERR] > 0;
    job->final_state = (uint8_t)outcome->state;
    job->uneventful =
        outcome->state == JOB_SUCCEEDED && !outcome->truncated && outcome->leftovers == 0;
    job_apply(job, ON_END);
    job_set_due(job, NAN, false);
    dependencies_drop(job);
}

static bool may_have_more_memory(const struct job *job, const struct outcome *outcome)
{
    struct description description = BLANK_DESCRIPTION;

    return outcome->out_of_memory && resources_describe(job->pool, job->profile, &description) &&
           description.auto_memory &&
           outcome->memory_limit < job->pool->jobs->sched.budget.memory->total;
}

void job_conclude(struct job *job, struct outcome *outcome, struct job_worker *worker)
{
    bool may_retry =
        outcome->ran && job->phase != PHASE_CANCELLING && job_state_is_failure(outcome->state);
    struct conclusion *conclusion = xmalloc(sizeof(*conclusion));
    /* With a backlog, a result can wait for a commit that it shares with those after it. */
    bool lazy = worker && pool_counts(job->pool->lists).queued > 0 &&
                LIST_EMPTY(&job->dependents) && !worker_needs_commit(worker->thread);

    *conclusion = (struct conclusion){
        .job = job,
        .id = job->task.id,
        .attempt = job->attempt,
        .worker = worker,
        .outcome = *outcome,
        .retry_at = NAN,
    };
    if (outcome->ran && !isnan(outcome->started_at))
        histogram_add(&job->pool->stats.run, outcome->finished_at - outcome->started_at);
    resources_learn(job, outcome);
    if (may_retry && may_have_more_memory(job, outcome)) {
        conclusion->memory_floor = 2 * (double)outcome->memory_limit;
        job->memory_floor = (float)conclusion->memory_floor;
        retry(job, conclusion, 0);
    } else if (may_retry && job->retried < (job->profile->retries < 0 ? job->pool->settings->retries
                                                                      : job->profile->retries)) {
        double pause = retry_pause(job);
        job->retried++;
        retry(job, conclusion, pause);
    } else {
        end(job, outcome);
        conclusion->hooks = hooks_plan(job, outcome->state);
    }
    bool final = job->phase == PHASE_ENDING;
    conclusion->wants_record = job_wants_record(job, final);
    store_write(job->pool->jobs->store, &conclusion->write, lazy && final ? WRITE_LAZY : 0,
                apply_conclusion, conclusion_stored);
    job_withdraw(job);
}

void job_end(struct job *job, enum job_state state, char *error)
{
    struct outcome outcome = outcome_plain(state, error);
    job_conclude(job, &outcome, NULL);
}

/* A skip follows from what is stored already, so a chain is skipped without a commit for each link.
 */
static void carry_out(struct jobs *jobs, struct resolution resolution)
{
    struct job *job = resolution.job;

    jobs->skips_pending -= resolution.failed_parent != 0;
    if (resolution.failed_parent && phase_is_open(job->phase) && !phase_is_running(job->phase)) {
        job_end(job, JOB_SKIPPED,
                xasprintf("it depends on job %" PRId64 ", which ended as %s",
                          resolution.failed_parent, job_state_names[resolution.parent_state]));
        dependencies_resolve(job);
    }
    job_written(job);
}

static void resolutions_stored(struct write *barrier, const char *failure UNUSED)
{
    struct jobs *jobs = CONTAINER_OF(barrier, struct jobs, resolution_barrier);
    jobs->resolving = false;
    jobs_carry_out_resolutions(jobs);
}

void jobs_carry_out_resolutions(struct jobs *jobs)
{
    if (jobs->resolving)
        return;
    for (size_t writes = 0;
         jobs->resolved < jobs->resolution_count && writes < RESOLUTIONS_PER_COMMIT;) {
        struct resolution next = jobs->resolutions[jobs->resolved++];
        writes += phase_is_open(next.job->phase);
        carry_out(jobs, next);
    }
    jobs->resolving = jobs->resolved < jobs->resolution_count;
    if (jobs->resolving) {
        store_write(jobs->store, &jobs->resolution_barrier, 0, NULL, resolutions_stored);
    } else {
        free(TAKE(jobs->resolutions));
        jobs->resolved = jobs->resolution_count = 0;
    }
}
