#include "jobs/recover.h"
#include "jobs/life.h"

#include "jobs/jobs.h"

#include "base/log.h"
#include "jobs/admission/admission.h"
#include "store/files.h"
#include "store/search.h"
#include "worker/sent.h"

/* A client finds a daemon that has come back within so many seconds. */
#define CALLERS_RETURN_WITHIN 10.0

struct recovery {
    struct write write;
    struct read read;
    struct jobs *jobs;
    const struct worker_context *context;
    struct boot_id boot;
    int64_t last_id;
    struct db *db;
    struct progress_hook progress;
    struct unfinished {
        double queued_at;
        struct job *job;
    } * unfinished;
    size_t count, adopted;
    double alive_at; /* the last time at which any job is known to have run */
    bool is_same_boot;
    bool has_cut_off; /* such jobs may go back to their places, so none starts until they have */
    bool journals_complete; /* a job that no journal mentions has not started */
    struct runner_handle *dead;
    size_t dead_count;
};

static void load_job(void *data, const struct job_row *row)
{
    struct recovery *recovery = data;
    struct jobs *jobs = recovery->jobs;
    struct job *job = registry_load(
        jobs->registry, &dispatch_pool_for(jobs->dispatch, row, NULL, recovery->db)->queue, row);

    graph_set_due(jobs->graph, job, row->due_at, row->due_by_wall_clock);
    *APPEND(recovery->unfinished, recovery->count) =
        (struct unfinished){row->queued_at > 0 ? row->queued_at : INFINITY, job};
    recovery->alive_at = fmax(recovery->alive_at, row->started_at);
    recovery->progress.call(recovery->progress.data);
}

static int read_store(struct recovery *recovery, char **why)
{
    struct jobs *jobs = recovery->jobs;
    struct db *db = recovery->db = store_borrow(jobs->store);
    AUTO_ROWS struct rows rows = {0};
    AUTO_FREE char *cause = NULL;

    recovery->last_id = search_last_id(db);
    registry_set_last_id(jobs->registry, recovery->last_id);
    recovery->journals_complete = recovery->is_same_boot =
        search_same_boot(db, recovery->boot.text);
    dispatch_load(jobs->dispatch, db);
    admission_load(jobs->admission, db);
    if (!rows_walk_unfinished(db, load_job, recovery, &rows))
        cause = xstrdup("it is damaged: an unfinished job's record makes no sense");
    graph_link(jobs->graph, &rows);

    db_check(db, &cause);
    store_return(jobs->store, db);
    return cause ? store_refuse(jobs->store, cause, why) : store_await_check(jobs->store, why);
}

/* The job that the note has news of, unless the store has had that news. */
static struct job *subject(struct jobs *jobs, const struct note *note)
{
    struct job *job =
        note->kind == NOTE_UNSTARTED ? NULL : registry_find_open(jobs->registry, note->id);
    return job && job->attempt == note->attempt && !job_worker(job) ? job : NULL;
}

/* An attempt that has no end of its own is not billed for the time in which nobody missed it. */
static void conclude(struct recovery *recovery, struct job *job, const struct note *note,
                     double alive_at)
{
    struct outcome outcome = runner_outcome(recovery->context, note);

    if (note->kind == NOTE_STARTED && alive_at > 0)
        outcome.finished_at = fmin(outcome.finished_at, fmax(alive_at, note->started_at));
    recovery->has_cut_off |= outcome.was_cut_off;
    job_conclude(recovery->jobs, job, &outcome, NULL);
}

static void store_holding(const struct recovery *recovery, const struct job *job,
                          const struct runner_handle *runner)
{
    AUTO_JSON json_t *holding = runner_read_holding(recovery->context, runner);
    AUTO_FREE char *text = holding ? json_printed(holding) : NULL;

    if (text)
        change_queue_holding(recovery->jobs->store, job->task.id, text);
}

static int adopt(struct jobs *jobs, struct job *job, const struct runner_handle *runner,
                 const struct note *started)
{
    int r = dispatch_adopt(job, runner, started);
    if (r < 0)
        return r;
    job->has_output = true;
    job->is_pending = started->flags & NOTE_PENDING;
    if (!phase_is_running(job->phase))
        job_apply(jobs->registry, job, ON_ADOPT);
    job_save(jobs, job, started->started_at, NULL);
    if (job_has(job, TIMEOUT))
        dispatch_set_timeout(job, job->task.shape->timeout);
    job_interrupt(job);
    return 0;
}

static int take_over(struct recovery *recovery, struct runner_handle *runner)
{
    struct jobs *jobs = recovery->jobs;
    AUTO_FREE struct journal *journal = xmalloc(sizeof(*journal));
    int r = runner_take_over(recovery->context, runner, journal);
    if (r < 0)
        return r;

    recovery->progress.call(recovery->progress.data);
    const struct note *latest = journal_latest(journal);
    bool at_work = runner->control >= 0;
    double alive_at = runner_last_alive(recovery->context, runner);
    recovery->alive_at = fmax(recovery->alive_at, alive_at);
    if (journal->damaged)
        recovery->journals_complete = false;
    if (!at_work) {
        bool open = latest && latest->kind == NOTE_STARTED;
        runner_clear_orphans(recovery->context, runner, open ? latest : &(struct note){0}, false);
        *APPEND(recovery->dead, recovery->dead_count) = *runner;
    }
    for (const struct note *note = journal->notes; note < journal->notes + journal->count; note++) {
        struct job *job = subject(jobs, note);
        if (job && !at_work && note == latest)
            store_holding(recovery, job, runner);
        if (job && !(at_work && note == latest))
            conclude(recovery, job, note, alive_at);
    }
    if (!at_work)
        return 0;

    struct job *job = subject(jobs, latest);
    recovery->adopted += job != NULL;
    if (job)
        return adopt(jobs, job, runner, latest);
    log_warning("%s is running a job that the store does not have, and is left alone",
                runner->name);
    close_fd(&runner->control);
    return 0;
}

/* For a job of which no journal has a word, although it may have been handed to a worker. */
static void judge_unnoted(struct recovery *recovery, struct job *job, const struct sent_order *sent)
{
    /* The caller of a foreground job that has run takes no second turn. */
    bool was_sent = sent->id == job->task.id && sent->attempt == job->attempt &&
                    !job_template(job)->is_foreground;

    if (!phase_is_open(job->phase) || job_worker(job) ||
        !(was_sent || phase_is_running(job->phase)))
        return;
    if (was_sent || !recovery->journals_complete) {
        conclude(recovery, job,
                 &(struct note){.kind = NOTE_STARTED,
                                .id = job->task.id,
                                .attempt = job->attempt,
                                .boot = recovery->is_same_boot ? recovery->boot
                                                               : (struct boot_id){"earlier"}},
                 recovery->alive_at);
    } else if (job->phase == PHASE_CANCELLING) {
        job_end(recovery->jobs, job, JOB_CANCELLED, NULL);
    } else {
        job->interruption = NOT_INTERRUPTED;
        job_apply(recovery->jobs->registry, job, ON_HAND_BACK);
        job_save(recovery->jobs, job, NAN, NULL);
    }
}

static int compare_ages(const void *left, const void *right)
{
    const struct unfinished *a = left, *b = right;
    return a->queued_at != b->queued_at ? COMPARE(a->queued_at, b->queued_at)
                                        : COMPARE(a->job->task.id, b->job->task.id);
}

/* Jobs enter the queue in the order in which they did before. */
static void resume(struct recovery *recovery)
{
    AUTO_FREE struct sent_order *sent = sent_read(recovery->context->sent_orders);
    struct unfinished *all = recovery->unfinished;

    for (size_t i = 1; i < recovery->count; i++)
        if (compare_ages(&all[i - 1], &all[i]) > 0) {
            qsort(all, recovery->count, sizeof(*all), compare_ages);
            break;
        }
    for (size_t i = 0; i < recovery->count; i++) {
        judge_unnoted(recovery, all[i].job, &sent[all[i].job->task.id % SENT_SLOTS]);
        if (job_has(all[i].job, REPLACED) && phase_is_open(all[i].job->phase))
            job_cancel(recovery->jobs, all[i].job, NULL, NULL);
        if (phase_is_open(all[i].job->phase))
            job_expect_caller(recovery->jobs, all[i].job);
        job_advance(recovery->jobs, all[i].job);
    }
    graph_carry_out(recovery->jobs->graph);
}

static void apply_start(struct write *write, struct db *db)
{
    const struct recovery *recovery = CONTAINER_OF(write, struct recovery, write);
    change_start(db, recovery->boot.text, recovery->last_id,
                 clock_seconds(CLOCK_REALTIME) + CLIENTS_RETURN_WITHIN);
}

static void remove_dead(struct read *read, struct db *db UNUSED)
{
    struct recovery *recovery = CONTAINER_OF(read, struct recovery, read);
    for (size_t i = 0; i < recovery->dead_count; i++)
        runner_remove(recovery->context, &recovery->dead[i]);
    trash_empty(recovery->context->directories);
}

static void recovery_free(struct read *read, const char *failure UNUSED)
{
    AUTO_FREE struct recovery *recovery = CONTAINER_OF(read, struct recovery, read);
    free(recovery->dead);
}

/* Only now has the store all that the dead runners' journals said. */
static void verdicts_stored(struct write *write, const char *failure UNUSED)
{
    struct recovery *recovery = CONTAINER_OF(write, struct recovery, write);

    recovery->jobs->recovered = true;
    if (recovery->has_cut_off)
        dispatch_begin(recovery->jobs->dispatch);
    if (store_is_behind(recovery->jobs->store))
        recovery->dead_count = 0;
    store_read(recovery->jobs->store, &recovery->read, READ_SLOW, remove_dead, recovery_free);
}

static int recover(struct recovery *recovery, char **why)
{
    AUTO_FREE struct runner_handle *runners = NULL;
    size_t runner_count = 0;

    int r = read_store(recovery, why);
    if (r < 0)
        return r;

    r = runner_list(recovery->context, &runners, &runner_count);
    if (r < 0)
        return explain(why, r, "cannot list the runners: %s", strerror(-r));
    for (size_t i = 0; i < runner_count; i++)
        if ((r = take_over(recovery, &runners[i])) < 0)
            return explain(why, r, "cannot take over %s: %s", runners[i].name, strerror(-r));

    recovery->jobs->absent_until = clock_seconds(CLOCK_MONOTONIC) + CALLERS_RETURN_WITHIN;
    resume(recovery);
    if (!recovery->has_cut_off)
        dispatch_begin(recovery->jobs->dispatch);
    if (recovery->count > 0)
        log_info("found %zu unfinished jobs, of which %zu are still running", recovery->count,
                 recovery->adopted);
    return 0;
}

int jobs_recover(struct jobs *jobs, const struct worker_context *context,
                 struct progress_hook progress, char **why)
{
    struct recovery *recovery = CLONE((struct recovery){
        .jobs = jobs, .context = context, .boot = boot_id_read(), .progress = progress});
    int r = recover(recovery, why);

    free(recovery->unfinished);
    if (r < 0)
        recovery_free(&recovery->read, NULL);
    else
        store_write(jobs->store, &recovery->write, 0, apply_start, verdicts_stored);
    return r;
}
