#include "jobs/life.h"

#include <inttypes.h>

#include "base/log.h"
#include "jobs/admission/check.h"
#include "jobs/graph/gates.h"
#include "jobs/stalls.h"
#include "store/records.h"

#define BACKOFF_MAX 3600.0
#define JITTER 0.25
/* Each turn that a caller misses keeps a worker from others for a while. */
#define MISSED_TURNS_MAX 5

/* The end of an attempt, or of a job that made none. */
struct conclusion {
    struct write write;
    struct jobs *jobs;
    int64_t id;
    uint32_t attempt;
    struct worker *worker;
    struct outcome outcome;
    struct reopening next; /* its `due_at` is NAN if the job has ended for good */
    struct hook_plan hooks;
    struct rows hook_rows;
    struct job_row row; /* the job itself, if its template changes */
    bool wants_record;
    struct buffer record;
};

static void move(struct jobs *jobs, struct job *job, enum job_event event)
{
    job_apply(jobs->registry, job, event);
    if (event == ON_BLOCK || isnan(job->task.queued_at))
        job->task.queued_at = event == ON_READY ? clock_seconds(CLOCK_REALTIME) : NAN;
    job_save(jobs, job, NAN, NULL);
}

/* Every job starts here, whatever made it ready, and under the settings that were checked here. */
static void start(struct jobs *jobs, struct job *job)
{
    AUTO_REFUSAL struct refusal refusal = {0};

    if (jobs->stopping) {
        dispatch_withdraw(jobs->dispatch, job, NULL);
        dispatch_enqueue(jobs->dispatch, job);
    } else if (!admission_check_start(dispatch_config(jobs->dispatch), job,
                                      pool_named(job_pool(job)), &refusal)) {
        job_end(jobs, job, JOB_FAILED, xasprintf("it was not run, because %s", refusal.message));
    } else if (dispatch_start(job)) {
        job_apply(jobs->registry, job, ON_START);
        job_save(jobs, job, clock_seconds(CLOCK_REALTIME), NULL);
        if (job_template(job)->is_foreground)
            job_notify(job, NULL, NULL);
    } else {
        store_hurry(jobs->store);
    }
}

/* A job that was accepted enters even a full queue. */
void job_advance(struct jobs *jobs, struct job *job)
{
    if (job->phase != PHASE_WAITING && job->phase != PHASE_QUEUED)
        return;

    if (job->uncommitted > 0) {
        if (job->task.worker)
            store_hurry(jobs->store);
    } else if (job->held || graph_blocks(job)) {
        stall_leave(job);
        dispatch_withdraw(jobs->dispatch, job, NULL);
        if (job->phase == PHASE_QUEUED)
            move(jobs, job, ON_BLOCK);
    } else if (job->lacks_caller || job->stall) {
        dispatch_withdraw(jobs->dispatch, job, NULL);
    } else if (job->task.worker) {
        start(jobs, job);
    } else if (!job->task.class) {
        if (job->phase == PHASE_WAITING)
            move(jobs, job, ON_READY);
        dispatch_enqueue(jobs->dispatch, job);
    }
}

void job_committed(struct jobs *jobs, struct job *job)
{
    job->uncommitted--;
    stall_leave(job);
    job_advance(jobs, job);
}

void job_expect_caller(struct jobs *jobs, struct job *job)
{
    const struct watcher *watcher;

    job->lacks_caller = job_template(job)->is_foreground;
    LIST_FOREACH(watcher, &job->watchers, link)
        job->lacks_caller &= !watcher->awaits_turn;
    if (job->lacks_caller)
        ids_add(&jobs->absent, job->task.id);
}

void jobs_load(struct jobs *jobs, struct rows *rows, struct config *config)
{
    size_t count = rows->job_count;

    for (size_t i = 0; i < count; i++) {
        const struct job_row *row = &rows->jobs[i];
        struct pool_state *pool = dispatch_pool_for(jobs->dispatch, row, config, NULL);
        pool->stats->submitted += spec_has(&row->spec, FIELD_SUBJECT) && row->attempt == 1;
        struct job *job = registry_load(jobs->registry, &pool->queue, row);
        graph_set_due(jobs->graph, job, row->due_at, row->due_by_wall_clock);
        gates_note_change(job);
    }
    graph_link(jobs->graph, rows);
    for (size_t i = 0; i < count; i++)
        job_advance(jobs, registry_find(jobs->registry, rows->jobs[i].id));
    graph_carry_out(jobs->graph);
    rows_free(rows);
}

struct hook_plan job_plan_hooks(struct jobs *jobs, const struct job *job, enum job_state state)
{
    const struct pool_config *settings = job_pool(job)->settings;
    const char *of_pool[HOOK_KINDS] = {settings->on_finish, settings->on_failure};
    const bool own[HOOK_KINDS] = {job_has(job, ON_FINISH), job_has(job, ON_FAILURE)};
    struct hook_plan plan = {0};
    int count = 0;

    for (enum hook_kind kind = 0; kind < HOOK_KINDS && !job_has(job, SUBJECT); kind++) {
        if (kind == HOOK_ON_FAILURE && !job_state_is_failure(state))
            break;
        plan.own[kind] = own[kind];
        plan.of_pool[kind] = of_pool[kind] ? xstrdup(of_pool[kind]) : NULL;
        count += own[kind] + (of_pool[kind] != NULL);
    }
    plan.first_id = count > 0 ? registry_take_ids(jobs->registry, count) : 0;
    return plan;
}

static void apply_conclusion(struct write *write, struct db *db)
{
    struct conclusion *conclusion = CONTAINER_OF(write, struct conclusion, write);

    rows_free(&conclusion->hook_rows);
    buffer_resize(&conclusion->record, 0);
    if (!change_finish(db, conclusion->id, &conclusion->outcome))
        return;
    if (!isnan(conclusion->next.due_at))
        change_reopen(db, conclusion->id, &conclusion->next);
    if (conclusion->next.ends_expedite)
        row_read(db, conclusion->id, &conclusion->row);
    hooks_insert_for_job(db, conclusion->id, &conclusion->hooks, &conclusion->hook_rows);
    if (conclusion->wants_record)
        record_add(db, conclusion->id, &conclusion->record);
}

static void log_end(const struct job *job, const struct outcome *outcome)
{
    int64_t id = job->task.id;
    const char *state = job_state_names[outcome->state], *pool = job_pool(job)->settings->name;

    if (!job_state_is_failure(outcome->state))
        log_debug("job %" PRId64 " ended as %s", id, state);
    else if (outcome->error)
        log_info("job %" PRId64 " of pool %s ended as %s: %.200s", id, pool, state, outcome->error);
    else
        log_info("job %" PRId64 " of pool %s ended as %s: %s %d", id, pool, state,
                 outcome->signal > 0 ? "signal" : "exit code",
                 outcome->signal > 0 ? outcome->signal : outcome->exit_code);
}

/* A write that was set aside comes late, so the job may have been cancelled and freed since. */
static void conclusion_stored(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct conclusion *conclusion = CONTAINER_OF(write, struct conclusion, write);
    struct jobs *jobs = conclusion->jobs;
    struct job *job = registry_find(jobs->registry, conclusion->id);

    if (isnan(conclusion->next.due_at)) {
        job_announce(jobs, job, &conclusion->record);
        log_end(job, &conclusion->outcome);
        job_pool(job)->stats->finished[job->final_state]++;
        graph_note_end(jobs->graph, job);
        gates_note_end(job);
        jobs_load(jobs, &conclusion->hook_rows, NULL);
        if (job_template(job)->user->batches > 0)
            deferred_soon(jobs->check_batches);
        retention_retire(jobs->retention, job,
                         conclusion->record.size ? conclusion->record.data : NULL,
                         conclusion->outcome.result);
    } else if (job && job->uncommitted > 0) {
        if (conclusion->row.id && phase_is_open(job->phase))
            registry_update(jobs->registry, job, &job_pool(job)->queue, &conclusion->row);
        job_announce(jobs, job, &conclusion->record);
        job_notify(job, NULL, NULL);
        job_committed(jobs, job);
    }
    if (conclusion->outcome.answer_file)
        retention_delete_answer(jobs->retention, conclusion->id, conclusion->attempt);
    if (conclusion->worker)
        worker_settle(conclusion->worker);
    outcome_free(&conclusion->outcome);
    buffer_free(&conclusion->record);
    spec_free(&conclusion->row.spec);
    hook_plan_free(&conclusion->hooks);
}

/* Jitter only lengthens a delay, so the first is never shorter than was asked. */
static double retry_pause(const struct job *job)
{
    double first = job_template(job)->retry_delay;
    double doubled = ldexp(first, (int)MIN(job->retried, 64));
    double random = (double)(random_bits() >> 11) * 0x1p-53;
    return MIN(doubled, MAX(first, BACKOFF_MAX)) * (1 + JITTER * random);
}

static void begin_next_attempt(struct job *job, struct conclusion *conclusion, double pause,
                               bool keeps_place)
{
    conclusion->next.due_at = conclusion->outcome.finished_at + pause;
    conclusion->next.retried = job->retried;
    conclusion->next.queued_at = job->task.queued_at = keeps_place ? job->task.queued_at : NAN;
    job->attempt += conclusion->outcome.ran;
    job->uncommitted++;
    job->has_output = false;
    job->wait_counted = keeps_place;
    job->interruption = NOT_INTERRUPTED;
    job_apply(conclusion->jobs->registry, job, ON_RETRY);
    graph_set_due(conclusion->jobs->graph, job, conclusion->next.due_at, false);
}

static void retry(struct job *job, struct conclusion *conclusion, double pause)
{
    job_pool(job)->stats->retried++;
    begin_next_attempt(job, conclusion, pause, false);
}

/* A job that has ended by itself just before it was preempted or drained is not run again. */
static int64_t retries_of(const struct job *job)
{
    return job_template(job)->retries < 0 ? job_pool(job)->settings->retries
                                          : job_template(job)->retries;
}

/* A job that has ended by itself just before it was preempted or drained is not run again. */
static bool is_requeued(const struct job *job, const struct outcome *outcome)
{
    if (job->phase == PHASE_REQUEUEING)
        return job->interruption == TO_REQUEUE || outcome->state == JOB_CANCELLED ||
               outcome->state == JOB_LOST;
    return outcome->was_cut_off && job->phase != PHASE_CANCELLING &&
           (job_template(job)->may_run_again || retries_of(job) > 0);
}

static void requeue(struct job *job, struct conclusion *conclusion)
{
    static const char *const causes[] = {
        [TO_REQUEUE] = "it was requeued",
        [TO_PREEMPT] = "it was preempted, and requeued",
        [TO_DRAIN] = "it was requeued, because the machine is drained",
    };

    /* A job whose last act is `tpool requeue` may exit before its signal comes. */
    if (conclusion->outcome.state == JOB_SUCCEEDED && !conclusion->outcome.result)
        conclusion->outcome.state = JOB_CANCELLED;
    if (conclusion->outcome.state == JOB_CANCELLED)
        explain(&conclusion->outcome.error, 0, "%s", causes[job->interruption]);
    else if (conclusion->outcome.was_cut_off)
        explain(&conclusion->outcome.error, 0, "it was requeued, because the machine went down");
    conclusion->next.ends_expedite = job->interruption == TO_REQUEUE && job->task.shape->expedited;
    conclusion->next.requeued = true;
    conclusion->next.preempted = job->interruption == TO_PREEMPT;
    begin_next_attempt(job, conclusion, 0, job->interruption != TO_REQUEUE);
}

static void end(struct job *job, struct conclusion *conclusion)
{
    const struct outcome *outcome = &conclusion->outcome;

    job->has_output = outcome->bytes[STREAM_STDOUT] + outcome->bytes[STREAM_STDERR] > 0;
    job_template(job)->user->cut_off +=
        outcome->was_cut_off && job->phase != PHASE_CANCELLING && !job_template(job)->is_foreground;
    job->final_state = (uint8_t)outcome->state;
    job->clean_success = outcome->state == JOB_SUCCEEDED && !outcome->truncated;
    job_apply(conclusion->jobs->registry, job, ON_END);
    graph_unlink(conclusion->jobs->graph, job);
    conclusion->hooks = job_plan_hooks(conclusion->jobs, job, outcome->state);
    conclusion->wants_record |= job_watchers_want_record(job);
}

void job_conclude(struct jobs *jobs, struct job *job, struct outcome *outcome,
                  struct worker *worker)
{
    bool runs_once = job->task.shape->runs_once;
    bool may_retry = outcome->ran && !outcome->is_final && !runs_once &&
                     job->phase != PHASE_CANCELLING && job_state_is_failure(outcome->state);
    /* With a backlog, a result can wait for a commit that it shares with those after it. */
    bool lazy = worker && job->task.pool->queued > 0 && LIST_EMPTY(&job->dependents) &&
                !worker_needs_commit(worker);
    bool wants_memory = dispatch_learn(job, outcome);
    struct conclusion *conclusion =
        CLONE((struct conclusion){.jobs = jobs,
                                  .id = job->task.id,
                                  .attempt = job->attempt,
                                  .worker = worker,
                                  .outcome = *outcome,
                                  .next.due_at = NAN,
                                  .wants_record = jobs_are_observed(jobs)});

    stall_leave(job);
    if (outcome->was_cut_off && job->phase == PHASE_CANCELLING)
        conclusion->outcome.state = JOB_CANCELLED;
    if (runs_once && is_requeued(job, outcome) && !outcome->was_cut_off)
        explain(&conclusion->outcome.error, 0, "%s",
                job->interruption == TO_PREEMPT ? "it was preempted" : "the machine is drained");
    if (!runs_once && is_requeued(job, outcome)) {
        requeue(job, conclusion);
    } else if (may_retry && wants_memory) {
        conclusion->next.memory_floor = 2 * (double)outcome->memory_limit;
        job->task.memory_floor = (float)conclusion->next.memory_floor;
        retry(job, conclusion, 0);
    } else if (may_retry && job->retried < retries_of(job)) {
        double pause = retry_pause(job);
        job->retried++;
        retry(job, conclusion, pause);
    } else {
        end(job, conclusion);
    }
    store_write(jobs->store, &conclusion->write,
                WRITE_ESSENTIAL | (lazy && job->phase == PHASE_ENDING ? WRITE_LAZY : 0),
                apply_conclusion, conclusion_stored);
    dispatch_withdraw(jobs->dispatch, job, NULL);
}

void job_end(struct jobs *jobs, struct job *job, enum job_state state, char *error)
{
    struct outcome outcome = outcome_plain(state, error);
    job_conclude(jobs, job, &outcome, NULL);
}

/* A missing account or directory holds up only the jobs that need it. Any other cause is the
 * pool's. */
static void hand_back(struct jobs *jobs, struct job *job, enum ending ending, const char *cause)
{
    job->interruption = NOT_INTERRUPTED;
    job_apply(jobs->registry, job, ON_HAND_BACK);
    job_save(jobs, job, NAN, job_worker(job));
    job_expect_caller(jobs, job);
    dispatch_withdraw(jobs->dispatch, job, ending == ENDING_UNSTARTED ? cause : NULL);
    if (ending != ENDING_UNSTARTED)
        stall_enter(jobs, job, cause, ending == ENDING_NO_USER || retries_of(job) > 0);
    job_advance(jobs, job);
}

void job_attempt_ended(struct jobs *jobs, struct job *job, enum ending ending,
                       struct outcome *outcome)
{
    struct worker *worker = job_worker(job);

    if (ending == ENDING_OUTCOME) {
        /* A job that ends before its start is stored needs only the one write. */
        if (job->start_write && outcome->started_at > 0)
            store_skip(job->start_write);
        job_conclude(jobs, job, outcome, worker);
        return;
    }
    if (ending == ENDING_LEFT) {
        job_apply(jobs->registry, job, ON_LEAVE);
        jobs->has_left_jobs = true;
        dispatch_withdraw(jobs->dispatch, job, NULL);
        worker_settle(worker);
    } else if (job->phase == PHASE_CANCELLING) {
        struct outcome cancelled = outcome_plain(JOB_CANCELLED, NULL);
        job_conclude(jobs, job, &cancelled, worker);
    } else if (job_template(job)->is_foreground && !outcome->error &&
               ++job->retried == MISSED_TURNS_MAX) {
        struct outcome missed = outcome_plain(
            JOB_FAILED, xasprintf("its caller has missed %d turns, and may lack descriptors",
                                  MISSED_TURNS_MAX));
        job_conclude(jobs, job, &missed, worker);
    } else {
        hand_back(jobs, job, ending, outcome->error);
    }
    outcome_free(outcome);
}
