/* The pool's rules, through the scheduler. */
#include "machine.h"
#include "suite.h"

static struct policy queue_first(unsigned min, unsigned max, size_t queue)
{
    return (struct policy){POLICY_QUEUE_FIRST, min, max, queue, FULL_ABORT, INFINITY, 60};
}

static struct task *submit(unsigned user, int32_t priority)
{
    struct made_up_job *job = machine_add(user, machine.now, 0);

    job->task.priority = priority;
    ck_assert(machine_submit(job));
    return &job->task;
}

static void end_all(void)
{
    for (size_t i = 0; i < machine.job_count; i++)
        if (machine.jobs[i].task.worker)
            machine_end(&machine.jobs[i]);
}

static unsigned workers(void)
{
    return pool_counts(machine.pools->workers).workers;
}

START_TEST(doubling_grows_then_trims_to_three)
{
    static const unsigned growth[] = {2, 2, 4, 4, 8, 8, 8, 8, 9, 10, 10, 10};
    static const unsigned trims[] = {8, 6, 5, 4, 3, 3};
    machine_start(1, doubling(2, 10));
    for (size_t i = 0; i < ARRAY_SIZE(growth); i++) {
        submit(0, 0);
        ck_assert_uint_eq(workers(), growth[i]);
    }
    ck_assert_uint_eq(machine.pools->queued, 2);
    end_all();
    for (int second = 1; second <= 60; second++) {
        machine_tick(second);
        ck_assert_uint_eq(workers(), second < 10 ? 10 : trims[second / 10 - 1]);
    }
    machine_stop();
}
END_TEST

START_TEST(a_trim_needs_slack_and_keeps_min)
{
    struct policy seven = doubling(7, 8), two = doubling(2, 8);
    ck_assert_uint_eq(policy_trim(&seven, (struct pool_load){.total = 8, .idle = 8}), 0);
    ck_assert_uint_eq(policy_trim(&two, (struct pool_load){.total = 8, .idle = 4}), 0);
    ck_assert_uint_eq(policy_trim(&two, (struct pool_load){.total = 8, .idle = 5}), 2);
    ck_assert_uint_eq(policy_trim(&two, (struct pool_load){.total = 8, .idle = 8, .queued = 1}), 0);
}
END_TEST

START_TEST(queue_first_follows_its_example_whatever_its_jobs_ask_for)
{
    for (int cpus = 0; cpus < 2; cpus++) {
        machine_start(8, queue_first(2, 4, 3));
        ck_assert_uint_eq(workers(), 0);
        for (int number = 1; number <= 8; number++) {
            struct made_up_job *job = machine_add(0, 0, 0);
            job->shape.needs.cpus = cpus;
            ck_assert_int_eq(machine_submit(job), number < 8);
            ck_assert_int_eq(job->starts, number <= 2 || number == 6 || number == 7);
        }
        end_all();
        machine_tick(59);
        ck_assert_uint_eq(workers(), 4);
        machine_tick(60);
        ck_assert_uint_eq(workers(), 2);
        machine_stop();
    }
}
END_TEST

START_TEST(queue_first_fills_its_core_even_beside_an_idle_worker)
{
    machine_start(1, queue_first(2, 4, 3));
    submit(0, 0);
    end_all();
    ck_assert_uint_eq(submit(0, 0)->worker->entry.slot, 1);
    machine_stop();
}
END_TEST

START_TEST(queue_first_grows_for_a_backlog_only_past_its_bound)
{
    machine_start(1, queue_first(1, 9, 3));
    for (int i = 0; i < 6; i++)
        sched_enqueue(&machine_add(0, 0, 0)->task);
    machine_dispatch();
    ck_assert_uint_eq(workers(), 3);
    machine_stop();
}
END_TEST

START_TEST(the_warmest_worker_is_used_and_the_coldest_retired)
{
    machine_start(1, doubling(3, 3));
    for (int i = 0; i < 3; i++)
        ck_assert_uint_eq(submit(0, 0)->worker->entry.slot, i);
    for (int i = 0; i < 3; i++) {
        machine.now++;
        machine_end(&machine.jobs[(i + 2) % 3]);
    }
    machine_configure(0, doubling(2, 2));
    ck_assert_uint_eq(submit(0, 0)->worker->entry.slot, 1);
    ck_assert_uint_eq(submit(0, 0)->worker->entry.slot, 0);
    machine_stop();
}
END_TEST

START_TEST(users_take_turns_and_priority_orders_their_own)
{
    static const int order[] = {0, 2, 4, 1, 5, 3};
    machine_start(1, doubling(1, 1));
    submit(1, 0);
    submit(1, 5);
    submit(1, 9);
    submit(1, 5);
    submit(2, 0);
    submit(2, 0);
    for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
        ck_assert_ptr_nonnull(machine.jobs[order[i]].task.worker);
        machine_end(&machine.jobs[order[i]]);
    }
    machine_stop();
}
END_TEST

START_TEST(a_job_stays_queued_until_a_worker_can_be_made)
{
    machine_start(1, doubling(0, 4));
    machine.cannot_create = true;
    const struct task *task = submit(0, 0);
    ck_assert_ptr_nonnull(task->class);
    machine.cannot_create = false;
    pool_recover(machine.pools->workers);
    machine_tick(1);
    ck_assert_ptr_nonnull(task->worker);
    machine_stop();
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

static void act_at_random(unsigned *seed)
{
    struct sched_pool *pool = machine.pools;
    unsigned action = pick(seed, 100);
    struct made_up_job *some = &machine.jobs[pick(seed, (unsigned)machine.job_count + 1)];

    if (action < 30) {
        size_t before = pool->queued;
        struct made_up_job *job = machine_add(pick(seed, 3), machine.now, 0);
        job->task.priority = (int32_t)pick(seed, 3);
        machine.job_count -= !machine_submit(job);
        ck_assert(pool->queued <= pool->rules.policy.queue || pool->queued <= before);
    } else if (action < 90 && some->task.worker) {
        machine_end(some);
    } else if (action == 90) {
        machine_configure(0, any_policy(seed));
    } else if (action >= 91) {
        pool->paused ^= action == 91;
        machine_tick(machine.now);
    }
}

START_TEST(nothing_is_lost_doubled_or_left_waiting)
{
    for (unsigned first_seed = 1; first_seed <= 300; first_seed++) {
        unsigned seed = first_seed;
        struct sched_pool *pool = machine.pools;
        machine_start(1, any_policy(&seed));
        for (int step = 0; step < 1000; step++) {
            machine.now = step / 10.0;
            act_at_random(&seed);
            struct pool_counts now = pool_counts(pool->workers);
            if (now.workers > now.busy &&
                (now.workers > pool->rules.policy.max || (pool->queued && !pool->paused)))
                ck_abort_msg("seed %u: an idle worker above max, or beside a queued job",
                             first_seed);
        }
        pool->paused = false;
        machine_dispatch();
        machine_run_all();
    }
}
END_TEST

SUITE(doubling_grows_then_trims_to_three, a_trim_needs_slack_and_keeps_min,
      queue_first_follows_its_example_whatever_its_jobs_ask_for,
      queue_first_fills_its_core_even_beside_an_idle_worker,
      queue_first_grows_for_a_backlog_only_past_its_bound,
      the_warmest_worker_is_used_and_the_coldest_retired,
      users_take_turns_and_priority_orders_their_own, a_job_stays_queued_until_a_worker_can_be_made,
      nothing_is_lost_doubled_or_left_waiting)
