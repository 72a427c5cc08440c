#include "sched/lending.h"

#include "sched/caps.h"

bool worker_waits(const struct sched_worker *worker)
{
    return worker->task && worker->task->watched > 0 && !worker->ending;
}

bool sched_may_lend(const struct sched *sched)
{
    const struct sched_worker *worker;

    if (!LIST_EMPTY(&sched->offspring))
        TAILQ_FOREACH(worker, &sched->workers, link)
            if (worker_waits(worker))
                return true;
    return false;
}

struct task *class_find_awaited(const struct task_class *class, enum parent_wait least)
{
    const struct sched_hooks *hooks = class->line->pool->sched->hooks;
    struct task *task;

    if (hooks->parent_wait(class->first) >= least)
        return class->first;
    TAILQ_FOREACH_REVERSE(task, &class->by_age, task_ages, by_age)
        if (hooks->parent_wait(task) >= least)
            return task;
    return NULL;
}

static bool can_lend(const struct sched_worker *worker, const struct sched_worker *child, bool now)
{
    if (!worker->borrower)
        return !child || !child->lender;
    return worker->borrower == child || (!now && !worker->borrower->is_stuck);
}

/* A handler outlives its task, so it could never give resources back. A user's own may borrow the
 * rest: a place under the caps, and the right to start in a drain. */
static bool may_borrow(const struct sched_pool *pool)
{
    return !pool->rules.has_handler ||
           (pool->owner &&
            (pool->handler_needs.count == 0 ||
             (pool->sched->draining && (pool_counts(pool->workers).idle > 0 ||
                                        load_fits(&pool->sched->load, &pool->handler_needs)))));
}

struct loan loan_for(struct task *task, bool now)
{
    struct loan loan = {.task = task};

    if (!may_borrow(task->pool))
        return loan;
    for (struct sched_worker *child = NULL, *worker = task_parent(task);
         worker && worker_waits(worker) && can_lend(worker, child, now);
         child = worker, worker = task_parent(worker->task)) {
        if (loan.count == LENDERS_MAX)
            return (struct loan){.task = task};
        loan.lenders[loan.count++] = worker;
    }
    return loan;
}

static void add_want(struct buffer *wants, struct want want)
{
    if (want.amount > 0)
        buffer_add(wants, &want, sizeof(want));
}

void class_list_wants(const struct task_class *class, bool has_worker, struct buffer *wants)
{
    const struct task_shape *shape = class->shape;
    const struct sched_user *user = shape->user;
    const struct sched_pool *pool = class->line->pool;
    const struct budget *budget = &pool->sched->budget;
    bool has_handlers = pool->rules.has_handler && pool_counts(pool->workers).workers > 0;

    add_want(wants, (struct want){.pool = pool,
                                  .amount = 1,
                                  .used = has_worker ? 0 : INT32_MAX,
                                  .total = pool->rules.policy.max,
                                  .is_lent = true});
    FOR_EACH_DEMAND(demand, &class->request)
        add_want(wants, (struct want){demand->resource, .amount = has_handlers ? 0 : demand->amount,
                                      .used = load_of(&pool->sched->load, demand->resource),
                                      .total = demand->resource->total,
                                      .is_lent = demand->resource == budget->cpus ||
                                                 demand->resource == budget->gpus});
    for (enum cap cap = 0; cap < CAP_COUNT && user->is_capped && caps_apply(shape, pool); cap++)
        add_want(wants, (struct want){.user = user,
                                      .cap = cap,
                                      .amount = cap_wanted(&class->request, cap),
                                      .used = user->held[cap],
                                      .total = user->caps[cap],
                                      .is_lent = cap != CAP_MEMORY});
    for (size_t i = 0; i < shape->limit_count; i++)
        add_want(wants, (struct want){.limit = shape->limits[i],
                                      .amount = shape->limits[i]->most > 0,
                                      .used = (int64_t)shape->limits[i]->running,
                                      .total = (int64_t)shape->limits[i]->most,
                                      .is_lent = true});
}

int64_t want_held_by(const struct want *want, const struct sched_worker *worker)
{
    const struct task_shape *shape = worker->task->shape;

    if (want->resource)
        return amount_of(&worker->holding, want->resource);
    if (want->user)
        return shape->user == want->user && caps_apply(shape, worker->pool)
                   ? cap_amount(&worker->holding, want->cap)
                   : 0;
    for (size_t i = 0; i < shape->limit_count; i++)
        if (shape->limits[i] == want->limit)
            return 1;
    return worker->pool == want->pool;
}

static bool is_covered(const struct want *want, const struct loan *loan)
{
    for (size_t i = 0; i < loan->count && want->is_lent; i++)
        if (want_held_by(want, loan->lenders[i]) >= want->amount)
            return true;
    return false;
}

/* What one lender covers is there, whatever other loans have overdrawn. */
bool want_is_met(const struct want *want, const struct loan *loan)
{
    int64_t used = want->used;

    for (size_t i = 0; i < loan->count && want->is_lent; i++)
        used -= want_held_by(want, loan->lenders[i]);
    return is_covered(want, loan) || want->amount <= want->total - MAX(used, 0);
}

void loan_load(const struct loan *loan, struct load *load)
{
    load_copy(load, &loan->task->pool->sched->load);
    for (size_t i = 0; i < loan->count && !loan->task->pool->rules.has_handler; i++)
        load_charge(load, &loan->lenders[i]->holding, -1);
}

/* What a task takes beyond its loan must not be promised to another. */
static bool may_exceed(const struct task_class *class, struct instant now)
{
    const struct sched *sched = class->line->pool->sched;
    AUTO_PLAN struct plan plan;

    plan_init(&plan, sched, NULL, view_firm(sched, now));
    plan_promise(&plan);

    const struct promise *objection = plan_objection(&plan, class);
    return !objection || objection->class == class;
}

static bool is_enough(const struct loan *loan, const struct buffer *wants, struct instant now)
{
    const struct task_class *class = loan->task->class;
    bool exceeds = false;

    FOR_EACH_WANT(want, wants) {
        if (!want_is_met(want, loan))
            return false;
        exceeds |= want->resource && !is_covered(want, loan);
    }
    AUTO_LOAD struct load load;
    loan_load(loan, &load);
    return budget_has_devices(load.budget, &load, &class->request) &&
           (!exceeds || may_exceed(class, now));
}

/* Whatever its policy says, a pool grows within `max` when all of its tasks wait. */
static bool has_worker_for(const struct view *view, const struct task_class *class)
{
    const struct sched_pool *pool = class->line->pool;
    const struct sched_worker *worker;
    unsigned waiters = 0;

    if (plan_worker(view, class, false).action != ACTION_QUEUE)
        return true;
    TAILQ_FOREACH(worker, &pool->sched->workers, link)
        if (worker->pool == pool && worker->task) {
            if (!worker_waits(worker))
                return false;
            waiters += !worker->is_borrowed;
        }
    return waiters < pool->rules.policy.max;
}

/* A drain lets work that has begun come to its end, so it does not stop a loan. */
bool loan_suffices(const struct loan *loan, struct instant now)
{
    const struct task_class *class = loan->task->class;
    const struct sched_pool *pool = class->line->pool;
    const struct view view = view_whole(pool->sched, now);
    AUTO_BUFFER struct buffer wants = {0};

    if (pool->paused || now.steady < pool->next_start ||
        pool_counts(pool->workers).workers >= POOL_WORKERS_MAX - 1 ||
        (class->shape->preemptible && preemption_is_underway(pool->sched)))
        return false;
    class_list_wants(class, has_worker_for(&view, class), &wants);
    return is_enough(loan, &wants, now);
}

struct loan loan_find(const struct sched *sched, struct instant now)
{
    struct loan best = {0};
    struct task_class *class;

    LIST_FOREACH(class, &sched->offspring, of_offspring) {
        struct loan loan = loan_for(class->first, true);
        size_t most = loan.count;
        if (best.task && task_compare(best.task, class->first) < 0)
            continue;
        for (loan.count = 1; loan.count <= most && !loan_suffices(&loan, now);)
            loan.count++;
        if (loan.count <= most && (loan.task = class_find_awaited(class, WAITS_MAYBE)))
            best = loan;
    }
    return best;
}

void worker_set_borrowed(struct sched_worker *worker, bool borrows)
{
    int step = borrows - worker->is_borrowed;

    pool_lend(worker->pool->workers, step);
    worker->pool->preemptible_workers -= worker_is_preemptible(worker) ? step : 0;
    worker->is_borrowed = borrows;
}

void loan_begin(const struct loan *loan)
{
    struct sched_worker *borrower = loan->task->worker;

    for (size_t i = 0; i < loan->count; borrower = loan->lenders[i++]) {
        if (loan->lenders[i]->pool == loan->task->pool)
            worker_set_borrowed(loan->task->worker, true);
        borrower->lender = loan->lenders[i];
        loan->lenders[i]->borrower = borrower;
    }
}

/* Loans are not stored. A task that overdraws nothing needs none. */
void loan_adopt(struct sched_worker *worker)
{
    struct sched_worker *parent = task_parent(worker->task);
    const struct task_shape *shape = worker->task->shape;
    const struct sched_user *user = shape->user;
    bool overdraws = pool_counts(worker->pool->workers).room < 0;

    FOR_EACH_DEMAND(demand, &worker->holding)
        overdraws |=
            load_of(&worker->pool->sched->load, demand->resource) > demand->resource->total;
    for (enum cap cap = 0; cap < CAP_COUNT; cap++)
        overdraws |= user->held[cap] > user->caps[cap];
    for (size_t i = 0; i < shape->limit_count; i++)
        overdraws |=
            shape->limits[i]->most > 0 && shape->limits[i]->running > shape->limits[i]->most;
    if (parent && !parent->borrower && overdraws)
        loan_begin(&(struct loan){worker->task, {parent}, 1});
}

void loan_end(struct sched_worker *worker)
{
    struct sched_worker *heir = worker->borrower;

    while (heir && !(heir->is_borrowed && heir->pool == worker->pool))
        heir = heir->borrower;
    if (heir && !worker->is_borrowed)
        worker_set_borrowed(heir, false);
    worker_set_borrowed(worker, false);
    if (worker->lender)
        worker->lender->borrower = worker->borrower;
    if (worker->borrower)
        worker->borrower->lender = worker->lender;
    worker->lender = worker->borrower = NULL;
}
