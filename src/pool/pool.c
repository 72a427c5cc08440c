#include "pool/pool.h"

TAILQ_HEAD(pool_workers, pool_worker);

struct pool {
    struct policy policy;
    const struct pool_hooks *hooks;
    void *host;

    struct pool_workers idle; /* the one that went idle last is first */
    struct pool_workers backing_off;
    unsigned total, busy_count, idle_count, borrowed;
    uint16_t slot_users[POOL_WORKERS_MAX];

    unsigned target;
    bool starved;
    double next_trim;
};

static struct pool_load load_of(const struct pool *pool, size_t queued)
{
    return (struct pool_load){pool->total - pool->borrowed, pool->idle_count, queued, pool->starved,
                              MAX(pool->target, MAX(pool->policy.min, 1))};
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

static unsigned free_slot(const struct pool *pool, unsigned from)
{
    while (pool->slot_users[from])
        from++;
    return from;
}

static void enter_idle(struct pool *pool, struct pool_worker *worker, double now)
{
    worker->idle_since = now;
    TAILQ_INSERT_HEAD(&pool->idle, worker, link);
    pool->idle_count++;
}

static void leave_idle(struct pool *pool, struct pool_worker *worker)
{
    TAILQ_REMOVE(&pool->idle, worker, link);
    pool->idle_count--;
}

static void retire(struct pool *pool, struct pool_worker *worker)
{
    leave_idle(pool, worker);
    pool->slot_users[worker->slot]--;
    pool->total--;
    worker->retired = true;
    pool->hooks->retire(pool->host, worker);
}

/* The idle worker retired first is the one that has been idle longest. */
static void shrink_to(struct pool *pool, unsigned size, enum resize_reason reason)
{
    unsigned before = pool->total;
    while (pool->total - pool->borrowed > size && pool->idle_count > 0)
        retire(pool, TAILQ_LAST(&pool->idle, pool_workers));
    announce(pool, reason, before);
}

struct pool *pool_new(const struct pool_hooks *hooks, void *host)
{
    struct pool *pool = xcalloc(1, sizeof(*pool));
    pool->hooks = hooks;
    pool->host = host;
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
}

void pool_set_target(struct pool *pool, unsigned target, bool retire_rest)
{
    pool->target = target;
    if (retire_rest)
        shrink_to(pool, target, RESIZE_ADAPT);
}

struct pool_counts pool_counts(const struct pool *pool)
{
    struct pool_load load = load_of(pool, 0);
    return (struct pool_counts){pool->total, pool->busy_count, pool->idle_count,
                                policy_room(&pool->policy, load),
                                policy_shortfall(&pool->policy, load)};
}

struct decision pool_decide(const struct pool *pool, size_t others, bool arrives)
{
    return (arrives ? policy_arrival : policy_backlog)(&pool->policy, load_of(pool, others));
}

/* The new workers are used lowest slot first. */
struct pool_worker *pool_grow(struct pool *pool, unsigned growth, enum resize_reason reason,
                              double now)
{
    unsigned before = pool->total;
    struct pool_workers fresh = TAILQ_HEAD_INITIALIZER(fresh);
    struct pool_worker *worker, *next;

    for (unsigned slot = 0;
         pool->total < MIN(before + growth, POOL_WORKERS_MAX) && !pool->starved;) {
        slot = free_slot(pool, slot);
        pool->starved = !(worker = pool->hooks->create(pool->host, slot));
        if (worker) {
            join(pool, worker, slot);
            TAILQ_INSERT_HEAD(&fresh, worker, link);
        }
    }
    TAILQ_FOREACH_SAFE(worker, &fresh, link, next)
        enter_idle(pool, worker, now);
    announce(pool, reason, before);
    return pool->total > before ? TAILQ_FIRST(&pool->idle) : NULL;
}

struct pool_worker *pool_take(struct pool *pool)
{
    struct pool_worker *worker = TAILQ_FIRST(&pool->idle);
    if (!worker)
        return NULL;

    leave_idle(pool, worker);
    pool->busy_count++;
    /* After `max` was lowered, the workers that are left may have slots above it. */
    if (worker->slot >= pool->policy.max) {
        pool->slot_users[worker->slot]--;
        pool->slot_users[worker->slot = free_slot(pool, 0)]++;
    }
    return worker;
}

void pool_prefer(struct pool *pool, struct pool_worker *worker)
{
    pool_recover(pool);
    leave_idle(pool, worker);
    enter_idle(pool, worker, worker->idle_since);
}

unsigned pool_free_slot(const struct pool *pool)
{
    return pool->total < POOL_WORKERS_MAX ? free_slot(pool, 0) : POOL_WORKERS_MAX;
}

void pool_put(struct pool *pool, struct pool_worker *worker, bool broken, double now)
{
    pool->busy_count--;
    enter_idle(pool, worker, now);
    if (worker->outdated) {
        pool_retire(pool, worker, RESIZE_CONFIG);
    } else if (broken) {
        leave_idle(pool, worker);
        TAILQ_INSERT_TAIL(&pool->backing_off, worker, link);
    }
    pool->starved |= broken;
    shrink_to(pool, pool->policy.max, RESIZE_CONFIG);
}

void pool_retire(struct pool *pool, struct pool_worker *worker, enum resize_reason reason)
{
    pool_recover(pool);
    retire(pool, worker);
    announce(pool, reason, pool->total + 1);
}

void pool_adopt(struct pool *pool, struct pool_worker *worker, unsigned slot)
{
    join(pool, worker, MIN(slot, POOL_WORKERS_MAX - 1));
    pool->busy_count++;
}

void pool_lend(struct pool *pool, int step)
{
    pool->borrowed += (unsigned)step;
}

void pool_recover(struct pool *pool)
{
    TAILQ_CONCAT(&pool->idle, &pool->backing_off, link);
    pool->idle_count = pool->total - pool->busy_count;
    pool->starved = false;
}

void pool_tick(struct pool *pool, size_t queued, double now)
{
    shrink_to(pool, pool->policy.max, RESIZE_CONFIG);
    if (now >= pool->next_trim) {
        /* Keep the beat through late ticks, but do not make up for missed ones. */
        pool->next_trim += pool->policy.trim_interval;
        if (pool->next_trim <= now)
            pool->next_trim = now + pool->policy.trim_interval;
        shrink_to(pool,
                  pool->total - pool->borrowed - policy_trim(&pool->policy, load_of(pool, queued)),
                  RESIZE_TRIM);
    }

    unsigned before = pool->total;
    for (struct pool_worker *coldest;
         (coldest = TAILQ_LAST(&pool->idle, pool_workers)) &&
         policy_expires(&pool->policy, load_of(pool, queued), now - coldest->idle_since);)
        retire(pool, coldest);
    announce(pool, RESIZE_KEEP_ALIVE, before);
}

void pool_retire_idle(struct pool *pool)
{
    pool_recover(pool);
    shrink_to(pool, 0, RESIZE_CONFIG);
}
