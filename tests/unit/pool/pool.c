#include "pool/pool.h"

#include <math.h>

#include "suite.h"

#define TASKS 400

struct fixture {
    struct pool *pool;
    struct policy policy;
    struct task tasks[TASKS];
    int runs[TASKS];
    size_t submitted;
    bool cannot_create;
};

static struct pool_worker *create(void *host, unsigned slot UNUSED)
{
    return ((struct fixture *)host)->cannot_create ? NULL : xcalloc(1, sizeof(struct pool_worker));
}

static void assign(void *host, struct pool_worker *worker)
{
    ((struct fixture *)host)->runs[worker->task->id]++;
}

static void retire(void *host UNUSED, struct pool_worker *worker)
{
    ck_assert_ptr_null(worker->task);
    free(worker);
}

static void resized(void *host, enum resize_reason reason UNUSED, unsigned from, unsigned to)
{
    ck_assert(to < from || to <= ((struct fixture *)host)->policy.max);
}

static const struct pool_hooks hooks = {create, assign, retire, resized};

static struct policy doubling(unsigned min, unsigned max)
{
    return (struct policy){POLICY_DOUBLING, min, max, QUEUE_UNBOUNDED, FULL_ABORT, 10, INFINITY};
}

static struct policy queue_first(unsigned min, unsigned max, size_t queue)
{
    return (struct policy){POLICY_QUEUE_FIRST, min, max, queue, FULL_ABORT, INFINITY, 60};
}

static void start(struct fixture *b, struct policy policy)
{
    *b = (struct fixture){.policy = policy};
    b->pool = pool_new(&policy, &hooks, b, 0);
    pool_set_paused(b->pool, false);
    pool_dispatch(b->pool, 0);
}

static struct task *submit(struct fixture *b, uint32_t owner, int32_t priority)
{
    struct task *task = &b->tasks[b->submitted];
    *task = (struct task){.id = (int64_t)b->submitted++, .owner = owner, .priority = priority};
    pool_submit(b->pool, task, 0);
    return task;
}

static void release_all(struct fixture *b)
{
    for (size_t i = 0; i < b->submitted; i++)
        pool_release(b->pool, &b->tasks[i], 0);
}

static void stop(struct fixture *b)
{
    release_all(b);
    pool_free(b->pool);
}

static unsigned workers(const struct fixture *b)
{
    return pool_counts(b->pool).workers;
}

START_TEST(doubling_grows_then_trims_to_three)
{
    static const unsigned growth[] = {2, 2, 4, 4, 8, 8, 8, 8, 9, 10, 10, 10};
    static const unsigned trims[] = {8, 6, 5, 4, 3, 3};
    struct fixture b;
    start(&b, doubling(2, 10));
    for (size_t i = 0; i < ARRAY_SIZE(growth); i++) {
        submit(&b, 0, 0);
        ck_assert_uint_eq(workers(&b), growth[i]);
    }
    ck_assert_uint_eq(pool_counts(b.pool).queued, 2);
    release_all(&b);
    for (int second = 1; second <= 60; second++) {
        pool_tick(b.pool, second);
        ck_assert_uint_eq(workers(&b), second < 10 ? 10 : trims[second / 10 - 1]);
    }
    stop(&b);
}
END_TEST

START_TEST(a_trim_needs_slack_and_keeps_min)
{
    struct policy seven = doubling(7, 8), two = doubling(2, 8);
    ck_assert_uint_eq(policy_trim(&seven, (struct load){.total = 8, .idle = 8}), 0);
    ck_assert_uint_eq(policy_trim(&two, (struct load){.total = 8, .idle = 4}), 0);
    ck_assert_uint_eq(policy_trim(&two, (struct load){.total = 8, .idle = 5}), 2);
    ck_assert_uint_eq(policy_trim(&two, (struct load){.total = 8, .idle = 8, .queued = 1}), 0);
}
END_TEST

START_TEST(queue_first_follows_its_example)
{
    struct fixture b;
    start(&b, queue_first(2, 4, 3));
    ck_assert_uint_eq(workers(&b), 0);
    for (int job = 1; job <= 7; job++)
        ck_assert_int_eq(submit(&b, 0, 0)->worker != NULL, job <= 2 || job >= 6);
    ck_assert(pool_is_full(b.pool));
    release_all(&b);
    pool_tick(b.pool, 59);
    ck_assert_uint_eq(workers(&b), 4);
    pool_tick(b.pool, 60);
    ck_assert_uint_eq(workers(&b), 2);
    stop(&b);
}
END_TEST

START_TEST(queue_first_fills_its_core_even_beside_an_idle_worker)
{
    struct fixture b;
    start(&b, queue_first(2, 4, 3));
    pool_release(b.pool, submit(&b, 0, 0), 0);
    ck_assert_uint_eq(submit(&b, 0, 0)->worker->slot, 1);
    stop(&b);
}
END_TEST

START_TEST(queue_first_grows_for_a_backlog_only_past_its_bound)
{
    struct fixture b;
    start(&b, queue_first(1, 9, 3));
    pool_set_paused(b.pool, true);
    pool_dispatch(b.pool, 0);
    for (int i = 0; i < 6; i++)
        submit(&b, 0, 0);
    ck_assert_uint_eq(workers(&b), 0);
    pool_set_paused(b.pool, false);
    pool_dispatch(b.pool, 0);
    ck_assert_uint_eq(workers(&b), 3);
    stop(&b);
}
END_TEST

START_TEST(the_warmest_worker_is_used_and_the_coldest_retired)
{
    struct fixture b;
    start(&b, doubling(3, 3));
    for (int i = 0; i < 3; i++)
        ck_assert_uint_eq(submit(&b, 0, 0)->worker->slot, i);
    pool_release(b.pool, &b.tasks[2], 1);
    pool_release(b.pool, &b.tasks[0], 2);
    pool_release(b.pool, &b.tasks[1], 3);
    b.policy = doubling(2, 2);
    pool_configure(b.pool, &b.policy, 4);
    ck_assert_uint_eq(submit(&b, 0, 0)->worker->slot, 1);
    ck_assert_uint_eq(submit(&b, 0, 0)->worker->slot, 0);
    stop(&b);
}
END_TEST

START_TEST(users_take_turns_and_priority_orders_their_own)
{
    static const int order[] = {0, 2, 4, 1, 5, 3};
    struct fixture b;
    start(&b, doubling(1, 1));
    submit(&b, 1, 0);
    submit(&b, 1, 5);
    submit(&b, 1, 9);
    submit(&b, 1, 5);
    submit(&b, 2, 0);
    submit(&b, 2, 0);
    for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
        ck_assert_ptr_nonnull(b.tasks[order[i]].worker);
        pool_release(b.pool, &b.tasks[order[i]], 0);
    }
    stop(&b);
}
END_TEST

START_TEST(a_job_stays_queued_until_a_worker_can_be_made)
{
    struct fixture b;
    start(&b, doubling(0, 4));
    b.cannot_create = true;
    struct task *task = submit(&b, 0, 0);
    ck_assert_ptr_nonnull(task->user_queue);
    b.cannot_create = false;
    pool_recover(b.pool);
    pool_tick(b.pool, 1);
    ck_assert_ptr_nonnull(task->worker);
    stop(&b);
}
END_TEST

static unsigned pick(unsigned *seed, unsigned choices)
{
    return (unsigned)rand_r(seed) % choices;
}

static struct policy any_policy(unsigned *seed)
{
    unsigned max = 1 + pick(seed, 12);
    size_t queue = pick(seed, 3) ? pick(seed, 6) : QUEUE_UNBOUNDED;
    return (struct policy){pick(seed, 2), pick(seed, max + 1), max, queue, FULL_ABORT, 3, 5};
}

static void act_at_random(struct fixture *b, unsigned *seed, bool *paused, double now)
{
    unsigned action = pick(seed, 100);
    struct task *some = &b->tasks[pick(seed, (unsigned)b->submitted + 1)];
    if (action < 30 && !pool_is_full(b->pool)) {
        size_t before = pool_counts(b->pool).queued;
        submit(b, pick(seed, 3), (int32_t)pick(seed, 3));
        ck_assert(pool_counts(b->pool).queued <= b->policy.queue ||
                  pool_counts(b->pool).queued == before);
    } else if (action < 90 && some->worker) {
        pool_release(b->pool, some, now);
    } else if (action == 90) {
        b->policy = any_policy(seed);
        pool_configure(b->pool, &b->policy, now);
    } else if (action == 91) {
        pool_set_paused(b->pool, *paused = !*paused);
        pool_dispatch(b->pool, now);
    } else if (action > 91) {
        pool_tick(b->pool, now);
    }
}

START_TEST(nothing_is_lost_doubled_or_left_waiting)
{
    for (unsigned first_seed = 1; first_seed <= 300; first_seed++) {
        unsigned seed = first_seed;
        bool paused = false;
        struct fixture b;
        start(&b, any_policy(&seed));
        for (int step = 0; step < 1000 && b.submitted + 1 < TASKS; step++) {
            act_at_random(&b, &seed, &paused, step / 10.0);
            struct pool_counts now = pool_counts(b.pool);
            if (now.workers > now.busy && (now.workers > b.policy.max || (now.queued && !paused)))
                ck_abort_msg("seed %u: an idle worker above max, or beside a queued job",
                             first_seed);
        }
        pool_set_paused(b.pool, false);
        pool_dispatch(b.pool, 100);
        for (size_t i = 0; pool_counts(b.pool).busy > 0; i = (i + 1) % TASKS)
            if (b.tasks[i].worker)
                pool_release(b.pool, &b.tasks[i], 100);
        for (size_t i = 0; i < b.submitted; i++)
            if (b.runs[i] != 1)
                ck_abort_msg("seed %u: job %zu ran %d times", first_seed, i, b.runs[i]);
        stop(&b);
    }
}
END_TEST

SUITE(doubling_grows_then_trims_to_three, a_trim_needs_slack_and_keeps_min,
      queue_first_follows_its_example, queue_first_fills_its_core_even_beside_an_idle_worker,
      queue_first_grows_for_a_backlog_only_past_its_bound,
      the_warmest_worker_is_used_and_the_coldest_retired,
      users_take_turns_and_priority_orders_their_own, a_job_stays_queued_until_a_worker_can_be_made,
      nothing_is_lost_doubled_or_left_waiting)
