/* Editing a job. An unfinished one is taken out of its pool until the store has the edit. */
#include <inttypes.h>

#include "jobs/internal.h"
#include "jobs/revise.h"

struct edit {
    struct write write;
    struct jobs *jobs;
    struct revision *revision;
    struct job_row row;
    const struct spec *spec;
    double due_at;
    int64_t input_limit;
    struct job *job; /* NULL if it has finished */
    struct rows rows;
};

static void apply_edit(struct write *write, struct db *db)
{
    struct edit *edit = CONTAINER_OF(write, struct edit, write);
    struct refusal *refusal = &edit->revision->refusal;
    int64_t id = edit->row.id;
    int64_t bad_parent = change_bad_parent(db, edit->spec, edit->row.uid, id);
    struct job_row now;

    if (!row_read(db, id, &now))
        refuse_unknown_job(refusal, id);
    else if (!edit->job && !job_state_is_final(now.state))
        refuse(refusal, ERROR_WRONG_STATE, "job %" PRId64 " is being retried", id);
    else if (bad_parent >= id)
        refuse(refusal, ERROR_BAD_REQUEST, "a job can depend only on jobs submitted before it");
    else if (bad_parent)
        refuse_unknown_job(refusal, bad_parent);
    else if (change_stored_input(db, now.uid) >= edit->input_limit)
        refuse(refusal, ERROR_QUOTA, "the stored jobs have reached max_total_input");
    else
        change_edit(db, &edit->row, edit->spec, edit->due_at);
    rows_add_job(db, id, &edit->rows);
}

static void edited(struct write *write, const char *failure)
{
    AUTO_FREE struct edit *edit = CONTAINER_OF(write, struct edit, write);
    struct revision *revision = edit->revision;
    struct job *job = edit->job;

    if (failure)
        refuse_for_storage(&revision->refusal, failure);
    if (job && !revision->refusal.error && !job_state_is_final(job->state)) {
        job_take_row(job, crew_find(edit->jobs, edit->rows.jobs->pool), edit->rows.jobs);
        needs_drop(job);
        needs_link(edit->jobs, &edit->rows);
    }
    if (job)
        job_open_gate(job);
    rows_free(&edit->rows);
    revision->done(revision);
}

static bool may_edit(struct jobs *jobs, const struct caller *caller, const struct job_row *row,
                     struct spec *spec, struct refusal *refusal)
{
    const struct job *job = jobs_find_open(jobs, row->id);
    const char *pool = spec_has(spec, FIELD_POOL) ? spec_text(spec, FIELD_POOL) : row->pool;
    const struct crew *crew = crew_find(jobs, pool);
    bool payload = spec_count_work(spec) ? spec_has(spec, FIELD_PAYLOAD) : row->is_payload;

    if (job && job->state == JOB_RUNNING)
        return refuse(refusal, ERROR_WRONG_STATE, "job %" PRId64 " is running", row->id);
    if (!crew)
        return refuse(refusal, ERROR_NOT_FOUND, "there is no pool \"%s\"", pool);
    if (!crew_accepts(crew, caller, payload, refusal))
        return false;
    /* Whatever else is being edited, this pool and this kind of work were checked together. */
    spec_set_text(spec, FIELD_POOL, crew->settings->name, strlen(crew->settings->name));
    return jobs_needs_fit(jobs, row->uid, spec->need_count, refusal);
}

void jobs_edit(struct jobs *jobs, struct revision *revision, const struct caller *caller,
               const struct job_row *row, struct spec *spec)
{
    if (!may_edit(jobs, caller, row, spec, &revision->refusal)) {
        revision->done(revision);
        return;
    }
    struct edit *edit = xmalloc(sizeof(*edit));
    *edit = (struct edit){
        .jobs = jobs,
        .revision = revision,
        .row = *row,
        .spec = spec,
        .due_at = spec_due_at(spec, clock_seconds(CLOCK_REALTIME)),
        .input_limit = jobs->config->daemon.max_total_input,
        .job = jobs_find_open(jobs, row->id),
    };
    if (edit->job) {
        edit->job->gates++;
        job_withdraw(edit->job);
    }
    store_write(jobs->store, &edit->write, WRITE_REFUSABLE, apply_edit, edited);
}
