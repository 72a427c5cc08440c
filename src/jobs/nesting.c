#include "jobs/nesting.h"

#include "jobs/graph/graph.h"
#include "jobs/jobs.h"
#include "jobs/life.h"

/* So many of the jobs that depend on a job are looked at. */
#define DEPENDENTS_MAX 1000

static struct task *find_task(void *registry, int64_t id)
{
    struct job *job = registry_find_open(registry, id);

    return job ? &job->task : NULL;
}

static enum parent_wait wait_for(const struct job *job, int64_t parent)
{
    const struct job_template *template = job_template(job);
    enum parent_wait wait = WAITS_NOT;
    const struct watcher *watcher;

    for (size_t i = 0; i < template->label_count; i++)
        wait = LIST_EMPTY(&template_label(template, i)->gates) ? wait : WAITS_MAYBE;
    LIST_FOREACH(watcher, &job->watchers, link)
        if (watcher->within == parent && wait != WAITS_FOR_EVER)
            wait = watcher->has_deadline ? WAITS_MAYBE : WAITS_FOR_EVER;
    return wait;
}

/* Whoever waits for a job waits for the jobs that it depends on, too. */
static enum parent_wait parent_wait(struct task *task)
{
    struct registry *registry = task->pool->sched->host;
    enum parent_wait wait = WAITS_NOT;
    AUTO_IDS struct ids ids = {0};

    ids_add(&ids, task->id);
    for (size_t i = 0; i < ids.count && wait != WAITS_FOR_EVER; i++) {
        const struct job *job = registry_find_open(registry, ids.items[i]);
        if (!job)
            continue;
        wait = MAX(wait, wait_for(job, task->shape->parent));
        graph_children(job, &ids, DEPENDENTS_MAX);
    }
    return ids.count == DEPENDENTS_MAX ? MAX(wait, WAITS_MAYBE) : wait;
}

void jobs_list_waiters(const struct jobs *jobs, int64_t id, struct ids *waiters)
{
    const struct watcher *watcher;

    ids_add(waiters, id);
    for (size_t i = 0; i < waiters->count; i++) {
        const struct job *job = registry_find_open(jobs->registry, waiters->items[i]);
        if (!job)
            continue;
        graph_children(job, waiters, DEPENDENTS_MAX);
        LIST_FOREACH(watcher, &job->watchers, link)
            if (watcher->within && !watcher->has_deadline && !ids_have(waiters, watcher->within))
                ids_add(waiters, watcher->within);
    }
}

void nesting_attach(struct sched *sched, struct registry *registry)
{
    static const struct sched_hooks hooks = {find_task, parent_wait};

    sched->hooks = &hooks;
    sched->host = registry;
}
