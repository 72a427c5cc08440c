#include "jobs/explain.h"

#include <inttypes.h>

#include "base/units.h"
#include "jobs/admission/check.h"
#include "jobs/graph/gates.h"
#include "jobs/life.h"
#include "jobs/stalls.h"
#include "sched/backlog.h"

#define HOLDERS_NAMED 3

static char *text_of(const struct resource *resource, int64_t amount)
{
    return amount_text(resource->name, (double)amount / (double)resource->scale);
}

static bool has_large_gpu(const struct sched_worker *worker, int64_t memory)
{
    const struct devices *gpus = &worker->pool->sched->budget.devices[DEVICE_GPU];

    for (size_t i = 0; i < gpus->count; i++)
        if (placement_has(&worker->holding.placements[DEVICE_GPU], i) &&
            gpus->items[i].memory >= memory)
            return true;
    return false;
}

static void add_holders(const struct jobs *jobs, const struct resource *resource,
                        int64_t gpu_memory, const struct caller *viewer, struct buffer *out)
{
    const struct sched_worker *worker;
    size_t visible = 0, hidden = 0, handlers = 0;

    TAILQ_FOREACH(worker, &jobs->sched.workers, link) {
        if (amount_of(&worker->holding, resource) == 0 ||
            (gpu_memory > 0 && !has_large_gpu(worker, gpu_memory)))
            continue;
        if (worker->lasting)
            handlers++;
        else if (!dispatch_shows(jobs->dispatch, worker->task->shape->user, viewer))
            hidden++;
        else if (visible++ < HOLDERS_NAMED)
            buffer_printf(out, "%sjob %" PRId64, visible == 1 ? ", held by " : ", ",
                          worker->task->id);
    }
    if (visible > HOLDERS_NAMED)
        buffer_printf(out, " and %zu more", visible - HOLDERS_NAMED);
    if (hidden > 0)
        buffer_printf(out, "%s %zu job%s of other users", visible ? " and" : ", held by", hidden,
                      hidden == 1 ? "" : "s");
    if (handlers > 0)
        buffer_printf(out, "%s %zu warm handler%s", visible || hidden ? " and" : ", held by",
                      handlers, handlers == 1 ? "" : "s");
}

static void add_gpu_notes(const struct jobs *jobs, const struct amounts *request,
                          struct buffer *out)
{
    const struct devices *gpus = &jobs->sched.budget.devices[DEVICE_GPU];
    static const char *const causes[] = {"; a program outside the queue is computing on GPU ",
                                         "; there is no answer from GPU "};

    for (size_t is_lost = 0, count = 0; is_lost < 2; is_lost++, count = 0)
        for (const struct device *gpu = gpus->items; gpu && gpu < gpus->items + gpus->count;
             gpu++) {
            const struct card *card = cards_find(dispatch_cards(jobs->dispatch), gpu->name);
            if (card && gpu->taken && card->is_lost == is_lost &&
                gpu->memory >= request->gpu_memory.size)
                buffer_printf(out, "%s%s", count++ ? ", " : causes[is_lost], gpu->name);
        }
}

static char *explain_resources(const struct jobs *jobs, const struct job *job,
                               const struct outlook *outlook, const struct caller *viewer)
{
    const struct sched *sched = job->task.pool->sched;
    const char *subject = job_has(job, PAYLOAD) ? "a handler for it" : "it";
    const struct demand *excess = amounts_excess(outlook->request);
    struct buffer text = {0};

    if (excess) {
        AUTO_FREE char *wanted = text_of(excess->resource, excess->amount);
        AUTO_FREE char *total = text_of(excess->resource, excess->resource->total);
        return xasprintf("%s no longer fits: it needs %s, but the budget has %s", subject, wanted,
                         total);
    }
    FOR_EACH_DEMAND(demand, outlook->request) {
        if (load_covers(&sched->load, outlook->request, demand))
            continue;
        bool is_gpu = demand->resource == sched->budget.gpus;
        int64_t gpu_memory = is_gpu ? outlook->request->gpu_memory.size : 0;
        AUTO_FREE char *wanted = is_gpu && outlook->request->gpu_memory.by_memory
                                     ? xstrdup("a GPU")
                                     : text_of(demand->resource, demand->amount);
        buffer_printf(&text, "%s waits for %s", text.size ? "; it also" : subject, wanted);
        if (gpu_memory > 0)
            buffer_printf(&text, " with %s of free memory",
                          approximate_size((double)gpu_memory).text);
        add_holders(jobs, demand->resource, gpu_memory, viewer, &text);
        if (is_gpu)
            add_gpu_notes(jobs, outlook->request, &text);
    }
    if (job->task.shape->preemptible)
        buffer_add_text(&text, "; it is preemptible, and gets only what is idle");
    else if (isfinite(outlook->expected_at))
        buffer_printf(&text, "; it should start in %s",
                      approximate_duration(outlook->expected_at - instant_now().wall).text);
    else if (outlook->promised)
        buffer_add_text(&text, "; it is next, but there is no telling yet when it will start");
    else if (!outlook->has_worker)
        buffer_printf(&text, "; it also waits for a worker of pool %s",
                      job_pool(job)->settings->name);
    else
        buffer_add_text(&text, "; there is no telling yet when it will start");
    return text.data;
}

static char *explain_fault(const struct pool_state *pool)
{
    return xasprintf("pool %s is in trouble: %s", pool->settings->name, pool->fault);
}

static char *explain_pool(const struct pool_state *pool)
{
    const char *name = pool->settings->name;

    if (pool->paused)
        return xasprintf("pool %s is paused", name);
    if (pool->fault)
        return explain_fault(pool);
    return pool->overload ? xasprintf("pool %s starts nothing while %s", name, pool->overload)
                          : NULL;
}

static char *explain_limit(const struct job *job, const struct task_limit *limit,
                           const struct caller *viewer)
{
    const struct job_template *template = job_template(job);

    if (!viewer->admin && viewer->uid != template->user->uid)
        return xasprintf("at most %zu such jobs of its user's run at once", limit->most);
    for (size_t i = 0; i < template->label_count; i++)
        if (template->shape.limits[i] == limit)
            return xasprintf("at most %zu jobs with the label %s run at once%s", limit->most,
                             template_label(template, i)->text,
                             template_label(template, i)->by_admin ? ", by the admin's limit" : "");
    return xasprintf("at most %zu such hooks of a user run at once", limit->most);
}

static char *explain_worker(const struct pool_state *pool)
{
    const struct sched_pool *queue = &pool->queue.sched;
    const char *name = pool->settings->name;
    unsigned busy = pool_counts(queue->workers).busy;

    if (instant_now().steady < queue->next_start)
        return xasprintf("pool %s keeps to its start_rate (%zu queued)", name, queue->queued);
    if (pool->settings->policy.kind == POLICY_ADAPTIVE && busy < pool->settings->policy.max)
        return xasprintf(
            "every worker that pool %s may use is busy (its target is %u, limited by %s; %zu queued)",
            name, pool->adaptive.target, limit_names[pool->adaptive.limited_by], queue->queued);
    return xasprintf("every worker of pool %s is busy (%u busy, %zu queued)", name, busy,
                     queue->queued);
}

static char *explain_cap(const struct job *job, const struct outlook *outlook)
{
    const struct sched_user *user = job->task.shape->user;
    const struct budget *budget = &job->task.pool->sched->budget;
    const struct resource *resources[CAP_COUNT] = {budget->cpus, budget->memory, budget->gpus};
    const struct resource *resource = resources[outlook->cap];

    if (outlook->cap_kept_for)
        return xasprintf("the room under its user's cap (max_%s) is being kept for job %" PRId64
                         ", which goes before it",
                         resource ? resource->name : "running", outlook->cap_kept_for->id);
    if (!resource)
        return xasprintf("its user's cap (max_running) is %" PRId64 ", and %" PRId64
                         " of their jobs run",
                         user->caps[CAP_RUNNING], user->held[CAP_RUNNING]);

    AUTO_FREE char *cap = text_of(resource, user->caps[outlook->cap]);
    AUTO_FREE char *held = text_of(resource, user->held[outlook->cap]);
    AUTO_FREE char *wanted = text_of(resource, amount_of(outlook->request, resource));
    return amount_of(outlook->request, resource) > user->caps[outlook->cap]
               ? xasprintf("it no longer fits: it needs %s, but its user's cap (max_%s) is %s",
                           wanted, resource->name, cap)
               : xasprintf("it needs %s, but its user's cap (max_%s) is %s, and their jobs hold %s",
                           wanted, resource->name, cap, held);
}

/* Its pool's state, a drain or a cap; or else NULL. It takes no search. */
static char *explain_restraint(const struct jobs *jobs, const struct job *job)
{
    struct outlook outlook = sched_restraints(&job->task, instant_now().wall);
    char *reason = outlook.drained  ? drain_explain(dispatch_drain(jobs->dispatch))
                   : jobs->stopping ? xstrdup("the daemon is stopping")
                                    : explain_pool(job_pool(job));

    return reason || outlook.cap == CAP_COUNT ? reason : explain_cap(job, &outlook);
}

static char *explain_queued(const struct jobs *jobs, const struct job *job,
                            const struct caller *viewer, double *expected_at)
{
    char *reason = explain_restraint(jobs, job);
    if (reason)
        return reason;

    struct outlook outlook = sched_outlook(&job->task, instant_now());
    if (outlook.limit)
        return explain_limit(job, outlook.limit, viewer);
    *expected_at = outlook.expected_at;
    if (!outlook.fits && (outlook.has_worker || !job_has(job, PAYLOAD)))
        return explain_resources(jobs, job, &outlook, viewer);
    if (outlook.has_worker && !outlook.yields_to && outlook.preempting)
        return xstrdup("it waits for preempted jobs to end");
    if (!outlook.has_worker || !outlook.yields_to)
        return explain_worker(job_pool(job));
    return dispatch_shows(jobs->dispatch, outlook.yields_to->shape->user, viewer)
               ? xasprintf("what it needs is being kept for job %" PRId64 ", which goes before it",
                           outlook.yields_to->id)
               : xstrdup("what it needs is being kept for a job that goes before it");
}

/* Labels and paths are for the job's owner and the admin alone. */
static char *explain_waiting(const struct job *job, const struct caller *viewer)
{
    bool is_trusted = viewer->admin || viewer->uid == job_template(job)->user->uid;
    AUTO_IDS struct ids parents = {0};
    const char *label = gates_awaited(job, &(int64_t){0});

    graph_parents(job, &parents);
    if (job->held)
        return xstrdup(job->held == HELD ? "it is held until it is released"
                                         : "the admin has held it, until they release it");
    if (label)
        return is_trusted ? xasprintf("it waits for the jobs with the label \"%s\"", label)
                          : xstrdup("it waits for other jobs");
    if (parents.count > 1)
        return xasprintf("it waits for job %" PRId64 " and %zu more", parents.items[0],
                         parents.count - 1);
    if (parents.count == 1)
        return xasprintf("it waits for job %" PRId64, parents.items[0]);
    if (job->lacks_caller)
        return xstrdup("the `tpool run` that is to start it does not answer, and may be stopped");
    if (job->stall)
        return is_trusted ? stall_explain(job->stall) : xstrdup("a file that it needs is missing");
    if (job->due)
        return xasprintf("%s is due in %s", job->retried ? "its retry" : "it",
                         approximate_duration(graph_seconds_until_due(job)).text);
    return xstrdup("it is about to start");
}

char *jobs_explain(struct jobs *jobs, int64_t id, const struct caller *viewer, double *expected_at)
{
    AUTO_REFUSAL struct refusal refusal = {0};

    dispatch_settle(jobs->dispatch);
    const struct job *job = registry_find_open(jobs->registry, id);
    if (job && job_is_pending(job))
        return xasprintf("it waits in Slurm's queue, as tpool-%" PRId64, id);
    if (!job || phase_is_running(job->phase))
        return NULL;
    if (!admission_check_start(dispatch_config(jobs->dispatch), job, pool_named(job_pool(job)),
                               &refusal))
        return xasprintf("%s, so it will fail when its turn comes", refusal.message);
    if (job->task.class)
        return explain_queued(jobs, job, viewer, expected_at);

    AUTO_FREE char *reason = explain_waiting(job, viewer);
    AUTO_FREE char *drain = drain_explain(dispatch_drain(jobs->dispatch));
    return drain ? xasprintf("%s; and %s", reason, drain) : TAKE(reason);
}

char *jobs_explain_briefly(const struct jobs *jobs, int64_t id)
{
    const struct job *job = registry_find_open(jobs->registry, id);

    if (!job || job->task.class)
        return job ? explain_restraint(jobs, job) : NULL;
    if (!job->task.worker)
        return drain_explain(dispatch_drain(jobs->dispatch));
    return job_pool(job)->fault ? explain_fault(job_pool(job)) : NULL;
}
