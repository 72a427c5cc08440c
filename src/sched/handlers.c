#include "sched/handlers.h"
#include "sched/lending.h"

static bool is_spare_handler(const struct sched_worker *worker)
{
    return worker->lasting && !worker->task && !worker->entry.retired &&
           pool_counts(worker->pool->workers).workers > worker->pool->rules.policy.min;
}

void handlers_retire_for(const struct task_class *class, const struct load *now)
{
    const struct sched *sched = class->line->pool->sched;
    struct sched_worker *worker;

    if (sched->handlers == 0)
        return;

    AUTO_LOAD struct load load;
    load_copy(&load, now);
    TAILQ_FOREACH(worker, &sched->workers, link)
        if (worker->entry.retired)
            load_charge(&load, &worker->holding, -1);
    TAILQ_FOREACH(worker, &sched->workers, link)
        if (is_spare_handler(worker) && worker->pool != class->line->pool &&
            load_lacks(&load, &class->request, &worker->holding)) {
            load_charge(&load, &worker->holding, -1);
            pool_retire(worker->pool->workers, &worker->entry, RESIZE_RESOURCES);
        }
}

/* The class that could start if the spare handlers had gone, or NULL. */
static struct task_class *choose_without_spares(struct plan *plan)
{
    const struct load *load = plan->view.load;
    const struct sched_worker *worker;
    AUTO_LOAD struct load without;
    bool any = false;

    load_copy(&without, load);
    TAILQ_FOREACH(worker, &plan->sched->workers, link)
        if (is_spare_handler(worker)) {
            load_charge(&without, &worker->holding, -1);
            any = true;
        }
    plan->view.load = &without;

    struct task_class *class = any ? plan_choose(plan) : NULL;
    plan->view.load = load;
    return class;
}

void handlers_retire_wanted(struct plan *plan)
{
    struct task_class *class = plan->sched->handlers > 0 ? choose_without_spares(plan) : NULL;

    for (size_t i = 0; i < plan->promise_count; i++)
        handlers_retire_for(plan->promises[i].class, plan->view.load);
    if (class)
        handlers_retire_for(class, plan->view.load);
}

void handlers_retire_for_loans(const struct sched *sched)
{
    const struct task_class *class;

    LIST_FOREACH(class, &sched->offspring, of_offspring) {
        struct loan loan = loan_for(class->first, true);
        if (loan.count == 0 || class->line->pool->paused || !class_find_awaited(class, WAITS_MAYBE))
            continue;

        AUTO_LOAD struct load load;
        loan_load(&loan, &load);
        handlers_retire_for(class, &load);
    }
}
