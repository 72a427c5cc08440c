#include "pool/pool.h"

#include <sys/param.h>

#include "base/util.h"

TAILQ_HEAD(seats, seat);

struct pool {
    struct policy policy;
    const struct pool_hooks *hooks;
    void *host;

    struct queue queue;
    struct seats busy;
    struct seats idle; /* the one that went idle last is first */
    struct seats benched;
    unsigned total, busy_count, idle_count;
    uint16_t slot_users[POOL_WORKERS_MAX];

    bool paused;
    bool starved;
    double next_trim;
};

static struct load load_of(const struct pool *pool)
{
    return (struct load){pool->total, pool->idle_count, pool->queue.length, pool->paused,
                         pool->starved};
}

static void announce(struct pool *pool, enum resize_reason reason, unsigned before)
{
    if (pool->total != before)
        pool->hooks->resized(pool->host, reason, before, pool->total);
}

static void join(struct pool *pool, struct seat *seat, unsigned slot)
{
    seat->slot = slot;
    pool->slot_users[slot]++;
    pool->total++;
}

static void retire(struct pool *pool, struct seat *seat)
{
    pool->slot_users[seat->slot]--;
    pool->total--;
    pool->hooks->retire(pool->host, seat);
}

static void enter_idle(struct pool *pool, struct seat *seat, double now)
{
    seat->idle_since = now;
    TAILQ_INSERT_HEAD(&pool->idle, seat, link);
    pool->idle_count++;
}

static struct seat *leave_idle(struct pool *pool, struct seat *seat)
{
    TAILQ_REMOVE(&pool->idle, seat, link);
    pool->idle_count--;
    return seat;
}

static void enter_busy(struct pool *pool, struct seat *seat, struct task *task)
{
    seat->task = task;
    task->seat = seat;
    TAILQ_INSERT_TAIL(&pool->busy, seat, link);
    pool->busy_count++;
}

static struct seat *leave_busy(struct pool *pool, struct task *task)
{
    struct seat *seat = TAKE(task->seat);
    seat->task = NULL;
    TAILQ_REMOVE(&pool->busy, seat, link);
    pool->busy_count--;
    return seat;
}

/* The idle worker used next is the one that went idle last. */
static void assign(struct pool *pool, struct task *task)
{
    struct seat *seat = leave_idle(pool, TAILQ_FIRST(&pool->idle));
    enter_busy(pool, seat, task);
    pool->hooks->assign(pool->host, seat);
}

/* The idle worker retired first is the one that has been idle longest. */
static void retire_coldest(struct pool *pool)
{
    retire(pool, leave_idle(pool, TAILQ_LAST(&pool->idle, seats)));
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
    struct seats fresh = TAILQ_HEAD_INITIALIZER(fresh);
    struct seat *seat, *next;

    for (unsigned slot = 0; pool->total < before + growth; slot++) {
        if (pool->slot_users[slot])
            continue;
        seat = pool->hooks->create(pool->host, slot);
        if (!seat) {
            pool->starved = true;
            break;
        }
        join(pool, seat, slot);
        TAILQ_INSERT_HEAD(&fresh, seat, link);
    }
    TAILQ_FOREACH_SAFE(seat, &fresh, link, next)
        enter_idle(pool, seat, now);
    announce(pool, reason, before);
}

/* Grows if the decision says so, and tells whether a worker now waits for the job. */
static bool provide(struct pool *pool, struct decision decision, double now)
{
    if (decision.action == ACTION_GROW)
        grow(pool, decision.growth, decision.reason, now);
    return decision.action <= ACTION_GROW && pool->idle_count > 0;
}

static void dispatch(struct pool *pool, double now)
{
    grow(pool, policy_shortfall(&pool->policy, load_of(pool)), RESIZE_CONFIG, now);
    while (pool->queue.length && provide(pool, policy_backlog(&pool->policy, load_of(pool)), now))
        assign(pool, queue_take(&pool->queue));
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
    TAILQ_INIT(&pool->benched);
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
    dispatch(pool, now);
}

void pool_set_paused(struct pool *pool, bool paused, double now)
{
    pool->paused = paused;
    dispatch(pool, now);
}

struct pool_counts pool_counts(const struct pool *pool)
{
    return (struct pool_counts){pool->total, pool->busy_count, pool->queue.length};
}

bool pool_is_full(const struct pool *pool)
{
    return policy_arrival(&pool->policy, load_of(pool)).action == ACTION_FULL;
}

void pool_submit(struct pool *pool, struct task *task, double now)
{
    if (provide(pool, policy_arrival(&pool->policy, load_of(pool)), now))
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
        queue_remove(&pool->queue, task);
    return task;
}

/* A worker that finishes takes the next job at once, unless a lowered `max` waits for it. */
void pool_release(struct pool *pool, struct task *task, double now)
{
    if (task->lane)
        queue_remove(&pool->queue, task);
    if (!task->seat)
        return;
    enter_idle(pool, leave_busy(pool, task), now);
    shrink_to(pool, pool->policy.max, RESIZE_CONFIG);
    if (pool->queue.length && pool->idle_count && !pool->paused)
        assign(pool, queue_take(&pool->queue));
}

void pool_adopt(struct pool *pool, struct seat *seat, unsigned slot, struct task *task)
{
    join(pool, seat, MIN(slot, POOL_WORKERS_MAX - 1));
    enter_busy(pool, seat, task);
}

void pool_bench(struct pool *pool, struct task *task, double now)
{
    struct seat *seat = leave_busy(pool, task);
    seat->idle_since = now;
    TAILQ_INSERT_TAIL(&pool->benched, seat, link);
    pool->starved = true;
}

void pool_recover(struct pool *pool)
{
    TAILQ_CONCAT(&pool->idle, &pool->benched, link);
    pool->idle_count = pool->total - pool->busy_count;
    pool->starved = false;
}

void pool_tick(struct pool *pool, double now)
{
    shrink_to(pool, pool->policy.max, RESIZE_CONFIG);
    dispatch(pool, now);

    if (now >= pool->next_trim) {
        /* Keep the beat through late ticks, but do not make up for missed ones. */
        pool->next_trim += pool->policy.trim_interval;
        if (pool->next_trim <= now)
            pool->next_trim = now + pool->policy.trim_interval;
        shrink_to(pool, pool->total - policy_trim(&pool->policy, load_of(pool)), RESIZE_TRIM);
    }

    unsigned before = pool->total;
    while (pool->idle_count && policy_expires(&pool->policy, load_of(pool),
                                              now - TAILQ_LAST(&pool->idle, seats)->idle_since))
        retire_coldest(pool);
    announce(pool, RESIZE_KEEP_ALIVE, before);
}

void pool_retire_idle(struct pool *pool)
{
    pool_recover(pool);
    shrink_to(pool, 0, RESIZE_CONFIG);
}
