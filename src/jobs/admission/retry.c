/*
 * Running finished jobs again. They and the jobs that were skipped because of them are listed
 * first, and then reopened once each, oldest first, in steps small enough that nobody waits for
 * them.
 */
#include <inttypes.h>

#include "jobs/admission/revise.h"

struct retry {
    struct write write;
    struct read read;
    struct reviser reviser;
    const struct spec *changes; /* for the jobs that were named */
    struct matches *matches;
    size_t next;

    /* What came of a step. */
    size_t end, reopened;
    struct rows rows;
    struct stored_batches batches;
};

static void apply_step(struct write *write, struct db *db)
{
    struct retry *retry = CONTAINER_OF(write, struct retry, write);
    AUTO_REFUSAL struct refusal cause = {0};
    struct job_row row = {0};

    rows_free(&retry->rows);
    stored_batches_free(&retry->batches);
    retry->reopened = 0;
    for (retry->end = retry->next;
         retry->end < MIN(retry->matches->count, retry->next + JOBS_PER_STEP) &&
         retry->rows.dependency_count < DEPENDENCIES_PER_STEP;
         retry->end++) {
        const struct match *match = &retry->matches->items[retry->end];
        if (!row_read(db, match->id, &row) || row.state != match->state)
            continue;
        if (!revise_job(&retry->reviser, WAY_RETRY, db, &row,
                        match->indirect ? &(struct spec){0} : retry->changes, &cause)) {
            refuse(&retry->reviser.revision->passed_over,
                   cause.error == ERROR_NOT_FOUND ? ERROR_DENIED : cause.error,
                   "job %" PRId64 " was not retried: %s", row.id, cause.message);
            continue;
        }
        rows_add_job(db, row.id, &retry->rows);
        hooks_reopen_batches(db, row.id, &retry->batches);
        retry->reopened += !match->indirect;
    }
    spec_free(&row.spec);
}

static void step_stored(struct write *write, const char *failure);

static void step(struct retry *retry, const char *failure)
{
    struct reviser *reviser = &retry->reviser;
    struct revision *revision = reviser->revision;

    if (failure)
        refuse_for_storage(&revision->refusal, failure);
    if (failure || retry->next == retry->matches->count) {
        free(retry);
        revision->done(revision);
        return;
    }
    revise_begin_step(reviser);
    reviser->dependencies =
        registry_user(reviser->jobs->registry, reviser->caller->uid)->dependencies;
    store_write(reviser->jobs->store, &retry->write, WRITE_REFUSABLE, apply_step, step_stored);
}

static void step_stored(struct write *write, const char *failure)
{
    struct retry *retry = CONTAINER_OF(write, struct retry, write);

    if (!failure) {
        retry->reviser.revision->count += retry->reopened;
        for (size_t i = 0; i < retry->rows.job_count; i++)
            log_act(retry->reviser.jobs->registry, retry->reviser.caller,
                    revise_act(WAY_RETRY, NULL), retry->rows.jobs[i].id, retry->rows.jobs[i].uid);
        jobs_load(retry->reviser.jobs, &retry->rows, retry->reviser.config);
        batches_take(retry->reviser.jobs->admission, &retry->batches);
    }
    stored_batches_free(&retry->batches);
    rows_free(&retry->rows);
    revise_end_step(&retry->reviser);
    retry->next = retry->end;
    step(retry, failure);
}

static void list_skipped(struct read *read, struct db *db)
{
    search_skipped(db, CONTAINER_OF(read, struct retry, read)->matches);
}

static void listed(struct read *read, const char *failure)
{
    step(CONTAINER_OF(read, struct retry, read), failure);
}

/* A job that is about to be skipped would be missed, and then skipped for a failure that is past.
 */
static void await_skips(struct write *barrier, const char *failure)
{
    struct retry *retry = CONTAINER_OF(barrier, struct retry, write);
    struct jobs *jobs = retry->reviser.jobs;

    if (failure)
        step(retry, failure);
    else if (graph_has_outcomes(jobs->graph))
        store_write(jobs->store, barrier, WRITE_REFUSABLE, NULL, await_skips);
    else
        store_read(jobs->store, &retry->read, READ_SLOW | READ_FRESH, list_skipped, listed);
}

void admission_retry(struct admission *admission, struct revision *revision,
                     const struct caller *caller, struct matches *matches, struct spec *changes)
{
    revise_prepare(changes, dispatch_config(admission->jobs->dispatch));
    await_skips(&CLONE((struct retry){.reviser = {admission->jobs, revision, .caller = caller},
                                      .changes = changes,
                                      .matches = matches})
                     ->write,
                NULL);
}
