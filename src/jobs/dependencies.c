/* Dependencies. Only those on unfinished jobs are in memory; the store has them all. */
#include "jobs/internal.h"

struct dependency {
    LIST_ENTRY(dependency) of_job;
    LIST_ENTRY(dependency) of_parent;
    struct job *job;
    int64_t parent;
    bool strict;
};

static void add(struct job *job, struct job *parent, bool strict)
{
    struct dependency *dependency = xmalloc(sizeof(*dependency));
    *dependency = (struct dependency){.job = job, .parent = parent->task.id, .strict = strict};
    LIST_INSERT_HEAD(&job->dependencies, dependency, of_job);
    LIST_INSERT_HEAD(&parent->dependents, dependency, of_parent);
    job->profile->user->dependencies++;
}

static void forget(struct dependency *dependency)
{
    dependency->job->profile->user->dependencies--;
    LIST_REMOVE(dependency, of_job);
    LIST_REMOVE(dependency, of_parent);
    free(dependency);
}

static void add_resolution(struct job *job, int64_t failed_parent, enum job_state parent_state)
{
    struct jobs *jobs = job->pool->jobs;

    job->pending_writes++;
    jobs->skips_pending += failed_parent != 0;
    *APPEND(jobs->resolutions, jobs->resolution_count) =
        (struct resolution){job, failed_parent, parent_state};
}

/* The rows were read in step with the writes, so a parent that they call unfinished is here. */
void dependencies_link(struct jobs *jobs, const struct rows *rows)
{
    int64_t skipped = 0;

    for (size_t i = 0; i < rows->dependency_count; i++) {
        const struct dependency_row *row = &rows->dependencies[i];
        struct job *job = row->job == skipped ? NULL : jobs_find_open(jobs, row->job);
        struct job *parent = jobs_find(jobs, row->parent);
        if (job && parent && !job_state_is_final(row->parent_state)) {
            add(job, parent, row->strict);
        } else if (job && row->strict) {
            add_resolution(job, row->parent, row->parent_state);
            skipped = row->job;
        }
    }
}

void dependencies_drop(struct job *job)
{
    struct dependency *dependency, *next;
    LIST_FOREACH_SAFE(dependency, &job->dependencies, of_job, next)
        forget(dependency);
}

static int compare_resolutions(const void *a, const void *b)
{
    return task_compare(&((const struct resolution *)a)->job->task,
                        &((const struct resolution *)b)->job->task);
}

void dependencies_resolve(struct job *parent)
{
    struct jobs *jobs = parent->pool->jobs;
    size_t first = jobs->resolution_count;
    struct dependency *dependency, *next;

    LIST_FOREACH_SAFE(dependency, &parent->dependents, of_parent, next) {
        struct job *job = dependency->job;
        bool broken = dependency->strict && parent->final_state != JOB_SUCCEEDED;
        forget(dependency);
        if (broken || LIST_EMPTY(&job->dependencies))
            add_resolution(job, broken ? parent->task.id : 0, parent->final_state);
    }
    if (jobs->resolution_count > first + 1)
        qsort(jobs->resolutions + first, jobs->resolution_count - first, sizeof(struct resolution),
              compare_resolutions);
}

size_t dependencies_count(const struct job *job, int64_t *example)
{
    size_t count = 0;
    const struct dependency *dependency;

    LIST_FOREACH(dependency, &job->dependencies, of_job) {
        *example = dependency->parent;
        count++;
    }
    return count;
}
