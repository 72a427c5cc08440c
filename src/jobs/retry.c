/* Running finished jobs again. The store reopens them, and they are then loaded like any other. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "jobs/internal.h"
#include "jobs/revise.h"

#define JOBS_PER_STEP 256

struct retry {
    struct write write;
    struct jobs *jobs;
    struct revision *revision;
    const struct caller *caller;
    const struct matches *matches;
    size_t next, end;

    struct buffer open_pools; /* names, as strings */
    struct rows rows;
    size_t reopened;
    struct refusal passed_over;
};

static bool is_open(const struct retry *retry, const char *pool)
{
    FOR_EACH_STRING(name, &retry->open_pools)
        if (strcmp(name, pool) == 0)
            return true;
    return false;
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* A job whose state has changed since it was matched was already brought back with its parent. */
static void apply_step(struct write *write, struct db *db)
{
    struct retry *retry = CONTAINER_OF(write, struct retry, write);
    AUTO_FREE int64_t *ids = NULL;
    size_t count = 0;

    for (size_t i = retry->next; i < retry->end; i++) {
        const struct match *match = &retry->matches->items[i];
        struct job_row row;
        if (!job_state_is_final(match->state) || !row_read(db, match->id, &row))
            continue;
        if (!is_open(retry, row.pool)) {
            refuse(&retry->passed_over, ERROR_DENIED,
                   "job %" PRId64 " is of pool %s, which is gone or does not allow you", row.id,
                   row.pool);
            continue;
        }
        retry->reopened++;
        if (row.state != match->state)
            continue;
        change_reopen(db, row.id, 0, NAN);
        *APPEND(ids, count) = row.id;
        change_reopen_skipped(db, row.id, &ids, &count);
    }
    if (count > 0)
        qsort(ids, count, sizeof(*ids), compare_ids);
    for (size_t i = 0; i < count; i++)
        rows_add_job(db, ids[i], &retry->rows);
}

static void step(struct retry *retry);

static void step_stored(struct write *write, const char *failure)
{
    struct retry *retry = CONTAINER_OF(write, struct retry, write);
    AUTO_ROWS struct rows rows = retry->rows;
    retry->rows = (struct rows){0};

    if (failure) {
        refuse_for_storage(&retry->revision->refusal, failure);
    } else {
        retry->revision->count = retry->reopened;
        jobs_load(retry->jobs, &rows);
        jobs_open_gates(retry->jobs, &rows);
    }
    retry->next = retry->end;
    step(retry);
}

static void finish(struct retry *retry)
{
    struct revision *revision = retry->revision;
    if (retry->passed_over.error && revision->count == 0 && !revision->refusal.error)
        refuse(&revision->refusal, retry->passed_over.error, "%s", retry->passed_over.message);
    refusal_clear(&retry->passed_over);
    buffer_free(&retry->open_pools);
    free(retry);
    revision->done(revision);
}

static void step(struct retry *retry)
{
    struct jobs *jobs = retry->jobs;
    struct refusal *refusal = &retry->revision->refusal;
    if (refusal->error || retry->next == retry->matches->count ||
        !jobs_within_quota(jobs, retry->caller->uid, 0, refusal)) {
        finish(retry);
        return;
    }
    size_t room = (size_t)jobs->config->daemon.max_jobs_per_user -
                  jobs_user(jobs, retry->caller->uid)->unfinished;
    retry->end = MIN(retry->next + MIN(room, JOBS_PER_STEP), retry->matches->count);
    store_write(jobs->store, &retry->write, WRITE_REFUSABLE, apply_step, step_stored);
}

void jobs_retry(struct jobs *jobs, struct revision *revision, const struct caller *caller,
                const struct matches *matches)
{
    struct retry *retry = xmalloc(sizeof(*retry));
    *retry =
        (struct retry){.jobs = jobs, .revision = revision, .caller = caller, .matches = matches};
    for (size_t i = 0; i < jobs->config->pool_count; i++)
        if (config_allows(&jobs->config->pools[i], caller))
            buffer_add_string(&retry->open_pools, jobs->config->pools[i].name);
    step(retry);
}
