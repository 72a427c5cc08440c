#include "sched/deadlock.h"

static bool never_gives_back(const struct sched_worker *worker)
{
    const struct sched_pool *pool = worker->pool;

    return (worker->is_stuck && !worker_is_preemptible(worker)) ||
           (worker->lasting && !worker->entry.retired &&
            pool_counts(pool->workers).workers <= pool->rules.policy.min);
}

/* There may be GPUs enough in all, but too small, or split among shares. */
static bool lacks_cards(const struct sched *sched, const struct loan *loan)
{
    const struct devices *gpus = &sched->budget.devices[DEVICE_GPU];
    const struct amounts *request = &loan->task->class->request;
    AUTO_LOAD struct load stuck = {.budget = &sched->budget};
    const struct sched_worker *worker;

    for (size_t i = 0; i < gpus->count; i++)
        if (gpus->items[i].taken)
            return false;
    TAILQ_FOREACH(worker, &sched->workers, link)
        if (never_gives_back(worker))
            load_charge(&stuck, &worker->holding, 1);
    for (size_t i = 0; i < loan->count; i++)
        if (never_gives_back(loan->lenders[i]))
            load_charge(&stuck, &loan->lenders[i]->holding, -1);
    return budget_has_devices(&sched->budget, NULL, request) &&
           !budget_has_devices(&sched->budget, &stuck, request);
}

/* What the class would lack if only the stuck tasks were left; its `amount` is 0 if nothing. */
static struct want find_lack(const struct sched *sched, const struct task_class *class)
{
    struct loan loan = loan_for(class->first, false);
    bool can_preempt = task_can_preempt(class->first);
    const struct sched_worker *worker;
    AUTO_BUFFER struct buffer wants = {0};

    class_list_wants(class, false, &wants);
    FOR_EACH_WANT(want, &wants) {
        int64_t kept = want->resource ? want->resource->kept : 0;
        want->used = kept;
        TAILQ_FOREACH(worker, &sched->workers, link)
            if (worker->is_stuck && !(want->pool && worker->is_borrowed) &&
                !(kept && worker->lasting) &&
                !(can_preempt && !want->limit && worker_is_preemptible(worker)))
                want->used += want_held_by(want, worker);
        /* A budget that is too small may only have yet to find its GPUs. */
        if (!(want->resource && want->amount > want->total) && want->total > 0 &&
            (!want_is_met(want, &loan) ||
             (want->resource == sched->budget.gpus && lacks_cards(sched, &loan))))
            return *want;
    }
    return (struct want){0};
}

/* Greater is better: failing the child of a task that holds none of it would free nothing. */
static int compare_deadlocks(const struct deadlock *a, const struct deadlock *b)
{
    bool a_holds = want_held_by(&a->lack, task_parent(a->task)) > 0,
         b_holds = want_held_by(&b->lack, task_parent(b->task)) > 0;

    return a_holds != b_holds ? COMPARE(a_holds, b_holds)
                              : COMPARE(a->task->shape->parent, b->task->shape->parent);
}

/* Marks the workers that wait for one that is stuck, or for a task that the stuck ones keep queued.
 */
static struct deadlock find_blocked(struct sched *sched)
{
    struct deadlock best = {0};
    struct sched_worker *worker, *parent;
    struct task_class *class;

    TAILQ_FOREACH(worker, &sched->workers, link)
        worker->blocked_by = BLOCKED_BY_NOTHING;
    TAILQ_FOREACH(worker, &sched->workers, link)
        if (worker->is_stuck && (parent = task_parent(worker->task)) &&
            sched->hooks->parent_wait(worker->task) == WAITS_FOR_EVER)
            parent->blocked_by = BLOCKED_BY_RUNNING;
    LIST_FOREACH(class, &sched->offspring, of_offspring) {
        if (!(parent = task_parent(class->first)) || !parent->is_stuck ||
            parent->blocked_by == BLOCKED_BY_RUNNING)
            continue;

        struct deadlock found = {.lack = find_lack(sched, class)};
        if (found.lack.amount == 0 || !(found.task = class_find_awaited(class, WAITS_FOR_EVER)))
            continue;
        parent->blocked_by = BLOCKED_BY_QUEUED;
        if (!best.task || compare_deadlocks(&found, &best) > 0)
            best = found;
    }
    return best;
}

/* A task whose borrower runs has no need yet of another child. */
static bool has_idle_waiter(const struct sched *sched)
{
    const struct task_class *class;

    LIST_FOREACH(class, &sched->offspring, of_offspring) {
        const struct sched_worker *parent = task_parent(class->first);
        if (parent && worker_waits(parent) && !parent->borrower)
            return true;
    }
    return false;
}

/* All that wait are taken to be stuck, and then cleared until each that is left has a cause. */
struct deadlock deadlock_find(struct sched *sched)
{
    struct deadlock found = {0};
    struct sched_worker *worker;
    bool goes_on = sched_may_lend(sched) && has_idle_waiter(sched);

    if (goes_on)
        TAILQ_FOREACH(worker, &sched->workers, link)
            worker->is_stuck = worker_waits(worker);
    while (goes_on) {
        found = find_blocked(sched);
        goes_on = false;
        TAILQ_FOREACH(worker, &sched->workers, link)
            if (worker->is_stuck && worker->blocked_by == BLOCKED_BY_NOTHING) {
                worker->is_stuck = false;
                goes_on = true;
            }
    }
    return found;
}

struct want deadlock_between(const struct task *task, const struct sched_worker *worker)
{
    AUTO_BUFFER struct buffer wants = {0};

    class_list_wants(task->class, true, &wants);
    FOR_EACH_WANT(want, &wants)
        if (!want->is_lent && want_held_by(want, worker) > 0 &&
            want->amount > want->total - want_held_by(want, worker))
            return *want;
    return (struct want){0};
}
