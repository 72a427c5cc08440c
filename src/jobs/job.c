/* The jobs that are in memory, their phases, and the counts that follow those. */
#include <assert.h>

#include "jobs/internal.h"

static int compare_ids(const struct job *a, const struct job *b)
{
    return COMPARE(a->task.id, b->task.id);
}

RB_GENERATE_INTERNAL(job_tree, job, by_id, compare_ids, UNUSED static)

struct job *jobs_find(struct jobs *jobs, int64_t id)
{
    struct job key;
    key.task.id = id;
    return RB_FIND(job_tree, &jobs->by_id, &key);
}

struct job *jobs_find_open(struct jobs *jobs, int64_t id)
{
    struct job *job = jobs_find(jobs, id);
    return job && phase_is_open(job->phase) ? job : NULL;
}

struct job *jobs_find_after(struct jobs *jobs, int64_t id)
{
    struct job key;
    key.task.id = id + 1;
    return RB_NFIND(job_tree, &jobs->by_id, &key);
}

/* `step` is 1 to count the job in, and SIZE_MAX to count it out. */
static void count(const struct job *job, size_t step)
{
    struct job_pool *pool = job->pool;

    if (job->phase != PHASE_ABSENT)
        pool->references += step;
    if (!phase_is_open(job->phase))
        return;
    pool->unfinished += step;
    pool->waiting += job->phase == PHASE_WAITING ? step : 0;
    pool->jobs->running += job->phase == PHASE_RUNNING || job->phase == PHASE_CANCELLING ? step : 0;
    job->profile->user->unfinished += step;
    for (size_t i = 0; i < job->profile->label_count; i++)
        job->profile->labels[i]->unfinished += step;
}

void job_apply(struct job *job, enum job_event event)
{
    enum phase next = phase_after(job->phase, event);

    assert(next != PHASE_COUNT);
    count(job, SIZE_MAX);
    job->phase = (uint8_t)next;
    count(job, 1);
}

void job_take_row(struct job *job, struct job_pool *pool, const struct job_row *row)
{
    struct profile *before = job->profile;

    count(job, SIZE_MAX);
    job->pool = pool;
    job->profile = profile_get(pool->jobs, row);
    count(job, 1);
    profile_put(pool->jobs, before);
    job->task.priority = (int32_t)spec_number(&row->spec, FIELD_PRIORITY);
    job_set_due(job, row->due_at, row->due_by_wall_clock);
}

/* A job that is retried may still be here for its watchers. */
static struct job *find_or_add(struct jobs *jobs, int64_t id)
{
    struct job *job = xcalloc(1, sizeof(*job));
    job->task.id = id;

    struct job *watched = RB_INSERT(job_tree, &jobs->by_id, job);
    if (watched)
        free(job);
    return watched ? watched : job;
}

struct job *job_load(struct job_pool *pool, const struct job_row *row)
{
    struct job *job = find_or_add(pool->jobs, row->id);

    job->task.owner = row->uid;
    job_take_row(job, pool, row);
    job_apply(job, ON_LOAD);
    if (row->state == JOB_QUEUED || row->state == JOB_RUNNING)
        job_apply(job, row->state == JOB_QUEUED ? ON_READY : ON_ADOPT);
    if (row->state == JOB_RUNNING && row->cancelling)
        job_apply(job, ON_CANCEL);
    job->task.queued_at = row->queued_at;
    job->attempt = row->attempt;
    job->retried = row->retried;
    job->memory_floor = (float)row->memory_floor;
    job->held = row->held;
    job->has_output = job->wait_counted = job->uneventful = false;
    job->pending_writes++;
    return job;
}

struct job *job_load_finished(struct jobs *jobs, int64_t id, enum job_state state)
{
    struct job *job = find_or_add(jobs, id);

    job->pool = TAILQ_FIRST(&jobs->pools);
    job->final_state = (uint8_t)state;
    job_apply(job, ON_PIN);
    return job;
}

void job_free_if_unused(struct job *job)
{
    struct jobs *jobs = job->pool->jobs;

    if (job->phase < PHASE_FINISHED || job->pending_writes > 0 || !LIST_EMPTY(&job->watchers))
        return;
    if (job->phase == PHASE_CLEANED) {
        matches_add(&jobs->cleaned, job->task.id, job->final_state);
        deferred_soon(jobs->follow_up);
    }
    job_apply(job, ON_FREE);
    RB_REMOVE(job_tree, &jobs->by_id, job);
    profile_put(jobs, job->profile);
    free(job);
}
