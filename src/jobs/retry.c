/*
 * Running finished jobs again. They and the jobs that were skipped because of them are listed
 * first, and then reopened once each, oldest first, in steps small enough that nobody waits for
 * them.
 */
#include <inttypes.h>
#include <math.h>

#include "jobs/internal.h"
#include "jobs/revise.h"
#include "store/search.h"

#define JOBS_PER_STEP 256
#define DEPENDENCIES_PER_STEP 10000

struct user_room {
    uid_t uid;
    int64_t jobs;
};

struct retry {
    struct write write;
    struct read read;
    struct jobs *jobs;
    struct revision *revision;
    const struct caller *caller;
    struct spec own_changes; /* for the caller's own jobs */
    struct spec changes;     /* for those that were named */
    struct matches *matches;
    size_t next;

    /* What a step goes by, and what came of it. */
    struct config *config;
    struct user_room *rooms;
    size_t room_count;
    size_t end;
    size_t reopened;
    struct rows rows;
};

static bool take_room(struct retry *retry, uid_t uid)
{
    for (size_t i = 0; i < retry->room_count; i++)
        if (retry->rooms[i].uid == uid)
            return retry->rooms[i].jobs-- > 0;
    return false;
}

static bool may_reopen(struct retry *retry, struct db *db, const struct job_row *row,
                       struct refusal *refusal)
{
    const char *pool = spec_text(&row->spec, FIELD_POOL);
    struct caller stored = owner_load(row->uid, &row->spec);
    AUTO_FREE gid_t *groups UNUSED = stored.groups;
    AUTO_REFUSAL struct refusal cause = {0};

    if (!permit_job(config_find_pool(retry->config, pool), pool,
                    row->uid == retry->caller->uid ? retry->caller : &stored, row->is_payload,
                    &cause))
        return refuse(refusal, ERROR_DENIED, "job %" PRId64 " was not retried: %s", row->id,
                      cause.message);
    if (retry->changes.present &&
        change_stored_input(db, row->uid) >= retry->config->daemon.max_total_input)
        return refuse(refusal, ERROR_QUOTA,
                      "job %" PRId64
                      " was not retried: the stored jobs have reached max_total_input",
                      row->id);
    return take_room(retry, row->uid) ||
           refuse(refusal, ERROR_QUOTA,
                  "job %" PRId64
                  " was not retried: its user's unfinished jobs have reached max_jobs_per_user",
                  row->id);
}

static void apply_step(struct write *write, struct db *db)
{
    struct retry *retry = CONTAINER_OF(write, struct retry, write);
    struct job_row row = {0};

    for (retry->end = retry->next;
         retry->end < retry->matches->count && retry->end < retry->next + JOBS_PER_STEP &&
         retry->rows.dependency_count < DEPENDENCIES_PER_STEP;
         retry->end++) {
        const struct match *match = &retry->matches->items[retry->end];
        if (!row_read(db, match->id, &row) || row.state != match->state ||
            !may_reopen(retry, db, &row, &retry->revision->passed_over))
            continue;
        /* A job that was skipped keeps the due time that it had. */
        change_reopen(db, row.id, 0, row.state == JOB_SKIPPED ? row.due_at : NAN);
        if (retry->own_changes.present && row.uid == retry->caller->uid)
            change_edit(db, row.id, row.uid, &retry->own_changes, NAN);
        if (retry->changes.present && !match->indirect)
            change_edit(db, row.id, row.uid, &retry->changes, NAN);
        rows_add_job(db, row.id, &retry->rows);
        retry->reopened += !match->indirect;
    }
    spec_free(&row.spec);
}

static void step_stored(struct write *write, const char *failure);

static void step(struct retry *retry)
{
    struct jobs *jobs = retry->jobs;
    struct revision *revision = retry->revision;
    const struct user *user;

    if (revision->refusal.error || retry->next == retry->matches->count ||
        !user_within_quota(jobs, retry->caller->uid, 0, 0, &revision->refusal)) {
        spec_free(&retry->changes);
        spec_free(&retry->own_changes);
        free(retry);
        revision->done(revision);
        return;
    }
    retry->config = config_ref(jobs->config);
    SLIST_FOREACH(user, &jobs->users, link)
        *APPEND(retry->rooms, retry->room_count) = (struct user_room){
            user->uid, jobs->config->daemon.max_jobs_per_user - (int64_t)user->unfinished};
    store_write(jobs->store, &retry->write, WRITE_REFUSABLE, apply_step, step_stored);
}

/* A reload may have removed the pool since the step began. */
static void load(struct retry *retry, const struct rows *rows)
{
    struct jobs *jobs = retry->jobs;

    for (size_t i = 0; i < rows->job_count; i++) {
        const struct job_row *row = &rows->jobs[i];
        const char *name = spec_text(&row->spec, FIELD_POOL);
        bool gone = !job_pool_find(jobs, name);
        job_load(gone ? job_pool_new(jobs, retry->config, config_find_pool(retry->config, name))
                      : job_pool_find(jobs, name),
                 row);
        if (gone)
            jobs_configure(jobs, jobs->config);
    }
    dependencies_link(jobs, rows);
    for (size_t i = 0; i < rows->job_count; i++)
        job_written(jobs_find(jobs, rows->jobs[i].id));
    jobs_carry_out_resolutions(jobs);
}

static void step_stored(struct write *write, const char *failure)
{
    struct retry *retry = CONTAINER_OF(write, struct retry, write);

    if (failure) {
        refuse_for_storage(&retry->revision->refusal, failure);
    } else {
        retry->revision->count = retry->reopened;
        load(retry, &retry->rows);
    }
    rows_free(&retry->rows);
    config_unref(&retry->config);
    free(TAKE(retry->rooms));
    retry->room_count = 0;
    retry->next = retry->end;
    step(retry);
}

static void list_skipped(struct read *read, struct db *db)
{
    search_skipped(db, CONTAINER_OF(read, struct retry, read)->matches);
}

static void listed(struct read *read, const char *failure)
{
    struct retry *retry = CONTAINER_OF(read, struct retry, read);
    if (failure)
        refuse_for_storage(&retry->revision->refusal, failure);
    step(retry);
}

/* A job that is about to be skipped would be missed, and then skipped for a failure that is past.
 */
static void await_skips(struct write *barrier, const char *failure)
{
    struct retry *retry = CONTAINER_OF(barrier, struct retry, write);

    if (failure)
        listed(&retry->read, failure);
    else if (retry->jobs->skips_pending > 0)
        store_write(retry->jobs->store, barrier, WRITE_REFUSABLE, NULL, await_skips);
    else
        store_read(retry->jobs->store, &retry->read, READ_SLOW | READ_FRESH, list_skipped, listed);
}

void jobs_retry(struct jobs *jobs, struct revision *revision, const struct caller *caller,
                struct matches *matches, const json_t *set_env)
{
    struct retry *retry = xmalloc(sizeof(*retry));
    *retry =
        (struct retry){.jobs = jobs, .revision = revision, .caller = caller, .matches = matches};
    owner_store(caller, &retry->own_changes);
    if (set_env)
        spec_set(&retry->changes, FIELD_SET_ENV, set_env);
    await_skips(&retry->write, NULL);
}
