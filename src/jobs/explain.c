/* Why a job is not running yet. */
#include "jobs/internal.h"

#include <inttypes.h>
#include <math.h>

#include "base/units.h"

#define HOLDERS_NAMED 3

static char *text_of(const struct resource *resource, int64_t amount)
{
    return amount_text(resource->name, (double)amount / (double)resource->scale);
}

static void add_holders(const struct jobs *jobs, const struct resource *resource, int64_t viewer,
                        struct buffer *out)
{
    const struct grant *grant;
    size_t visible = 0, hidden = 0, handlers = 0;

    TAILQ_FOREACH(grant, &jobs->sched.grants, link) {
        if (request_amount(&grant->request, resource) == 0)
            continue;
        if (!grant->task)
            handlers++;
        else if (viewer != ANY_USER && viewer != grant->task->owner)
            hidden++;
        else if (visible++ < HOLDERS_NAMED)
            buffer_printf(out, "%sjob %" PRId64, visible == 1 ? ", held by " : ", ",
                          grant->task->id);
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

/* The reason is NULL if all that it asks for is free. */
static struct explanation explain_resources(struct jobs *jobs, const struct task *task,
                                            const char *subject, int64_t viewer)
{
    struct outlook outlook = sched_outlook(&jobs->sched, task, wall_now());
    const struct demand *lacking = request_excess(outlook.request);
    struct buffer text = {0};

    if (lacking) {
        AUTO_FREE char *wanted = text_of(lacking->resource, lacking->amount);
        AUTO_FREE char *total = text_of(lacking->resource, lacking->resource->total);
        return (struct explanation){
            xasprintf("%s no longer fits: it needs %s, but the budget has %s", subject, wanted,
                      total),
            INFINITY};
    }
    for (size_t i = 0; i < outlook.request->count; i++) {
        lacking = &outlook.request->demands[i];
        if (budget_covers(&jobs->sched.budget, lacking))
            continue;
        AUTO_FREE char *wanted = text_of(lacking->resource, lacking->amount);
        buffer_printf(&text, "%s waits for %s", text.size ? "; it also" : subject, wanted);
        add_holders(jobs, lacking->resource, viewer, &text);
    }
    if (text.size > 0 && isinf(outlook.fits_at))
        buffer_add_text(&text, "; there is no telling yet when it will start");
    else if (text.size > 0)
        buffer_printf(&text, "; it should start in %s%s",
                      approximate_duration(outlook.fits_at - wall_now()).text,
                      outlook.is_first ? "" : " at the soonest");
    return (struct explanation){text.data, text.data ? outlook.fits_at : INFINITY};
}

static char *explain_pool(const struct job_pool *pool)
{
    const char *name = pool->settings->name;

    if (pool->jobs->stopping)
        return xstrdup("the daemon is stopping");
    if (pool->paused)
        return xasprintf("pool %s is paused", name);
    if (pool->fault)
        return xasprintf("pool %s is in trouble: %s", name, pool->fault);
    return pool->overload ? xasprintf("pool %s starts nothing while %s", name, pool->overload)
                          : NULL;
}

static char *explain_turn(const struct job *job)
{
    const struct job_pool *pool = job->pool;
    struct pool_counts counts = pool_counts(pool->lists);
    const struct job_label *label = labels_at_limit(job->profile);

    if (label)
        return xasprintf("at most %zu jobs with the label %s run at once", label->limit,
                         label->text);
    if (monotonic_now() < pool->next_start)
        return xasprintf("pool %s keeps to its start_rate (%zu queued)", pool->settings->name,
                         counts.queued);
    if (job->task.class && pool_has_worker_for(pool->lists, &job->task, false))
        return xstrdup("what it needs is being kept for a job that goes before it");
    if (pool->settings->policy.kind == POLICY_ADAPTIVE && counts.busy < pool->settings->policy.max)
        return xasprintf(
            "every worker that pool %s may use is busy (its target is %u, limited by %s; %zu queued)",
            pool->settings->name, pool->adaptive.target, limit_names[pool->adaptive.limited_by],
            counts.queued);
    return xasprintf("every worker of pool %s is busy (%u busy, %zu queued)", pool->settings->name,
                     counts.busy, counts.queued);
}

static struct explanation explain_queued(const struct job *job, int64_t viewer)
{
    struct job_pool *pool = job->pool;
    struct explanation explanation = {explain_pool(pool), INFINITY};

    if (!explanation.reason && job->task.class && !labels_at_limit(job->profile))
        explanation = explain_resources(pool->jobs, &job->task, "it", viewer);
    if (!explanation.reason && pool->worker_request.class && pool_wants_worker(pool->lists))
        explanation =
            explain_resources(pool->jobs, &pool->worker_request, "a handler for it", viewer);
    return explanation.reason ? explanation : (struct explanation){explain_turn(job), INFINITY};
}

static char *explain_waiting(const struct job *job)
{
    int64_t parent;
    size_t parents = dependencies_count(job, &parent);

    if (job->held)
        return xstrdup("it is held until it is released");
    if (parents > 1)
        return xasprintf("it waits for job %" PRId64 " and %zu more", parent, parents - 1);
    if (parents == 1)
        return xasprintf("it waits for job %" PRId64, parent);
    if (job->due && job->profile->user->lookup_failure)
        return xstrdup(job->profile->user->lookup_failure);
    if (job->due)
        return xasprintf("%s is due in %s", job->retried ? "its retry" : "it",
                         approximate_duration(job_seconds_until_due(job)).text);
    return xstrdup("it is about to start");
}

struct explanation jobs_explain(struct jobs *jobs, int64_t id, int64_t viewer)
{
    const struct job *job = jobs_find_open(jobs, id);
    AUTO_REFUSAL struct refusal refusal = {0};

    if (!job || phase_is_running(job->phase))
        return (struct explanation){NULL, INFINITY};
    if (!job_is_permitted(job, &refusal))
        return (struct explanation){
            xasprintf("%s, so it will fail when its turn comes", refusal.message), INFINITY};
    return job_is_enqueued(job) ? explain_queued(job, viewer)
                                : (struct explanation){explain_waiting(job), INFINITY};
}

bool jobs_is_constrained(struct jobs *jobs, int64_t id)
{
    const struct job *job = jobs_find_open(jobs, id);
    return job && job_is_enqueued(job) &&
           (job->task.class || job->pool->worker_request.class || job->pool->overload);
}
