#include "sched/plan.h"

#include "sched/backlog.h"
#include "sched/caps.h"

#define FOR_EACH_CONTENDER(variable, plan)                                                         \
    for (struct contender * (variable) = (plan)->contenders;                                       \
         (variable) && (variable) < (plan)->contenders + (plan)->contender_count; (variable)++)

enum tier {
    TIER_EXPEDITED,
    TIER_OWED, /* fair share has had no turn in its line since an overdue task had one */
    TIER_OVERDUE,
    TIER_FAIR,
};

/* What a search needs to tell whether tasks may start. */
struct test {
    struct plan *plan;
    const struct contender *contender; /* if that is what it is about */
};

void plan_init(struct plan *plan, const struct sched *sched, const struct task *arrival,
               struct view view)
{
    plan->sched = sched;
    plan->view = view;
    plan->arrival = arrival;
    plan->for_preemptible = false;
    plan->contenders = NULL;
    plan->contender_count = plan->promise_count = plan->others_promises = 0;
}

void plan_clear(struct plan *plan)
{
    while (plan->promise_count > 0)
        load_free(&plan->promises[--plan->promise_count].load);
    plan->contender_count = 0;
    free(TAKE(plan->contenders));
}

void plan_turn_to_preemptible(struct plan *plan, struct view view)
{
    plan->others_promises = plan->promise_count;
    plan->for_preemptible = true;
    plan->view = view;
    plan_clear(plan);
}

static struct decision ask_pool(const struct sched_pool *pool, bool arrives)
{
    return pool_decide(pool->workers, MAX(backlog_length(pool), 1) - 1, arrives);
}

int plan_free_workers(const struct sched_pool *pool)
{
    struct pool_counts counts = pool_counts(pool->workers);

    if (ask_pool(pool, false).action == ACTION_QUEUE)
        return MIN(counts.room, 0);
    return pool->rules.policy.kind == POLICY_QUEUE_FIRST ? MAX((int)counts.idle, 1) : counts.room;
}

static struct decision decide(const struct view *view, const struct sched_pool *pool, bool arrives)
{
    int extra_workers = view_extra_workers(view, pool);

    if (pool->paused || view->now.steady < pool->next_start)
        return (struct decision){.action = ACTION_QUEUE};
    if (extra_workers == 0)
        return ask_pool(pool, arrives);
    return (struct decision){.action = plan_free_workers(pool) + extra_workers > 0 ? ACTION_USE_IDLE
                                                                                   : ACTION_QUEUE};
}

/* Each new handler takes resources, so such a pool grows by one, and only if those are free. */
struct decision plan_worker(const struct view *view, const struct task_class *class, bool arrives)
{
    const struct sched_pool *pool = class->line->pool;
    struct decision decision = decide(view, pool, arrives);

    if (decision.action != ACTION_GROW || (pool->handler_needs.count == 0 && !pool->owner))
        return decision;
    if (!load_fits(view->load, &pool->handler_needs) && pool_counts(pool->workers).idle > 0)
        return (struct decision){.action = ACTION_USE_IDLE};
    return (struct decision){ACTION_GROW, 1,
                             decision.reason == RESIZE_DOUBLE ? RESIZE_STEP : decision.reason};
}

static bool has_worker(const struct plan *plan, const struct sched_pool *pool)
{
    return pool->queued > 0 && decide(&plan->view, pool, false).action != ACTION_QUEUE;
}

/* An idle handler holds all that its pool's tasks need. */
bool plan_fits(const struct view *view, const struct line *line, const struct amounts *request)
{
    const struct sched_pool *pool = line->pool;
    return (pool->rules.has_handler && pool_counts(pool->workers).idle > 0) ||
           load_fits(view->load, request);
}

/* Nothing is preempted for a limit, so a preemptible task that filled one would undo a promise. */
static bool fills_limit_of(const struct task_shape *shape, const struct task_shape *promised)
{
    for (size_t i = 0; i < promised->limit_count; i++)
        for (size_t j = 0; j < shape->limit_count; j++)
            if (shape->limits[j] == promised->limits[i] &&
                shape->limits[j]->running + 1 == shape->limits[j]->most)
                return true;
    return false;
}

/*
 * A contender need not leave resources to those after it. It does leave them a worker, unless it
 * is overdue or has had a promise too: two such tasks must not keep one worker from each other.
 */
static const struct promise *find_objection(const struct test *test, const struct bounds *bounds)
{
    struct plan *plan = test->plan;

    for (size_t i = 0; i < plan->others_promises && bounds_are_exact(bounds); i++)
        if (!promise_exempts(&plan->promises[i], bounds->line) &&
            fills_limit_of(bounds->first->shape, plan->promises[i].class->shape))
            return &plan->promises[i];
    for (size_t i = 0; i < plan->promise_count; i++) {
        struct promise *promise = &plan->promises[i];
        bool is_later = test->contender && i >= test->contender->promises_before;
        if (!is_later && !promise_keeps_resources(promise, &plan->view, bounds))
            return promise;
        if (!(is_later && (bounds->first->promise.made || test->contender->overdue ||
                           test->contender->tier == TIER_EXPEDITED)) &&
            !promise_keeps_worker(promise, &plan->view, bounds))
            return promise;
    }
    return NULL;
}

/* Whether the plan is about these tasks, and neither a drain nor a cap keeps them waiting. */
static bool is_eligible(const struct plan *plan, const struct bounds *bounds)
{
    return bounds->line->preemptible == plan->for_preemptible &&
           drain_permits(bounds->line, plan->view.now.wall, bounds->timeout) &&
           (!bounds->first || !bounds->first->shape->user->is_capped ||
            caps_passed(bounds->first, bounds->request, caps_kept_for(bounds->first)) == CAP_COUNT);
}

static bool may_start(void *data, const struct bounds *bounds)
{
    const struct test *test = data;
    return is_eligible(test->plan, bounds) &&
           plan_fits(&test->plan->view, bounds->line, bounds->request) &&
           !find_objection(test, bounds);
}

const struct promise *plan_objection(struct plan *plan, const struct task_class *class)
{
    return find_objection(&(struct test){plan, NULL}, &CLASS_BOUNDS(class));
}

/* Whether its user has an earlier task in the pool, which would take its worker. */
static bool is_outranked(const struct plan *plan, const struct task_class *class)
{
    struct user_node *node;

    LIST_FOREACH(node, &class->shape->user->nodes, link) {
        const struct task_class *first = node_summary(&node->node)->first[BY_TURN];
        if (first && first->line->pool == class->line->pool &&
            task_compare(first->first, class->first) < 0 &&
            plan_fits(&plan->view, first->line, &first->request) &&
            is_eligible(plan, &CLASS_BOUNDS(first)))
            return true;
    }
    return false;
}

/* A task that cannot expect to start has no turn, because it would only keep others from theirs. */
static bool may_contend(void *data, const struct bounds *bounds)
{
    const struct plan *plan = data;
    return is_eligible(plan, bounds) && line_could_have(bounds->line, bounds->request) &&
           (!bounds->first || view_room(&plan->view, bounds->line->pool) > 1 ||
            !is_outranked(plan, bounds->first));
}

static struct task_class *search_pool(struct search *search, const struct sched_pool *pool,
                                      bool plain_too)
{
    struct line *line;

    SLIST_FOREACH(line, &pool->lines, link)
        if (plain_too || line->resources.count > 0)
            search_below(search, line, &line->node);
    return search->found;
}

/* The class's user may have another that competes with it and has a higher priority. */
static struct task_class *by_priority(struct search search, struct task_class *class, bool in_pool)
{
    struct user_node *node;

    search.order = BY_TURN;
    search.found = class;
    LIST_FOREACH(node, &class->shape->user->nodes, link) {
        const struct line *line = CONTAINER_OF(node->node.parent, struct line, node);
        if (amounts_overlap(&line->resources, &class->request) &&
            (in_pool ? line->pool == class->line->pool : !line->pool->paused))
            search_below(&search, line, &node->node);
    }
    return search.found->first->priority > class->first->priority ? search.found : class;
}

static void add_contenders(struct plan *plan, struct line *line)
{
    struct search search = {BY_SHARE, may_contend, plan, NULL};
    struct task_class *first = search_below(&search, line, &line->node);
    if (!first)
        return;
    *APPEND(plan->contenders, plan->contender_count) =
        (struct contender){first, .tier = first->shape->expedited ? TIER_EXPEDITED : TIER_FAIR};
    if (first->shape->expedited)
        return;

    search = (struct search){BY_AGE, may_contend, plan, NULL};
    struct task_class *oldest = search_below(&search, line, &line->node);
    if (oldest->overdue_at <= plan->view.now.wall)
        *APPEND(plan->contenders, plan->contender_count) =
            (struct contender){by_priority(search, oldest, false), oldest, .tier = TIER_OVERDUE};
}

static int compare_contenders(const void *left, const void *right)
{
    const struct contender *a = left, *b = right;

    if (a->tier != b->tier)
        return COMPARE(a->tier, b->tier);
    if (a->overdue && a->overdue->overdue_at != b->overdue->overdue_at)
        return COMPARE(a->overdue->overdue_at, b->overdue->overdue_at);
    return class_precedes(BY_SHARE, b->class, a->class) -
           class_precedes(BY_SHARE, a->class, b->class);
}

/* Overdue tasks get every second turn: after one, users who have used less go first once. */
static void gather_contenders(struct plan *plan)
{
    const struct sched_pool *pool;
    struct line *line;

    TAILQ_FOREACH(pool, &plan->sched->pools, link)
        SLIST_FOREACH(line, &pool->lines, link)
            if (!pool->paused && line->resources.count > 0)
                add_contenders(plan, line);
    if (plan->contender_count < 2)
        return;
    qsort(plan->contenders, plan->contender_count, sizeof(struct contender), compare_contenders);

    const struct task_class *overdue = NULL;
    FOR_EACH_CONTENDER(next, plan) {
        overdue = !overdue && next->overdue ? next->class : overdue;
        if (overdue && next->tier == TIER_FAIR && next->class->line->owed &&
            next->class->shape->user != overdue->shape->user &&
            class_precedes(BY_SHARE, next->class, overdue))
            next->tier = TIER_OWED;
    }
    if (overdue)
        qsort(plan->contenders, plan->contender_count, sizeof(struct contender),
              compare_contenders);
}

/* Whether it asks for something that a task with a promise is waiting for. */
static bool competes(const struct plan *plan, const struct task_class *class)
{
    for (size_t i = 0; i < plan->promise_count; i++) {
        const struct task_class *promised = plan->promises[i].class;
        if (promised == class)
            return true;
        FOR_EACH_DEMAND(demand, &promised->request)
            if (amount_of(&class->request, demand->resource) > 0 &&
                !load_covers(plan->view.load, &promised->request, demand) &&
                !promise_exempts(&plan->promises[i], class->line))
                return true;
    }
    return false;
}

/* Tasks that wait for different resources each get a promise, so that one's wait does not expose
 * the other. A task that fits keeps its promise while only `start_rate` holds it back. */
void plan_promise(struct plan *plan)
{
    gather_contenders(plan);
    FOR_EACH_CONTENDER(next, plan) {
        struct task_class *class = next->class;
        const struct sched_pool *pool = class->line->pool;
        int workers_promised = 0;

        next->promises_before = plan->promise_count;
        if (competes(plan, class)) {
            next->class = NULL;
            continue;
        }
        if (plan->promise_count == PROMISES_MAX ||
            (plan_fits(&plan->view, class->line, &class->request) &&
             !(class->promise.made && plan->view.now.steady < pool->next_start)))
            continue;
        for (size_t i = 0; i < plan->promise_count; i++)
            workers_promised +=
                plan->promises[i].class->line->pool == pool && plan->promises[i].workers <= 1;
        plan->promise_count += promise_make(&plan->promises[plan->promise_count], &plan->view,
                                            class, workers_promised);
    }
}

static bool contender_may_start(struct plan *plan, const struct contender *contender)
{
    return contender->class && has_worker(plan, contender->class->line->pool) &&
           may_start(&(struct test){plan, contender}, &CLASS_BOUNDS(contender->class));
}

/* The budget's choice: the first contender that may start, or else the shortest task that may. */
static struct task_class *choose_by_budget(struct plan *plan)
{
    struct search search = {BY_RUN_TIME, may_start, &(struct test){plan, NULL}, NULL};
    const struct sched_pool *pool;

    FOR_EACH_CONTENDER(contender, plan)
        if (contender_may_start(plan, contender))
            return contender->class;
    TAILQ_FOREACH(pool, &plan->sched->pools, link)
        if (plan->contender_count > 0 && has_worker(plan, pool))
            search_pool(&search, pool, false);
    return search.found ? by_priority(search, search.found, true) : NULL;
}

/* Whether the pool has fewer workers than tasks that might fit together. */
static bool is_short_of_workers(const struct plan *plan, const struct sched_pool *pool)
{
    struct line *line;
    int64_t wanted = 0;

    SLIST_FOREACH(line, &pool->lines, link) {
        const struct summary *all = node_summary(&line->node);
        int64_t most = (int64_t)all->tasks;
        for (size_t i = 0; most > 0 && i < MIN(line->resources.count, BOUNDED_DEMANDS); i++) {
            const struct resource *resource = line->resources.demands[i].resource;
            most = MIN(most, MAX(resource->total - load_of(plan->view.load, resource), 0) /
                                 all->amounts[i]);
        }
        wanted += most;
    }
    return pool->rules.has_handler || wanted > view_room(&plan->view, pool);
}

/* As if its first task had started. */
static void set_aside(struct load *load, const struct task_class *class)
{
    struct amounts request = class->request;

    load_place(load, &request);
    load_charge(load, &request, 1);
}

/*
 * The user whose turn is earliest gets the worker: for the chosen task, for another contender that
 * fits beside it, or for any task that fits beside all of those.
 */
static struct task_class *choose_by_turn(struct plan *plan, const struct sched_pool *pool,
                                         struct task_class *chosen)
{
    struct search search = {BY_TURN, may_start, &(struct test){plan, NULL}, chosen};
    const struct load *load = plan->view.load;
    if (pool->rules.has_handler)
        return search_pool(&search, pool, true);

    AUTO_LOAD struct load aside;
    load_copy(&aside, load);
    plan->view.load = &aside;
    set_aside(&aside, chosen);
    FOR_EACH_CONTENDER(contender, plan) {
        struct task_class *class = contender->class;
        if (class == chosen || !contender_may_start(plan, contender))
            continue;
        set_aside(&aside, class);
        if (class->line->pool == pool && class_precedes(BY_TURN, class, search.found))
            search.found = class;
    }
    search_pool(&search, pool, true);
    plan->view.load = load;
    return search.found;
}

struct task_class *plan_next_at_worker(struct plan *plan, const struct sched_pool *pool)
{
    return search_pool(&(struct search){BY_TURN, may_start, &(struct test){plan, NULL}, NULL}, pool,
                       true);
}

/* A worker that a queue-first pool adds for a new task goes to that task, ahead of the queue. */
static struct task_class *choose_arrival(struct plan *plan)
{
    struct task_class *class = plan->arrival ? plan->arrival->class : NULL;
    if (!class || class->node.parent->blocked)
        return NULL;

    struct decision decision = decide(&plan->view, class->line->pool, true);
    return decision.action == ACTION_GROW && decision.reason == RESIZE_QUEUE_FULL &&
                   may_start(&(struct test){plan, NULL}, &CLASS_BOUNDS(class))
               ? class
               : NULL;
}

struct task_class *plan_choose(struct plan *plan)
{
    struct task_class *class = choose_arrival(plan);
    if (class)
        return class;

    class = choose_by_budget(plan);
    if (class)
        return is_short_of_workers(plan, class->line->pool)
                   ? choose_by_turn(plan, class->line->pool, class)
                   : class;

    /* Pools compete here for a user's caps, and for what preemptible tasks take. */
    struct search search = {BY_TURN, may_start, &(struct test){plan, NULL}, NULL};
    const struct sched_pool *pool;
    TAILQ_FOREACH(pool, &plan->sched->pools, link)
        if (has_worker(plan, pool))
            search_pool(&search, pool, true);
    return search.found;
}

/* Counts the start against each promised task that it passes without having to keep the promise. */
static void count_passes(const struct plan *plan, const struct contender *starter)
{
    const struct sched_pool *pool = starter->class->line->pool;
    struct task_class *other, *next;

    LIST_FOREACH_SAFE(other, &plan->sched->promised, promise.link, next) {
        bool kept = other->shape->user == starter->class->shape->user ||
                    !(amounts_overlap(&other->request, &starter->class->request) ||
                      (other->line->pool == pool && view_room(&plan->view, pool) <= 0));
        for (size_t i = 0; i < starter->promises_before; i++)
            kept = kept || plan->promises[i].class == other;
        if (kept || ++other->promise.passed < PASSES_MAX)
            continue;
        LIST_REMOVE(other, promise.link);
        other->overdue_at = fmin(other->overdue_at, plan->view.now.wall);
        node_touch(&other->node);
    }
}

/* Whether the classes are one user's in one pool, and so have the same turn at a worker. */
static bool share_turn(const struct task_class *a, const struct task_class *b)
{
    return a && b && a->shape->user == b->shape->user && a->line->pool == b->line->pool;
}

static bool is_oldest_for(const struct plan *plan, const struct contender *starter,
                          const struct amounts *resources)
{
    for (const struct contender *earlier = plan->contenders; earlier < starter; earlier++)
        if (earlier->overdue && amounts_overlap(&earlier->overdue->request, resources))
            return false;
    return true;
}

/* After the oldest overdue task has had a turn, each line that competes with it is owed one, unless
 * the line would take that turn from a task that is older still. */
static void take_turn(const struct plan *plan, const struct contender *starter)
{
    const struct amounts *request = &starter->class->request;
    const struct sched_pool *pool;
    struct line *line;
    bool is_oldest = starter->overdue && is_oldest_for(plan, starter, request);

    TAILQ_FOREACH(pool, &plan->sched->pools, link)
        SLIST_FOREACH(line, &pool->lines, link)
            line->owed |= is_oldest && amounts_overlap(&line->resources, request) &&
                          is_oldest_for(plan, starter, &line->resources);
    count_passes(plan, starter);
    if (starter->overdue && starter->overdue != starter->class)
        class_forget_passes(starter->overdue);
}

void plan_commit_promises(const struct plan *plan)
{
    for (size_t i = 0; i < plan->promise_count; i++)
        promise_commit(&plan->promises[i]);
}

/* A user who spends their turn at a worker on another task has had it all the same. */
void plan_commit_start(const struct plan *plan, const struct task_class *class)
{
    const struct contender *starter = NULL;

    for (size_t i = 0; i < plan->promise_count; i++) {
        struct task_class *promised = plan->promises[i].class;
        if (share_turn(promised, class) && task_compare(class->first, promised->first) < 0)
            promised->promise.turn = plan->sched->turns + 1;
    }
    FOR_EACH_CONTENDER(contender, plan) {
        if (!contender->overdue && share_turn(contender->class, class))
            contender->class->line->owed = false;
        starter = !starter && contender->class == class ? contender : starter;
    }
    if (starter)
        take_turn(plan, starter);
}
