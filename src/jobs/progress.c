/* Storing how far an unfinished job has got, and telling the observer. */
#include "jobs/life.h"
#include "store/records.h"

struct saving {
    struct write write;
    struct jobs *jobs;
    struct job *job; /* outlives this, because its end is its last write */
    int64_t id;
    struct worker *worker;
    struct progress progress;
    bool wants_record;
    struct buffer record;
};

bool jobs_are_observed(const struct jobs *jobs)
{
    return jobs->observer.data && jobs->observer.wants_records(jobs->observer.data);
}

void job_announce(const struct jobs *jobs, const struct job *job, const struct buffer *record)
{
    if (record->size > 0 && jobs->observer.data)
        jobs->observer.job_changed(jobs->observer.data, job_template(job)->user->uid, record->data);
}

static void apply_progress(struct write *write, struct db *db)
{
    struct saving *saving = CONTAINER_OF(write, struct saving, write);

    change_progress(db, saving->id, &saving->progress);
    buffer_resize(&saving->record, 0);
    if (saving->wants_record)
        record_add(db, saving->id, &saving->record);
}

void job_interrupt(struct job *job)
{
    if (!job->interruption || !phase_is_running(job->phase) || !job_worker(job))
        return;
    job->task.worker->ending = true;
    worker_cancel(job_worker(job), job->interruption >= TO_PREEMPT);
}

/* If a requeued attempt ended before the store knew why, a crash would leave the job cancelled. */
static void progress_stored(struct write *write, const char *failure)
{
    AUTO_FREE struct saving *saving = CONTAINER_OF(write, struct saving, write);

    if (!failure)
        job_announce(saving->jobs, saving->job, &saving->record);
    buffer_free(&saving->record);
    free(saving->progress.holding);
    if (saving->job->start_write == write)
        saving->job->start_write = NULL;
    if (saving->progress.interruption > TO_CANCEL)
        job_interrupt(saving->job);
    if (saving->worker)
        worker_settle(saving->worker);
}

/* A job that was left is saved only to be cancelled, which the next daemon then does. */
void job_save(struct jobs *jobs, struct job *job, double started_at, struct worker *worker)
{
    struct saving *saving = CLONE((struct saving){
        .jobs = jobs,
        .job = job,
        .id = job->task.id,
        .worker = worker,
        .progress = {job_state_of(job), job->held, job->interruption, job->task.queued_at,
                     started_at, job_holding(job)},
        .wants_record = jobs_are_observed(jobs),
    });

    job->start_write =
        job->phase == PHASE_RUNNING && !saving->progress.holding && !saving->wants_record
            ? &saving->write
            : NULL;
    store_write(jobs->store, &saving->write,
                worker || job->phase == PHASE_REQUEUEING ? 0 : WRITE_LAZY, apply_progress,
                progress_stored);
}
