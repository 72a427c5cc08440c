/*
 * Editing jobs, in steps small enough that nobody waits for them. One that has not started is taken
 * out of its pool until the store has the edit.
 */
#include <inttypes.h>

#include "jobs/admission/revise.h"
#include "jobs/graph/gates.h"
#include "jobs/jobs.h"

struct edit {
    struct write write;
    struct reviser reviser;
    const struct spec *changes;
    const struct matches *matches;
    size_t next;

    struct {
        const struct match *match;
        struct job *job; /* NULL if it has finished */
    } step[JOBS_PER_STEP];
    size_t step_size;
    struct rows rows; /* those that were changed */
};

static void apply_step(struct write *write, struct db *db)
{
    struct edit *edit = CONTAINER_OF(write, struct edit, write);
    struct refusal *passed_over = &edit->reviser.revision->passed_over;
    struct job_row row = {0};

    rows_free(&edit->rows);
    for (size_t i = 0; i < edit->step_size; i++) {
        const struct match *match = edit->step[i].match;
        if (!row_read(db, match->id, &row))
            refuse_unknown_job(passed_over, match->id);
        else if (!edit->step[i].job && !job_state_is_final(row.state))
            refuse(passed_over, ERROR_WRONG_STATE, "job %" PRId64 " is being retried", row.id);
        else if (job_state_is_final(row.state) && !job_state_is_final(match->state))
            refuse(passed_over, ERROR_WRONG_STATE, "job %" PRId64 " has just finished", row.id);
        else if (revise_job(&edit->reviser, WAY_EDIT, db, &row, edit->changes, passed_over))
            rows_add_job(db, row.id, &edit->rows);
    }
    spec_free(&row.spec);
}

/* Whether it changes what the jobs wait for. */
static bool changes_wait(const struct edit *edit)
{
    return edit->changes->present & DEPENDENCY_FIELDS ||
           spec_count(edit->changes, IS_START_TIME) > 0;
}

static void take_edit(const struct edit *edit, const struct job_row *row)
{
    struct jobs *jobs = edit->reviser.jobs;
    struct job *job = registry_find_open(jobs->registry, row->id);

    log_act(jobs->registry, edit->reviser.caller, revise_act(WAY_EDIT, edit->changes), row->id,
            row->uid);
    if (!job || job_state_is_final(row->state))
        return;
    if (spec_has(edit->changes, FIELD_LABELS))
        gates_note_change(job);
    registry_update(jobs->registry, job,
                    &dispatch_pool_for(jobs->dispatch, row, edit->reviser.config, NULL)->queue,
                    row);
    if (job_worker(job) && spec_has(edit->changes, FIELD_TIMEOUT))
        dispatch_set_timeout(job, job->task.shape->timeout);
    if (job->phase == PHASE_QUEUED && row->state == JOB_WAITING) {
        job_apply(jobs->registry, job, ON_BLOCK);
        job->task.queued_at = NAN;
    }
    if (changes_wait(edit)) {
        graph_unlink(jobs->graph, job);
        graph_set_due(jobs->graph, job, row->due_at, row->due_by_wall_clock);
    }
}

static void take_step(struct edit *edit);

static void step_stored(struct write *write, const char *failure)
{
    struct edit *edit = CONTAINER_OF(write, struct edit, write);
    struct jobs *jobs = edit->reviser.jobs;

    if (failure) {
        refuse_for_storage(&edit->reviser.revision->refusal, failure);
        rows_free(&edit->rows);
    }
    for (size_t i = 0; i < edit->rows.job_count; i++)
        take_edit(edit, &edit->rows.jobs[i]);
    if (changes_wait(edit))
        graph_link(jobs->graph, &edit->rows);
    for (size_t i = 0; i < edit->step_size; i++)
        if (edit->step[i].job)
            job_committed(jobs, edit->step[i].job);
    graph_carry_out(jobs->graph);
    deferred_soon(jobs->check_batches);
    edit->reviser.revision->count += edit->rows.job_count;
    revise_end_step(&edit->reviser);
    rows_free(&edit->rows);
    take_step(edit);
}

static bool may_change_running(const struct edit *edit, struct job *job, struct refusal *refusal)
{
    if (!job_is_still_here(job, refusal))
        return false;
    if (edit->changes->present & ~(FIELD_BIT(TIMEOUT) | FIELD_BIT(NAME)))
        return refuse(refusal, ERROR_WRONG_STATE,
                      "job %" PRId64 " is running, so only its timeout and its name can be changed",
                      job->task.id);
    if (!spec_has(edit->changes, FIELD_TIMEOUT))
        return true;
    if (!job_worker(job))
        return refuse(refusal, ERROR_STOPPING,
                      "the daemon is stopping, and has left its running jobs");
    if (job->interruption ||
        clock_seconds(CLOCK_REALTIME) >= job->task.worker->started_at + job->task.worker->timeout)
        return refuse(refusal, ERROR_WRONG_STATE, "job %" PRId64 " has been told to end already",
                      job->task.id);
    if (!worker_can_set_timeout(job_worker(job)))
        return refuse(refusal, ERROR_WRONG_STATE,
                      "job %" PRId64 " was started by %s, so its timeout cannot be changed",
                      job->task.id,
                      job_pool(job)->settings->cluster ? "Slurm" : "an earlier version");
    return edit->reviser.caller->admin ||
           dispatch_may_prolong(job, spec_number(edit->changes, FIELD_TIMEOUT), refusal);
}

static void take_step(struct edit *edit)
{
    struct reviser *reviser = &edit->reviser;
    struct revision *revision = reviser->revision;
    struct jobs *jobs = reviser->jobs;

    edit->step_size = 0;
    while (!revision->refusal.error && edit->next < edit->matches->count &&
           edit->step_size < JOBS_PER_STEP &&
           edit->step_size * spec_dependency_count(edit->changes) < DEPENDENCIES_PER_STEP) {
        const struct match *match = &edit->matches->items[edit->next++];
        struct job *job = registry_find_open(jobs->registry, match->id);
        /* A reader can find a job before its submitter is answered, and it may yet be dropped. */
        if (job && job->task.provisional) {
            refuse_unknown_job(&revision->passed_over, match->id);
            continue;
        }
        if (job && phase_is_running(job->phase) &&
            !may_change_running(edit, job, &revision->passed_over))
            continue;
        edit->step[edit->step_size].match = match;
        edit->step[edit->step_size++].job = job;
        if (!job)
            continue;
        job->uncommitted++;
        reviser->dependencies = job_template(job)->user->dependencies;
        if (!phase_is_running(job->phase))
            dispatch_withdraw(jobs->dispatch, job, NULL);
    }
    if (edit->step_size == 0) {
        free(edit);
        revision->done(revision);
        return;
    }
    revise_begin_step(reviser);
    store_write(jobs->store, &edit->write, WRITE_REFUSABLE, apply_step, step_stored);
}

void admission_edit(struct admission *admission, struct revision *revision,
                    const struct caller *caller, const struct matches *matches,
                    struct spec *changes)
{
    revise_prepare(changes, dispatch_config(admission->jobs->dispatch));
    take_step(CLONE((struct edit){.reviser = {admission->jobs, revision, .caller = caller},
                                  .changes = changes,
                                  .matches = matches}));
}
