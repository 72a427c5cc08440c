/* Starting a job that has a worker, and storing how far an unfinished job has got. */
#include <inttypes.h>

#include "base/log.h"
#include "jobs/internal.h"
#include "store/records.h"

struct saving {
    struct write write;
    struct job *job; /* outlives this, because its end is its last write */
    int64_t id;
    struct job_worker *worker;
    struct job_worker *starter; /* whose `start_saving` it is */
    struct progress progress;
    bool wants_record;
    struct buffer record;
};

static void apply_progress(struct write *write, struct db *db)
{
    struct saving *saving = CONTAINER_OF(write, struct saving, write);

    change_progress(db, saving->id, &saving->progress);
    buffer_resize(&saving->record, 0);
    if (saving->wants_record)
        record_add(db, saving->id, &saving->record);
}

static void progress_stored(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct saving *saving = CONTAINER_OF(write, struct saving, write);

    job_announce(saving->job, &saving->record);
    buffer_free(&saving->record);
    free(saving->progress.holding);
    if (saving->starter)
        saving->starter->start_saving = NULL;
    if (saving->worker)
        worker_settle(saving->worker->thread);
}

void job_drop_start_write(struct job_worker *worker, bool needless)
{
    struct saving *saving = TAKE(worker->start_saving);
    if (saving)
        saving->starter = NULL;
    if (saving && needless)
        store_skip(&saving->write);
}

/* A job that was left is saved only to be cancelled, which the next daemon then does. */
void job_save(struct job *job, double started_at, struct job_worker *worker)
{
    struct saving *saving = xmalloc(sizeof(*saving));
    bool cancelling = job->phase == PHASE_CANCELLING || job->phase == PHASE_LEFT;
    const char *holding = job_worker(job) ? job_worker(job)->holding : NULL;

    *saving = (struct saving){
        .job = job,
        .id = job->task.id,
        .worker = worker,
        .progress = {phase_state(job->phase), job->held, cancelling, job->task.queued_at,
                     started_at, holding ? xstrdup(holding) : NULL},
        .wants_record = job_wants_record(job, false),
    };
    if (job_worker(job))
        job_drop_start_write(job_worker(job), false);
    if (job->phase == PHASE_RUNNING && job_worker(job) && !holding && !saving->wants_record) {
        saving->starter = job_worker(job);
        saving->starter->start_saving = saving;
    }
    store_write(job->pool->jobs->store, &saving->write, worker ? 0 : WRITE_LAZY, apply_progress,
                progress_stored);
}

bool job_is_permitted(const struct job *job, struct refusal *refusal)
{
    const struct pool_config *settings = job->pool->settings;
    return permit_job(settings, settings->name, &job->profile->owner, job->profile->is_payload,
                      refusal);
}

/* Every job starts here, whatever made it ready, and under the settings that were checked here. */
void job_try_start(struct job *job)
{
    struct job_pool *pool = job->pool;
    struct job_worker *worker = job_worker(job);
    AUTO_REFUSAL struct refusal refusal = {0};

    if (job->phase != PHASE_QUEUED || pool->jobs->stopping)
        return;
    if (job->pending_writes > 0) {
        store_hurry(pool->jobs->store);
        return;
    }
    if (!job_is_permitted(job, &refusal)) {
        matches_add(&pool->jobs->denied, job->task.id, JOB_QUEUED);
        deferred_soon(pool->jobs->follow_up);
        return;
    }
    if (!worker_can_take(worker->thread)) {
        store_hurry(pool->jobs->store);
        return;
    }

    double now = wall_now();
    if (!job->wait_counted)
        histogram_add(&pool->stats.wait, now - job->task.queued_at);
    job->wait_counted = true;
    log_debug("job %" PRId64 " starts on %s/%u", job->task.id, pool->settings->name,
              worker->entry.slot);
    worker_run(worker->thread,
               &(struct assignment){pool->config, pool->settings, worker->entry.slot, job->task.id,
                                    job->attempt, worker->holding});
    job_apply(job, ON_START);
    job_save(job, now, NULL);
}
