/* Editing a job. An unfinished one is taken out of its pool until the store has the edit. */
#include <inttypes.h>

#include "jobs/internal.h"
#include "jobs/revise.h"

struct edit {
    struct write write;
    struct jobs *jobs;
    struct revision *revision;
    int64_t id;
    struct spec *spec;
    struct config *config;
    struct job_pool *pool; /* if the edit names one */
    double due_at;
    struct job *job; /* NULL if it has finished */
    struct rows rows;
};

/* An edit that leaves the pool and the needs alone is not refused because the budget has shrunk. */
static bool is_covered(const struct edit *edit, const struct job_row *row,
                       const struct pool_config *pool, struct refusal *refusal)
{
    static const enum field fields[] = {FIELD_POOL, FIELD_CPUS, FIELD_MEMORY, FIELD_GPUS,
                                        FIELD_USES};
    struct spec edited = row->spec;
    bool changed = false;

    for (const enum field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
        if (spec_has(edit->spec, *field)) {
            edited.fields[*field] = edit->spec->fields[*field];
            edited.present |= UINT64_C(1) << *field;
            changed = true;
        }
    AUTO_NEEDS struct needs needs = needs_of(&edited);
    return !changed || config_covers(edit->config, pool, &needs, refusal);
}

/* The job is judged as it will be, in the transaction, so two edits cannot add up to what neither
 * may do. */
static bool may_edit(const struct edit *edit, struct db *db, const struct job_row *row,
                     struct refusal *refusal)
{
    const struct spec *spec = edit->spec;
    AUTO_ROWS struct rows unused = {0};
    int64_t bad_parent = rows_add_new_dependencies(db, row->id, row->uid, spec, &unused);
    const char *pool = spec_text(spec_has(spec, FIELD_POOL) ? spec : &row->spec, FIELD_POOL);
    struct caller owner = owner_load(row->uid, spec_has(spec, FIELD_GROUPS) ? spec : &row->spec);
    AUTO_FREE gid_t *groups UNUSED = owner.groups;

    if (!edit->job && !job_state_is_final(row->state))
        return refuse(refusal, ERROR_WRONG_STATE, "job %" PRId64 " is being retried", row->id);
    if (bad_parent >= row->id)
        return refuse(refusal, ERROR_BAD_REQUEST,
                      "a job can depend only on jobs submitted before it");
    if (bad_parent)
        return refuse_unknown_job(refusal, bad_parent);
    if (change_stored_input(db, row->uid) >= edit->config->daemon.max_total_input)
        return refuse(refusal, ERROR_QUOTA, "the stored jobs have reached max_total_input");
    return permit_job(config_find_pool(edit->config, pool), pool, &owner,
                      spec_count(spec, IS_WORK) ? spec_has(spec, FIELD_PAYLOAD) : row->is_payload,
                      refusal) &&
           is_covered(edit, row, config_find_pool(edit->config, pool), refusal);
}

static void apply_edit(struct write *write, struct db *db)
{
    struct edit *edit = CONTAINER_OF(write, struct edit, write);
    struct job_row row = {0};

    if (!row_read(db, edit->id, &row))
        refuse_unknown_job(&edit->revision->refusal, edit->id);
    else if (may_edit(edit, db, &row, &edit->revision->refusal))
        change_edit(db, row.id, row.uid, edit->spec, edit->due_at);
    spec_free(&row.spec);
    rows_add_job(db, edit->id, &edit->rows);
}

static void edited(struct write *write, const char *failure)
{
    AUTO_FREE struct edit *edit = CONTAINER_OF(write, struct edit, write);
    struct revision *revision = edit->revision;
    struct job *job = edit->job;

    if (failure)
        refuse_for_storage(&revision->refusal, failure);
    if (job && !revision->refusal.error && phase_is_open(job->phase)) {
        job_take_row(job, edit->pool ? edit->pool : job->pool, edit->rows.jobs);
        dependencies_drop(job);
        dependencies_link(edit->jobs, &edit->rows);
    }
    if (job)
        job_written(job);
    jobs_carry_out_resolutions(edit->jobs);
    if (edit->pool)
        edit->pool->references--;
    config_unref(&edit->config);
    rows_free(&edit->rows);
    revision->done(revision);
}

void jobs_edit(struct jobs *jobs, struct revision *revision, const struct caller *caller,
               int64_t id, uid_t owner, struct spec *spec)
{
    struct job *job = jobs_find_open(jobs, id);
    struct job_pool *pool =
        spec_has(spec, FIELD_POOL) ? job_pool_find(jobs, spec_text(spec, FIELD_POOL)) : NULL;

    if (job && phase_is_running(job->phase))
        refuse(&revision->refusal, ERROR_WRONG_STATE, "job %" PRId64 " is running", id);
    if (revision->refusal.error ||
        !user_within_quota(jobs, owner, 0, spec_dependency_count(spec), &revision->refusal)) {
        revision->done(revision);
        return;
    }
    if (pool) {
        spec_set_text(spec, FIELD_POOL, pool->settings->name);
        pool->references++;
    }
    if (spec_count(spec, IS_WORK) > 0)
        spec_set_number(spec, FIELD_PROGRAM, spec_program(spec));
    if (caller->uid == owner)
        owner_store(caller, spec);
    if (job) {
        job->pending_writes++;
        job_withdraw(job);
    }

    struct edit *edit = xmalloc(sizeof(*edit));
    *edit = (struct edit){
        .jobs = jobs,
        .revision = revision,
        .id = id,
        .spec = spec,
        .config = config_ref(jobs->config),
        .pool = pool,
        .due_at = spec_due_at(spec, wall_now()),
        .job = job,
    };
    store_write(jobs->store, &edit->write, WRITE_REFUSABLE, apply_edit, edited);
}
