#include "sched/sched.h"

#include "sched/backlog.h"
#include "sched/caps.h"
#include "sched/handlers.h"
#include "sched/lending.h"
#include "sched/preemption.h"

/* The order of users whose tasks are running is brought up to date so often. */
#define RANK_INTERVAL 0.1

void sched_init(struct sched *sched)
{
    *sched = (struct sched){.pools = TAILQ_HEAD_INITIALIZER(sched->pools),
                            .workers = TAILQ_HEAD_INITIALIZER(sched->workers)};
    sched->load.budget = sched->firm_load.budget = &sched->budget;
    budget_init(&sched->budget);
    estimates_init(&sched->estimates);
}

void sched_free(struct sched *sched)
{
    load_free(&sched->load);
    load_free(&sched->firm_load);
    budget_free(&sched->budget);
    estimates_free(&sched->estimates);
}

void sched_review_budget(struct sched *sched)
{
    backlog_review(sched, NULL);
}

void sched_add_user(struct sched *sched, struct sched_user *user, uint32_t uid)
{
    *user = (struct sched_user){.usage.uid = uid,
                                .rank = -INFINITY,
                                .weight = 1,
                                .caps = {NO_CAP, NO_CAP, NO_CAP, NO_CAP},
                                .classes = TAILQ_HEAD_INITIALIZER(user->classes)};
    SLIST_INSERT_HEAD(&sched->users, user, link);
}

void sched_restore_usage(struct sched_user *user, const struct user_usage *usage)
{
    user->usage = *usage;
    backlog_rank(user);
}

void sched_set_caps(struct sched_user *user, const int64_t caps[CAP_COUNT], double weight)
{
    struct task_class *class;

    if (memcmp(user->caps, caps, sizeof(user->caps)) == 0 && user->weight == weight)
        return;
    memcpy(user->caps, caps, sizeof(user->caps));
    user->weight = weight;
    user->is_capped = false;
    for (enum cap cap = 0; cap < CAP_COUNT; cap++)
        user->is_capped |= caps[cap] != NO_CAP;
    TAILQ_FOREACH(class, &user->classes, of_user)
        class_renew_estimates(class);
    backlog_rank(user);
}

void sched_set_limit(struct sched_user *user, struct task_limit *limit, size_t most)
{
    bool regroups = (most > 0) != (limit->most > 0);

    limit->most = most;
    if (regroups && user)
        backlog_review_limit(user, limit);
    backlog_apply_limit(limit);
}

void sched_add_pool(struct sched *sched, struct sched_pool *pool, const struct pool_hooks *hooks,
                    void *host)
{
    *pool = (struct sched_pool){.sched = sched, .workers = pool_new(hooks, host)};
    TAILQ_INSERT_TAIL(&sched->pools, pool, link);
}

bool sched_set_rules(struct sched_pool *pool, const struct pool_rules *rules, struct instant now)
{
    struct pool_rules old = pool->rules;
    bool needs_changed =
        old.needs && (!needs_equal(old.needs, rules->needs) || old.remote != rules->remote ||
                      (old.has_handler != rules->has_handler && needs_any(rules->needs)));

    pool->rules = *rules;
    pool->next_start = MIN(pool->next_start, now.steady + rules->start_interval);
    amounts_clear(&pool->handler_needs);
    if (rules->has_handler)
        shape_request(NULL, pool, &pool->handler_needs);
    pool_configure(pool->workers, &rules->policy, now.steady);
    if (needs_changed || old.timeout != rules->timeout || old.has_handler != rules->has_handler)
        backlog_review(pool->sched, pool);
    return needs_changed && (old.has_handler || rules->has_handler);
}

void sched_remove_pool(struct sched_pool *pool)
{
    struct line *line, *next;

    pool_free(pool->workers);
    SLIST_FOREACH_SAFE(line, &pool->lines, link, next)
    free(line);
    TAILQ_REMOVE(&pool->sched->pools, pool, link);
}

/* Idle workers beside tasks that wait for the budget are of no use to those. */
void sched_tick(struct sched_pool *pool, struct instant now)
{
    struct line *line;
    size_t queued = 0;

    SLIST_FOREACH(line, &pool->lines, link)
        if (line->resources.count == 0 || pool->rules.has_handler)
            queued += node_summary(&line->node)->tasks;
    pool_tick(pool->workers, queued, now.steady);
    pool->sched->claims_stand = false;
}

void sched_enqueue(struct task *task)
{
    task->pool->sched->claims_stand &= task->shape->preemptible;
    backlog_add(task);
}

bool sched_confirm(struct task *task)
{
    if (task->class)
        task->class->provisional -= task->provisional;
    task->provisional = task->pool->sched->claims_stand = false;
    return task->class && task->pool->sched->preemptible > 0;
}

static void add_shares(struct sched_user *user, double shares, double now)
{
    usage_advance(&user->usage, user->shares, now);
    /* Rounding must not leave a trace that counts as use. */
    user->shares = user->shares + shares < 1e-12 ? 0 : user->shares + shares;
    user->changed |= shares != 0;
    backlog_rank(user);
}

/* The worker's `holding` has its devices. */
static void charge(struct sched_worker *worker, struct sched_pool *pool, bool lasting)
{
    worker->pool = pool;
    worker->lasting = lasting;
    pool->sched->handlers += lasting;
    load_charge(&pool->sched->load, &worker->holding, 1);
    load_charge(&pool->sched->firm_load, &worker->holding, 1);
    TAILQ_INSERT_TAIL(&pool->sched->workers, worker, link);
}

/* It gets devices that are free in that load. */
static void grant(struct sched_worker *worker, struct sched_pool *pool,
                  const struct amounts *request, const struct load *load)
{
    worker->holding = *request;
    load_place(load, &worker->holding);
    charge(worker, pool, pool->handler_needs.count > 0);
}

static void release(struct sched_worker *worker)
{
    struct sched *sched = worker->pool->sched;

    sched->handlers -= worker->lasting;
    load_charge(&sched->load, &worker->holding, -1);
    load_charge(&sched->firm_load, &worker->holding, -1);
    TAILQ_REMOVE(&sched->workers, worker, link);
    amounts_clear(&worker->holding);
    worker->lasting = false;
}

/* With a step of 1 as its task begins, and of -1 as that ends. */
static void count_preemptible(const struct sched_worker *worker, int step)
{
    if (!worker_is_preemptible(worker))
        return;
    worker->pool->sched->preemptible += (size_t)step;
    worker->pool->preemptible_workers += step;
    load_charge(&worker->pool->sched->firm_load, &worker->holding, -step);
}

static void begin(struct task *task, struct sched_worker *worker, struct estimate *estimate,
                  double now)
{
    struct sched_user *user = task->shape->user;

    task->worker = worker;
    worker->task = task;
    worker->start = ++task->pool->sched->starts;
    worker->started_at = now;
    worker->estimate = estimate;
    worker->timeout = shape_timeout(task->shape, task->pool);
    worker->run_time = estimate ? estimate_run_time(estimate, &user->usage) : INFINITY;
    worker->ending = false;
    worker->share = task->shape->preemptible ? 0 : amounts_share(&worker->holding);
    count_preemptible(worker, 1);
    if (worker->share > 0) {
        user->last_start = worker->start;
        add_shares(user, worker->share, now);
    }
    backlog_count_running(worker, 1);
}

static struct sched_worker *worker_of(struct pool_worker *entry)
{
    return entry ? CONTAINER_OF(entry, struct sched_worker, entry) : NULL;
}

/* Gives false if no worker could be made. */
static bool start(struct plan *plan, struct task *task, struct decision decision)
{
    struct task_class *class = task->class;
    struct sched_pool *pool = task->pool;

    if (decision.action == ACTION_GROW)
        pool_grow(pool->workers, decision.growth, decision.reason, plan->view.now.steady);
    struct sched_worker *worker = worker_of(pool_take(pool->workers));
    if (!worker)
        return false;

    plan_commit_start(plan, class);
    if (!worker->lasting)
        grant(worker, pool, &class->request, plan->view.load);
    if (class->estimate)
        class->estimate->references++;
    begin(task, worker, class->estimate, plan->view.now.wall);
    class->served_until = plan->view.now.wall + (isfinite(class->run_time) ? class->run_time : 0);
    backlog_count_passes(class);
    backlog_remove(task);
    backlog_take_turn(task->shape->user, pool);
    if (pool->rules.start_interval > 0)
        pool->next_start = plan->view.now.steady + pool->rules.start_interval;
    return true;
}

/* Makes the workers that `min` asks for. A handler takes what it needs ahead of any task. */
static void fill(struct sched_pool *pool, double now)
{
    unsigned shortfall = pool->paused ? 0 : pool_counts(pool->workers).shortfall;
    struct pool_worker *entry;

    if (shortfall > 0 && pool->handler_needs.count == 0)
        pool_grow(pool->workers, shortfall, RESIZE_CONFIG, now);
    else
        while (shortfall-- > 0 && load_fits(&pool->sched->load, &pool->handler_needs) &&
               (entry = pool_grow(pool->workers, 1, RESIZE_CONFIG, now)))
            grant(worker_of(entry), pool, &pool->handler_needs, &pool->sched->load);
}

static void prepare(struct sched *sched, struct instant now)
{
    struct resource *resource;
    struct sched_pool *pool;
    struct sched_user *user;
    struct sched_worker *worker;

    if (sched->has_adopted)
        TAILQ_FOREACH(worker, &sched->workers, link)
            if (worker->task && !worker->lender)
                loan_adopt(worker);
    sched->has_adopted = false;
    STAILQ_FOREACH(resource, &sched->budget.resources, link)
        resource->kept = 0;
    TAILQ_FOREACH(pool, &sched->pools, link) {
        fill(pool, now.steady);
        FOR_EACH_DEMAND(demand, &pool->handler_needs)
            demand->resource->kept +=
                demand->amount * MIN(pool_counts(pool->workers).workers, pool->rules.policy.min);
    }
    if (fabs(now.wall - sched->ranked_at) < RANK_INTERVAL)
        return;
    sched->ranked_at = now.wall;
    SLIST_FOREACH(user, &sched->users, link)
        if (user->shares > 0)
            add_shares(user, 0, now.wall);
}

static struct task_class *choose(struct plan *plan)
{
    plan_clear(plan);

    plan_promise(plan);
    plan_commit_promises(plan);

    struct task_class *class = plan_choose(plan);
    if (!class)
        handlers_retire_wanted(plan);
    return class;
}

/* Preemptible tasks get only what is left once all others have started or have made claims. */
static struct task_class *choose_with_preemption(struct sched *sched, struct plan *plan)
{
    const struct task_class *arriving = plan->arrival ? plan->arrival->class : NULL;
    struct view whole = plan->view;
    struct task_class *class;
    struct claims claims;
    /* To make all the claims again as each victim ends would cost the square of their number. */
    bool only_starts = sched->claims_stand && preemption_is_underway(sched);

    claims_init(&claims, sched);
    plan->view = claims_view(&claims, true, whole.now);
    while ((class = choose(plan)) && !claims_needless(&claims, plan, class) && !only_starts)
        claims_add(&claims, class, whole.now.wall);
    if (only_starts) {
        class = class && claims_needless(&claims, plan, class) ? class : NULL;
    } else if (!class) {
        sched->claims_stand = true;
        plan_turn_to_preemptible(plan, claims_view(&claims, false, whole.now));
        if (!(class = plan_choose(plan)) && STAILQ_EMPTY(&claims.list))
            handlers_retire_wanted(plan);
    }
    if (arriving && arriving->claimed == arriving->count && task_can_preempt(plan->arrival))
        sched->preemptor = plan->arrival;
    claims_settle(&claims, !class, whole.now.wall);
    plan->view = whole;
    return class;
}

static bool start_on_loan(const struct loan *loan, struct instant now)
{
    struct task *task = loan->task;
    AUTO_PLAN struct plan plan;
    AUTO_LOAD struct load load;

    plan_init(&plan, task->pool->sched, NULL, view_whole(task->pool->sched, now));

    struct decision decision = plan_worker(&plan.view, task->class, false);
    bool is_beyond_policy = decision.action == ACTION_QUEUE;
    if (is_beyond_policy && pool_counts(task->pool->workers).idle == 0)
        decision = (struct decision){ACTION_GROW, 1, RESIZE_STEP};
    loan_load(loan, &load);
    plan.view.load = &load;
    if (!start(&plan, task, decision))
        return false;
    task->worker->entry.outdated |= is_beyond_policy;
    return true;
}

static struct task *lend(struct sched *sched, struct instant now)
{
    struct loan loan = loan_find(sched, now);

    if (!loan.task && sched->handlers > 0)
        handlers_retire_for_loans(sched);
    if (!loan.task || !start_on_loan(&loan, now))
        return NULL;
    loan_begin(&loan);
    return loan.task;
}

/* What lent to the worker's task counts too, because it has been charged for the same things. */
bool sched_join(struct task *task, struct sched_worker *worker, struct instant now)
{
    struct loan loan = {.task = task};

    for (; worker && loan.count < LENDERS_MAX; worker = worker->lender)
        loan.lenders[loan.count++] = worker;
    if (!loan_suffices(&loan, now) || !start_on_loan(&loan, now))
        return false;
    worker_set_borrowed(task->worker, pool_counts(task->pool->workers).room < 0);
    return true;
}

struct task *sched_next(struct sched *sched, struct task *arrival, struct instant now)
{
    prepare(sched, now);

    /* Loans come first, so that work which has begun can end, and nothing is preempted for them. */
    struct task *borrower = sched_may_lend(sched) ? lend(sched, now) : NULL;
    if (borrower)
        return borrower;
    for (;;) {
        AUTO_PLAN struct plan plan;
        plan_init(&plan, sched, arrival, view_whole(sched, now));
        sched->preemptor = NULL;
        struct task_class *class =
            sched->preemptible > 0 ? choose_with_preemption(sched, &plan) : choose(&plan);
        if (!class)
            return NULL;

        bool arrives = arrival && arrival->class == class;
        struct decision decision = plan_worker(&plan.view, class, arrives);
        struct task *task =
            arrives && decision.reason == RESIZE_QUEUE_FULL ? arrival : class->first;
        if (start(&plan, task, decision))
            return task;
    }
}

bool sched_overflows(const struct task *task)
{
    return task->class && task->pool->queued > task->pool->rules.policy.queue &&
           !shape_limit_reached(task->shape) &&
           caps_passed(task->class, &task->class->request, NULL) == CAP_COUNT &&
           backlog_length(task->pool) > task->pool->rules.policy.queue;
}

struct task *sched_victim(const struct sched_pool *pool, const struct sched_user *user)
{
    enum when_full when_full = pool->rules.policy.when_full;
    return when_full == FULL_DISCARD_OLDEST || when_full == FULL_DISCARD_NEWEST
               ? backlog_by_age(user, pool, when_full == FULL_DISCARD_NEWEST)
               : NULL;
}

void sched_adopt(struct task *task, struct sched_worker *worker, double started_at,
                 struct instant now)
{
    struct sched_pool *pool = task->pool;
    struct amounts request;
    bool auto_memory = shape_request(task->shape, pool, &request);

    pool_adopt(pool->workers, &worker->entry, worker->entry.slot);
    charge(worker, pool, worker->lasting);
    begin(task, worker,
          worker->holding.count > 0
              ? estimate_get(&pool->sched->estimates, task->shape->user->usage.uid,
                             task->shape->program, &request, auto_memory)
              : NULL,
          now.wall);
    worker->started_at = started_at;
    pool->sched->has_adopted = true;
}

void sched_learn(const struct task *task, double seconds, double peak, struct instant now)
{
    struct sched_user *user = task->shape->user;

    if (!task->worker->estimate)
        return;
    estimate_learn(&task->pool->sched->estimates, task->worker->estimate, &user->usage, seconds,
                   peak, now.wall);
    backlog_review_estimates(user);
}

void sched_withdraw(struct task *task, bool broken, struct instant now)
{
    struct sched_worker *worker = TAKE(task->worker);

    if (task->class || (worker && !worker->ending))
        task->pool->sched->claims_stand = false;
    if (task->class)
        backlog_remove(task);
    if (!worker)
        return;
    backlog_count_running(worker, -1);
    loan_end(worker);
    count_preemptible(worker, -1);
    worker->task = NULL;
    if (worker->share > 0)
        add_shares(task->shape->user, -worker->share, now.wall);
    estimate_put(&task->pool->sched->estimates, worker->estimate);
    if (!worker->lasting)
        release(worker);
    pool_put(task->pool->workers, &worker->entry, broken, now.steady);
}

void sched_worker_gone(struct sched_worker *worker)
{
    if (worker->lasting)
        release(worker);
}
