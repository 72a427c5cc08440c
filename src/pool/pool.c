#include "pool/pool.h"

#include <sys/param.h>

#include "base/util.h"

TAILQ_HEAD(pool_workers, pool_worker);

struct pool {
    struct policy policy;
    const struct pool_hooks *hooks;
    void *host;

    struct queue queue;
    struct pool_workers busy;
    struct pool_workers idle; /* the one that went idle last is first */
    struct pool_workers backing_off;
    unsigned total, busy_count, idle_count;
    uint16_t slot_users[POOL_WORKERS_MAX];

    unsigned target;
    bool paused;
    bool throttled;
    bool starved;
    bool scheduler_went_last;
    bool lost_worker; /* an outdated one, since the last refill */
    double next_trim;
};

static struct load load_of(const struct pool *pool)
{
    return (struct load){pool->total,        pool->idle_count,
                         pool->queue.length, pool->paused || pool->throttled,
                         pool->starved,      MAX(pool->target, MAX(pool->policy.min, 1))};
}

/* How many queued tasks wait for nothing but a worker. */
static size_t unscheduled(const struct pool *pool)
{
    return pool->queue.length - pool->queue.scheduled;
}

static void announce(struct pool *pool, enum resize_reason reason, unsigned before)
{
    if (pool->total != before)
        pool->hooks->resized(pool->host, reason, before, pool->total);
}

static void join(struct pool *pool, struct pool_worker *worker, unsigned slot)
{
    worker->slot = slot;
    pool->slot_users[slot]++;
    pool->total++;
}

static void retire(struct pool *pool, struct pool_worker *worker)
{
    pool->slot_users[worker->slot]--;
    pool->total--;
    pool->hooks->retire(pool->host, worker);
}

static void enter_idle(struct pool *pool, struct pool_worker *worker, double now)
{
    worker->idle_since = now;
    TAILQ_INSERT_HEAD(&pool->idle, worker, link);
    pool->idle_count++;
}

static struct pool_worker *leave_idle(struct pool *pool, struct pool_worker *worker)
{
    TAILQ_REMOVE(&pool->idle, worker, link);
    pool->idle_count--;
    return worker;
}

static void enter_busy(struct pool *pool, struct pool_worker *worker, struct task *task)
{
    worker->task = task;
    task->worker = worker;
    TAILQ_INSERT_TAIL(&pool->busy, worker, link);
    pool->busy_count++;
}

static struct pool_worker *leave_busy(struct pool *pool, struct task *task)
{
    struct pool_worker *worker = TAKE(task->worker);
    worker->task = NULL;
    TAILQ_REMOVE(&pool->busy, worker, link);
    pool->busy_count--;
    return worker;
}

/* After `max` was lowered, the workers that are left may have slots above it. */
static void renumber(struct pool *pool, struct pool_worker *worker)
{
    pool->slot_users[worker->slot]--;
    for (worker->slot = 0; pool->slot_users[worker->slot];)
        worker->slot++;
    pool->slot_users[worker->slot]++;
}

/* The idle worker used next is the one that went idle last. */
static void assign(struct pool *pool, struct task *task)
{
    struct pool_worker *worker = leave_idle(pool, TAILQ_FIRST(&pool->idle));
    if (worker->slot >= pool->policy.max)
        renumber(pool, worker);
    enter_busy(pool, worker, task);
    pool->hooks->assign(pool->host, worker);
}

/* The idle worker retired first is the one that has been idle longest. */
static void retire_coldest(struct pool *pool)
{
    retire(pool, leave_idle(pool, TAILQ_LAST(&pool->idle, pool_workers)));
}

static void shrink_to(struct pool *pool, unsigned size, enum resize_reason reason)
{
    unsigned before = pool->total;
    while (pool->total > size && pool->idle_count > 0)
        retire_coldest(pool);
    announce(pool, reason, before);
}

/* Adds idle workers, to be used lowest slot first. */
static void grow(struct pool *pool, unsigned growth, enum resize_reason reason, double now)
{
    unsigned before = pool->total;
    struct pool_workers fresh = TAILQ_HEAD_INITIALIZER(fresh);
    struct pool_worker *worker, *next;

    for (unsigned slot = 0; pool->total < before + growth; slot++) {
        if (pool->slot_users[slot])
            continue;
        worker = pool->hooks->create(pool->host, slot);
        if (!worker) {
            pool->starved = true;
            break;
        }
        join(pool, worker, slot);
        TAILQ_INSERT_HEAD(&fresh, worker, link);
    }
    TAILQ_FOREACH_SAFE(worker, &fresh, link, next)
        enter_idle(pool, worker, now);
    announce(pool, reason, before);
}

/* Grows if the decision says so, and tells whether a worker now waits for the job. */
static bool provide(struct pool *pool, struct decision decision, double now)
{
    if (decision.action == ACTION_GROW)
        grow(pool, decision.growth, decision.reason, now);
    return decision.action <= ACTION_GROW && pool->idle_count > 0;
}

static void assign_next(struct pool *pool)
{
    pool->scheduler_went_last = false;
    assign(pool, queue_take(&pool->queue));
}

void pool_dispatch(struct pool *pool, double now)
{
    grow(pool, policy_shortfall(&pool->policy, load_of(pool)), RESIZE_CONFIG, now);
    while (unscheduled(pool) && provide(pool, policy_backlog(&pool->policy, load_of(pool)), now))
        assign_next(pool);
}

void pool_throttle(struct pool *pool, bool throttled)
{
    pool->throttled = throttled;
}

void pool_set_target(struct pool *pool, unsigned target, bool retire_rest)
{
    pool->target = target;
    if (retire_rest)
        shrink_to(pool, target, RESIZE_ADAPT);
}

struct pool *pool_new(const struct policy *policy, const struct pool_hooks *hooks, void *host,
                      double now)
{
    struct pool *pool = xcalloc(1, sizeof(*pool));
    pool->policy = *policy;
    pool->hooks = hooks;
    pool->host = host;
    pool->paused = true;
    pool->next_trim = now + policy->trim_interval;
    queue_init(&pool->queue);
    TAILQ_INIT(&pool->busy);
    TAILQ_INIT(&pool->idle);
    TAILQ_INIT(&pool->backing_off);
    return pool;
}

void pool_free(struct pool *pool)
{
    pool_retire_idle(pool);
    free(pool);
}

void pool_configure(struct pool *pool, const struct policy *policy, double now)
{
    if (policy->trim_interval != pool->policy.trim_interval)
        pool->next_trim = now + policy->trim_interval;
    pool->policy = *policy;
    pool_recover(pool);
    shrink_to(pool, policy->max, RESIZE_CONFIG);
    pool_dispatch(pool, now);
}

void pool_set_paused(struct pool *pool, bool paused)
{
    pool->paused = paused;
}

struct pool_counts pool_counts(const struct pool *pool)
{
    return (struct pool_counts){pool->total, pool->busy_count, pool->queue.length,
                                pool->queue.scheduled};
}

bool pool_is_full(const struct pool *pool)
{
    return policy_arrival(&pool->policy, load_of(pool)).action == ACTION_FULL;
}

bool pool_queue_is_full(const struct pool *pool)
{
    return pool->queue.length >= pool->policy.queue;
}

void pool_submit(struct pool *pool, struct task *task, double now)
{
    if (!task->class && provide(pool, policy_arrival(&pool->policy, load_of(pool)), now))
        assign(pool, task);
    else
        queue_add(&pool->queue, task);
}

struct task *pool_evict(struct pool *pool, uint32_t owner)
{
    struct task *task = NULL;
    if (pool->policy.when_full == FULL_DISCARD_OLDEST)
        task = queue_oldest(&pool->queue, owner);
    if (pool->policy.when_full == FULL_DISCARD_NEWEST)
        task = queue_newest(&pool->queue, owner);
    if (task)
        queue_remove(&pool->queue, task, task->class);
    return task;
}

void pool_retire(struct pool *pool, struct pool_worker *worker, enum resize_reason reason)
{
    pool_recover(pool);
    retire(pool, leave_idle(pool, worker));
    announce(pool, reason, pool->total + 1);
}

void pool_vacate(struct pool *pool, struct task *task, double now)
{
    struct pool_worker *worker = task->worker;

    if (task->user_queue)
        queue_remove(&pool->queue, task, task->class);
    if (!worker)
        return;
    enter_idle(pool, leave_busy(pool, task), now);
    pool->lost_worker |= worker->outdated;
    if (worker->outdated)
        pool_retire(pool, worker, RESIZE_CONFIG);
    shrink_to(pool, pool->policy.max, RESIZE_CONFIG);
}

/* A worker that finishes takes the next job at once, unless a lowered `max` waited for it. */
void pool_refill(struct pool *pool, double now)
{
    if (unscheduled(pool) && policy_backlog(&pool->policy, load_of(pool)).action == ACTION_USE_IDLE)
        assign_next(pool);
    else if (pool->total == 0 || pool->lost_worker)
        pool_dispatch(pool, now);
    pool->lost_worker = false;
}

void pool_release(struct pool *pool, struct task *task, double now)
{
    pool_vacate(pool, task, now);
    pool_refill(pool, now);
}

/* A user's own tasks keep their order, whether or not they ask for resources. Other users'
 * alternate. */
bool pool_has_worker_for(struct pool *pool, const struct task *task, bool waits_its_turn)
{
    const struct task *rival = waits_its_turn ? queue_peek(&pool->queue) : NULL;

    if (rival &&
        (rival->owner == task->owner ? task_compare(rival, task) < 0 : pool->scheduler_went_last))
        return false;
    return policy_backlog(&pool->policy, load_of(pool)).action <= ACTION_GROW;
}

bool pool_start(struct pool *pool, struct task *task, double now)
{
    bool provided = provide(pool, policy_backlog(&pool->policy, load_of(pool)), now);

    queue_remove(&pool->queue, task, true);
    pool->scheduler_went_last = true;
    if (provided)
        assign(pool, task);
    return provided;
}

bool pool_wants_worker(const struct pool *pool)
{
    struct load load = load_of(pool);

    load.starved = false;
    return policy_shortfall(&pool->policy, load) > 0 ||
           (load.queued > 0 && policy_backlog(&pool->policy, load).action == ACTION_GROW);
}

void pool_make_worker(struct pool *pool, double now)
{
    if (pool->queue.scheduled > 0)
        provide(pool, policy_backlog(&pool->policy, load_of(pool)), now);
}

void pool_adopt(struct pool *pool, struct pool_worker *worker, unsigned slot, struct task *task)
{
    join(pool, worker, MIN(slot, POOL_WORKERS_MAX - 1));
    enter_busy(pool, worker, task);
}

void pool_back_off(struct pool *pool, struct task *task, double now)
{
    struct pool_worker *worker = leave_busy(pool, task);
    worker->idle_since = now;
    TAILQ_INSERT_TAIL(&pool->backing_off, worker, link);
    pool->starved = true;
}

void pool_recover(struct pool *pool)
{
    TAILQ_CONCAT(&pool->idle, &pool->backing_off, link);
    pool->idle_count = pool->total - pool->busy_count;
    pool->starved = false;
}

void pool_tick(struct pool *pool, double now)
{
    shrink_to(pool, pool->policy.max, RESIZE_CONFIG);
    pool_dispatch(pool, now);

    if (now >= pool->next_trim) {
        /* Keep the beat through late ticks, but do not make up for missed ones. */
        pool->next_trim += pool->policy.trim_interval;
        if (pool->next_trim <= now)
            pool->next_trim = now + pool->policy.trim_interval;
        struct load load = load_of(pool);
        load.queued = unscheduled(pool);
        shrink_to(pool, pool->total - policy_trim(&pool->policy, load), RESIZE_TRIM);
    }

    unsigned before = pool->total;
    while (pool->idle_count &&
           policy_expires(&pool->policy, load_of(pool),
                          now - TAILQ_LAST(&pool->idle, pool_workers)->idle_since))
        retire_coldest(pool);
    announce(pool, RESIZE_KEEP_ALIVE, before);
}

void pool_retire_idle(struct pool *pool)
{
    pool_recover(pool);
    shrink_to(pool, 0, RESIZE_CONFIG);
}
