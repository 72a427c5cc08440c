#include "sched/backlog.h"

#include "base/tree.h"
#include "sched/caps.h"

/* A task is overdue once it has waited so long with none of its like running. */
#define PATIENCE (2 * 86400.0)
/* After a task's end, so many of its user's classes have their estimates renewed, in rotation. */
#define CLASSES_PER_REVIEW 16

struct limit_use {
    LIST_ENTRY(limit_use) link;
    const struct task_limit *limit;
    struct group *group;
};

struct group {
    struct node node;
    size_t use_count;
    struct limit_use uses[];
};

RB_GENERATE_INTERNAL(task_tree, task, by_rank, task_compare, UNUSED static)

bool shape_request(const struct task_shape *shape, const struct sched_pool *pool,
                   struct amounts *request)
{
    struct budget *budget = &pool->sched->budget;
    AUTO_NEEDS struct needs needs = needs_charged(
        pool->rules.has_handler ? &NO_NEEDS : &shape->needs, pool->rules.needs, pool->rules.remote);

    amounts_clear(request);
    amounts_add(request, budget->cpus, needs.cpus);
    amounts_add(request, budget->memory, needs.memory);
    amounts_add(request, budget->gpus, needs.gpus);
    amounts_add_gpu_memory(request, budget, needs.gpu_memory);
    amounts_add_all(request, budget, needs.uses);
    return needs.memory == MEMORY_AUTO;
}

double shape_timeout(const struct task_shape *shape, const struct sched_pool *pool)
{
    return isnan(shape->timeout) ? pool->rules.timeout : shape->timeout;
}

static struct line *find_line(const struct task *task, const struct amounts *request)
{
    struct sched_pool *pool = task->pool;
    struct line *line;

    SLIST_FOREACH(line, &pool->lines, link) {
        bool same =
            line->awaited == task->awaited && line->preemptible == task->shape->preemptible &&
            line->saves_work == task->shape->saves_work && line->resources.count == request->count;
        for (size_t i = 0; same && i < request->count; i++)
            same = line->resources.demands[i].resource == request->demands[i].resource;
        if (same)
            return line;
    }
    line = CLONE((struct line){.pool = pool,
                               .resources = *request,
                               .awaited = task->awaited,
                               .preemptible = task->shape->preemptible,
                               .saves_work = task->shape->saves_work});
    SLIST_INSERT_HEAD(&pool->lines, line, link);
    return line;
}

static struct sched_pool *pool_of(const struct user_node *node)
{
    return CONTAINER_OF(node->node.parent, struct line, node)->pool;
}

/* A user who has nothing queued in the pool joins at the back. */
static struct user_node *find_user_node(struct line *line, struct sched_user *user)
{
    struct user_node *node;
    uint64_t turn = ++line->pool->sched->turns;

    LIST_FOREACH(node, &user->nodes, link) {
        if (node->node.parent == &line->node)
            return node;
        turn = pool_of(node) == line->pool ? node->turn : turn;
    }
    node = xmalloc(sizeof(*node));
    node->turn = turn;
    node_insert(&line->node, &node->node, user->usage.uid);
    LIST_INSERT_HEAD(&user->nodes, node, link);
    return node;
}

static struct node *find_group(struct user_node *owner, const struct task_shape *shape)
{
    uint64_t key = 0;
    size_t count = 0;

    for (size_t i = 0; i < shape->limit_count; i++)
        if (shape->limits[i]->most > 0) {
            key += hash_bytes(&(uintptr_t){(uintptr_t)shape->limits[i]}, sizeof(uintptr_t));
            count++;
        }
    struct node *found = node_find(&owner->node, key);
    if (found)
        return found;

    struct group *group = xcalloc(1, sizeof(*group) + count * sizeof(struct limit_use));
    node_insert(&owner->node, &group->node, key);
    group->node.blocked = shape_limit_reached(shape);
    for (size_t i = 0; i < shape->limit_count; i++)
        if (shape->limits[i]->most > 0) {
            struct limit_use *use = &group->uses[group->use_count++];
            *use = (struct limit_use){.limit = shape->limits[i], .group = group};
            LIST_INSERT_HEAD(&shape->limits[i]->uses, use, link);
        }
    return &group->node;
}

void backlog_apply_limit(const struct task_limit *limit)
{
    struct limit_use *use;

    LIST_FOREACH(use, &limit->uses, link) {
        struct group *group = use->group;
        group->node.blocked = false;
        for (size_t i = 0; i < group->use_count; i++)
            group->node.blocked |= limit_is_reached(group->uses[i].limit);
        node_touch(&group->node);
    }
}

/* A guess that is too low is put right by another try. A task that gets none has to be wary, and
 * leave just the room for what it submits. */
static double first_guess(const struct task_shape *shape)
{
    return !shape->runs_once ? NAN : shape->parent ? 0.001 : 0.49;
}

void class_renew_estimates(struct task_class *class)
{
    const struct budget *budget = &class->line->pool->sched->budget;
    const struct estimate *estimate = class->estimate;

    class->run_time =
        fmin(estimate ? estimate_run_time(estimate, &class->shape->user->usage) : INFINITY,
             class->timeout);
    for (size_t i = 0; estimate && class->auto_memory && i < class->request.count; i++)
        if (class->request.demands[i].resource == budget->memory)
            class->request.demands[i].amount = (int64_t)fmax(
                fmin(fmax(estimate_memory(estimate, budget, first_guess(class->shape)),
                          class->first->memory_floor),
                     (double)caps_most_memory(class->shape, class->line->pool)),
                1);
    node_touch(&class->node);
}

/* Classes of like size are neighbours, which makes the bounds of their subtrees tight. */
static uint64_t size_key(const struct amounts *request)
{
    uint64_t key = 0;

    for (size_t i = 0; i < BOUNDED_DEMANDS; i++)
        key =
            key << 16 |
            (i < request->count ? (uint64_t)(1024 * log2((double)request->demands[i].amount)) : 0);
    return key;
}

static void place(struct task_class *class)
{
    struct task_shape *shape = class->shape;
    struct sched_pool *pool = class->first->pool;

    class->auto_memory = shape_request(shape, pool, &class->request);
    class->timeout = shape_timeout(shape, pool);
    class->estimate = class->request.count > 0 || class->auto_memory
                          ? estimate_get(&pool->sched->estimates, shape->user->usage.uid,
                                         shape->program, &class->request, class->auto_memory)
                          : NULL;
    amounts_add(&class->request, pool->sched->budget.memory, class->auto_memory);
    class->line = find_line(class->first, &class->request);
    class->owner = find_user_node(class->line, shape->user);
    node_insert(find_group(class->owner, shape), &class->node, size_key(&class->request));
    class_renew_estimates(class);
}

static void prune_group(struct group *group)
{
    struct user_node *owner = CONTAINER_OF(group->node.parent, struct user_node, node);
    if (!RB_EMPTY(&group->node.children))
        return;

    for (size_t i = 0; i < group->use_count; i++)
        LIST_REMOVE(&group->uses[i], link);
    node_remove(&group->node);
    free(group);
    if (RB_EMPTY(&owner->node.children)) {
        LIST_REMOVE(owner, link);
        node_remove(&owner->node);
        free(owner);
    }
}

/* A class that still has tasks is placed before its old group goes, so its user keeps their turn.
 */
static void move(struct task_class *class)
{
    struct group *group = CONTAINER_OF(class->node.parent, struct group, node);

    node_remove(&class->node);
    estimate_put(&class->line->pool->sched->estimates, class->estimate);
    if (class->first)
        place(class);
    prune_group(group);
}

void class_forget_passes(struct task_class *class)
{
    if (class->promise.made && class->promise.passed >= PASSES_MAX)
        LIST_INSERT_HEAD(&class->line->pool->sched->promised, class, promise.link);
    class->promise.passed = 0;
    class->overdue_at =
        class->first ? fmax(TAILQ_FIRST(&class->by_age)->queued_at, class->served_until) + PATIENCE
                     : INFINITY;
    node_touch(&class->node);
}

static void set_first(struct task_class *class, struct task *first)
{
    if (first != class->first && class->promise.made) {
        if (class->promise.passed < PASSES_MAX)
            LIST_REMOVE(class, promise.link);
        class->promise.made = false;
    }
    if (first != class->first) {
        class->cap_passes = 0;
        if (class->shape->user->next_under_caps == class)
            class->shape->user->next_under_caps = NULL;
    }
    class->first = first;
    if (class->promise.made)
        node_touch(&class->node);
    else
        class_forget_passes(class);
}

/* A task that comes back, as after an edit or a preemption, keeps its age. Most such are among the
 * oldest. */
static void insert_by_age(struct task_class *class, struct task *task)
{
    struct task *older = TAILQ_LAST(&class->by_age, task_ages),
                *newer = TAILQ_FIRST(&class->by_age);

    for (; older && older->queued_at > task->queued_at;
         older = TAILQ_PREV(older, task_ages, by_age)) {
        if (newer->queued_at > task->queued_at) {
            TAILQ_INSERT_BEFORE(newer, task, by_age);
            return;
        }
        newer = TAILQ_NEXT(newer, by_age);
    }
    if (older)
        TAILQ_INSERT_AFTER(&class->by_age, older, task, by_age);
    else
        TAILQ_INSERT_HEAD(&class->by_age, task, by_age);
}

void backlog_add(struct task *task)
{
    struct task_class *class;

    LIST_FOREACH(class, &task->shape->classes, of_shape)
        if (class->line->pool == task->pool && class->line->awaited == task->awaited &&
            class->first->memory_floor == task->memory_floor)
            break;
    if (!class) {
        class = CLONE((struct task_class){.shape = task->shape, .first = task});
        TAILQ_INIT(&class->by_age);
        LIST_INSERT_HEAD(&task->shape->classes, class, of_shape);
        TAILQ_INSERT_TAIL(&task->shape->user->classes, class, of_user);
        if (task->shape->parent)
            LIST_INSERT_HEAD(&task->pool->sched->offspring, class, of_offspring);
        place(class);
    }
    task->class = class;
    TREE_INSERT(task_tree, &class->by_rank, class->last, task, by_rank, task_compare);
    insert_by_age(class, task);
    class->count++;
    class->provisional += task->provisional;
    task->pool->queued++;
    task->pool->sched->preemptible += task->shape->preemptible;
    set_first(class, task_compare(task, class->first) < 0 ? task : class->first);
    if (task->shape->expedited && !task->shape->preemptible && !task->pool->rules.exempt &&
        !caps_kept_for(class))
        task->shape->user->next_under_caps = class;
}

void backlog_remove(struct task *task)
{
    struct task_class *class = TAKE(task->class);

    TREE_REMOVE(task_tree, &class->by_rank, class->last, task);
    TAILQ_REMOVE(&class->by_age, task, by_age);
    class->count--;
    class->provisional -= task->provisional;
    task->pool->queued--;
    task->pool->sched->preemptible -= task->shape->preemptible;
    set_first(class, RB_MIN(task_tree, &class->by_rank));
    if (class->first)
        return;
    move(class);
    LIST_REMOVE(class, of_shape);
    if (class->shape->parent)
        LIST_REMOVE(class, of_offspring);
    TAILQ_REMOVE(&class->shape->user->classes, class, of_user);
    free(class);
}

void backlog_review(struct sched *sched, const struct sched_pool *pool)
{
    struct sched_user *user;
    struct task_class *class;

    SLIST_FOREACH(user, &sched->users, link)
        TAILQ_FOREACH(class, &user->classes, of_user)
            if (pool ? class->line->pool == pool
                     : class->auto_memory || class->request.gpu_memory.size > 0)
                move(class);
}

void backlog_review_limit(struct sched_user *user, const struct task_limit *limit)
{
    struct task_class *class;

    TAILQ_FOREACH(class, &user->classes, of_user)
        for (size_t i = 0; i < class->shape->limit_count; i++)
            if (class->shape->limits[i] == limit)
                move(class);
}

void backlog_review_estimates(struct sched_user *user)
{
    struct task_class *first = TAILQ_FIRST(&user->classes), *class = first;

    for (int i = 0; class && i < CLASSES_PER_REVIEW && (i == 0 || class != first); i++) {
        if (class->estimate)
            class_renew_estimates(class);
        TAILQ_REMOVE(&user->classes, class, of_user);
        TAILQ_INSERT_TAIL(&user->classes, class, of_user);
        class = TAILQ_FIRST(&user->classes);
    }
}

void backlog_take_turn(struct sched_user *user, struct sched_pool *pool)
{
    struct user_node *node;

    pool->sched->turns++;
    LIST_FOREACH(node, &user->nodes, link) {
        node->turn = pool_of(node) == pool ? pool->sched->turns : node->turn;
        node_touch(&node->node);
    }
}

void backlog_rank(struct sched_user *user)
{
    struct user_node *node;

    user->rank = usage_rank(&user->usage) - log2(user->weight);
    LIST_FOREACH(node, &user->nodes, link)
        node_touch(&node->node);
}

void backlog_count_running(const struct sched_worker *worker, int step)
{
    const struct task_shape *shape = worker->task->shape;

    for (size_t i = 0; i < shape->limit_count; i++) {
        struct task_limit *limit = shape->limits[i];
        bool was_reached = limit->running >= limit->most;
        limit->running += (size_t)step;
        if (was_reached != (limit->running >= limit->most))
            backlog_apply_limit(limit);
    }
    for (enum cap cap = 0; cap < CAP_COUNT && caps_apply(shape, worker->pool); cap++)
        shape->user->held[cap] += step * cap_amount(&worker->holding, cap);
    if (shape->user->is_capped)
        backlog_rank(shape->user);
}

/* Small tasks could fill a cap for ever, so a user's earlier task is passed only so often. */
void backlog_count_passes(const struct task_class *class)
{
    struct sched_user *user = class->shape->user;
    struct user_node *node;

    if (!user->is_capped || !caps_apply(class->shape, class->line->pool))
        return;
    LIST_FOREACH(node, &user->nodes, link) {
        struct task_class *first = node_summary(&node->node)->first[BY_TURN];
        enum cap cap = first ? caps_passed(first, &first->request, NULL) : CAP_COUNT;
        if (cap == CAP_COUNT || cap_amount(&class->request, cap) == 0 ||
            task_compare(first->first, class->first) >= 0 || !class_is_in_prospect(first))
            continue;
        first->cap_passes += first->first->priority > class->first->priority ? PASSES_MAX : 1;
        if (first->cap_passes >= PASSES_MAX && !caps_kept_for(first))
            user->next_under_caps = first;
    }
}

size_t backlog_length(const struct sched_pool *pool)
{
    struct line *line;
    size_t length = 0;

    SLIST_FOREACH(line, &pool->lines, link)
        length += node_summary(&line->node)->tasks;
    return length;
}

struct task *backlog_by_age(const struct sched_user *user, const struct sched_pool *pool,
                            bool newest)
{
    struct task_class *class;
    struct task *found = NULL;

    TAILQ_FOREACH(class, &user->classes, of_user) {
        struct task *task =
            newest ? TAILQ_LAST(&class->by_age, task_ages) : TAILQ_FIRST(&class->by_age);
        if (task->pool != pool)
            continue;
        bool later =
            found && (task->queued_at != found->queued_at ? task->queued_at > found->queued_at
                                                          : task->id > found->id);
        found = !found || later == newest ? task : found;
    }
    return found;
}
