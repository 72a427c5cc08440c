#include "sched/outlook.h"

#include "sched/caps.h"
#include "sched/preemption.h"

bool sched_is_constrained(const struct task *task)
{
    return task->class->request.count > 0 || shape_limit_reached(task->shape) ||
           task->shape->user->is_capped || task->pool->sched->draining ||
           (!task->pool->paused && pool_counts(task->pool->workers).room > 0);
}

bool sched_is_wanted(const struct sched *sched, const struct resource *resource)
{
    const struct sched_pool *pool;
    struct line *line;

    TAILQ_FOREACH(pool, &sched->pools, link) {
        if (pool->paused)
            continue;
        if (pool_counts(pool->workers).shortfall > 0 &&
            amount_of(&pool->handler_needs, resource) > 0)
            return true;
        SLIST_FOREACH(line, &pool->lines, link)
            if (node_summary(&line->node)->tasks > 0 && amount_of(&line->resources, resource) > 0)
                return true;
    }
    return false;
}

struct outlook sched_restraints(const struct task *task, double now)
{
    const struct task_class *class = task->class, *kept = caps_kept_for(class);
    struct outlook outlook = {
        .drained = !drain_permits(class->line, now, class->timeout),
        .limit = shape_limit_reached(task->shape),
        .cap = caps_passed(class, &class->request, NULL),
        .request = &class->request,
        .expected_at = INFINITY,
    };

    if (outlook.cap == CAP_COUNT &&
        (outlook.cap = caps_passed(class, &class->request, kept)) != CAP_COUNT)
        outlook.cap_kept_for = kept->first;
    return outlook;
}

/* A promise that has been missed rests on guesses, so its time is not passed on. */
struct outlook sched_outlook(const struct task *task, struct instant now)
{
    const struct task_class *class = task->class;
    const struct sched *sched = task->pool->sched;
    struct outlook outlook = sched_restraints(task, now.wall);
    AUTO_PLAN struct plan plan;

    plan_init(&plan, sched, NULL, view_firm(sched, now));
    plan_promise(&plan);
    if (task->shape->preemptible)
        plan_turn_to_preemptible(&plan, view_whole(sched, now));
    const struct promise *objection = plan_objection(&plan, class);
    outlook.fits = plan_fits(&plan.view, class->line, &class->request);
    outlook.has_worker = plan_worker(&plan.view, class, false).action != ACTION_QUEUE;
    outlook.yields_to = objection ? objection->class->first : NULL;
    outlook.preempting = preemption_is_underway(sched);
    for (const struct promise *promise = plan.promises;
         promise < plan.promises + plan.promise_count; promise++)
        if (promise->class->first == task) {
            outlook.promised = true;
            outlook.expected_at = promise->missed || promise->is_guess || promise->behind_waiter
                                      ? INFINITY
                                      : promise->at;
        }
    return outlook;
}

static void add_once(struct buffer *tasks, const struct task_class *class)
{
    for (size_t at = 0; class && at < tasks->size; at += sizeof(struct task *))
        if (memcmp(tasks->data + at, &class->first, sizeof(struct task *)) == 0)
            return;
    if (class)
        buffer_add(tasks, &class->first, sizeof(struct task *));
}

void sched_list_next(const struct sched *sched, struct instant now, struct buffer *tasks)
{
    const struct sched_pool *pool;
    AUTO_PLAN struct plan plan;

    plan_init(&plan, sched, NULL, view_firm(sched, now));
    plan_promise(&plan);
    for (size_t i = 0; i < plan.contender_count; i++)
        add_once(tasks, plan.contenders[i].class);
    TAILQ_FOREACH(pool, &sched->pools, link)
        if (!pool->paused && !pool->rules.exempt)
            add_once(tasks, plan_next_at_worker(&plan, pool));
}

/* Makes the promises as if the worker's task ran for just so long. */
static void plan_until(struct plan *plan, const struct sched_worker *worker, double run_time,
                       struct instant now)
{
    plan_init(plan, worker->pool->sched, NULL, view_firm(worker->pool->sched, now));
    plan->view.timed = worker;
    plan->view.run_time = run_time;
    plan_promise(plan);
}

const struct task *sched_delayed_by(const struct task *task, double timeout, struct instant now)
{
    AUTO_PLAN struct plan before;
    AUTO_PLAN struct plan after;

    plan_until(&before, task->worker, task->worker->timeout, now);
    plan_until(&after, task->worker, timeout, now);
    for (size_t i = 0; i < before.promise_count; i++) {
        bool kept = false;
        for (size_t j = 0; j < after.promise_count; j++)
            kept |= after.promises[j].class == before.promises[i].class &&
                    after.promises[j].at <= before.promises[i].at;
        if (!kept)
            return before.promises[i].class->first;
    }
    return NULL;
}
