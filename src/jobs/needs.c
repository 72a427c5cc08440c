/* Dependencies. Only a need of an unfinished job is in memory; the store has them all. */
#include <inttypes.h>

#include "jobs/internal.h"

struct need {
    LIST_ENTRY(need) of_job;
    LIST_ENTRY(need) of_parent;
    struct job *job;
    int64_t parent;
    bool strict;
};

static void skip(struct job *job, int64_t parent, enum job_state state)
{
    job_end(job, JOB_SKIPPED,
            xasprintf("it depends on job %" PRId64 ", which ended as %s", parent,
                      job_state_names[state]));
}

static void add(struct job *job, struct job *parent, bool strict)
{
    struct need *need = xmalloc(sizeof(*need));
    *need = (struct need){.job = job, .parent = parent->task.id, .strict = strict};
    LIST_INSERT_HEAD(&job->needs, need, of_job);
    LIST_INSERT_HEAD(&parent->dependents, need, of_parent);
    jobs_user(job->crew->jobs, job->task.owner)->needs++;
}

static void forget(struct need *need)
{
    jobs_user(need->job->crew->jobs, need->job->task.owner)->needs--;
    LIST_REMOVE(need, of_job);
    LIST_REMOVE(need, of_parent);
    free(need);
}

/* The rows were read in step with the writes, so a parent that they call unfinished is here. */
void needs_link(struct jobs *jobs, const struct rows *rows)
{
    for (size_t i = 0; i < rows->need_count; i++) {
        const struct need_row *row = &rows->needs[i];
        struct job *job = jobs_find_open(jobs, row->job);
        struct job *parent = jobs_find(jobs, row->parent);
        if (job && parent && !job_state_is_final(row->parent_state))
            add(job, parent, row->strict);
        else if (job && row->strict && row->parent_state != JOB_SUCCEEDED)
            skip(job, row->parent, row->parent_state);
    }
}

void needs_drop(struct job *job)
{
    struct need *need, *next;
    LIST_FOREACH_SAFE(need, &job->needs, of_job, next)
        forget(need);
}

/* A job that this end leaves free, or has skipped. */
struct affected {
    struct job *job;
};

static void resolve(struct job *parent, struct affected **affected, size_t *count)
{
    /* Each need is another job's, so skipping one job leaves the next need in place. */
    struct need *need, *next;
    LIST_FOREACH_SAFE(need, &parent->dependents, of_parent, next) {
        struct job *job = need->job;
        bool broken = need->strict && parent->state != JOB_SUCCEEDED;
        forget(need);
        if (broken)
            skip(job, parent->task.id, parent->state);
        if (LIST_EMPTY(&job->needs))
            APPEND(*affected, *count)->job = job;
    }
}

static int compare_affected(const void *left, const void *right)
{
    const struct task *a = &((const struct affected *)left)->job->task;
    const struct task *b = &((const struct affected *)right)->job->task;
    return task_compare(a, b);
}

/* A whole chain is skipped at once, without a commit or a stack frame for each link. */
void needs_resolve(struct job *parent)
{
    AUTO_FREE struct affected *affected = NULL;
    size_t count = 0;

    resolve(parent, &affected, &count);
    for (size_t i = 0; i < count; i++)
        if (affected[i].job->state == JOB_SKIPPED)
            resolve(affected[i].job, &affected, &count);

    if (count > 1)
        qsort(affected, count, sizeof(*affected), compare_affected);
    for (size_t i = 0; i < count; i++)
        job_advance(affected[i].job);
}

size_t needs_count(const struct job *job, int64_t *example)
{
    size_t count = 0;
    const struct need *need;
    LIST_FOREACH(need, &job->needs, of_job) {
        *example = need->parent;
        count++;
    }
    return count;
}
