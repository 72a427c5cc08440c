#include <math.h>

#include "suite.h"
#include "tune/advice.h"

static const struct policy two = {POLICY_DOUBLING, 2, 2, QUEUE_UNBOUNDED, FULL_ABORT, 10, INFINITY};

/* Eight jobs that arrive together and all run at once, on two CPUs. */
static struct history burst(struct run *runs, double duration, double cpu)
{
    for (size_t i = 0; i < 8; i++)
        runs[i] = (struct run){.arrival = 100, .duration = duration, .cpu = cpu, .memory = 10};
    struct history history = {runs, 8, 2, 1, NULL, 1000};
    history_prepare(&history);
    return history;
}

START_TEST(sleepers_wait_only_for_workers)
{
    struct run runs[8];
    struct history history = burst(runs, 4, 0);
    ck_assert_double_eq_tol(replay(&history, &two).mean_wait, 6, 1e-6);
    struct trial trial;
    ck_assert(advise_for_goal(&history, &two, 4.5, 1000, &trial));
    ck_assert_uint_eq(trial.policy.max, 4);
    ck_assert(!advise_for_goal(&history, &two, 4.5, 35, &trial));
    ck_assert_uint_eq(trial.policy.max, 3);
}
END_TEST

START_TEST(cpu_bound_jobs_share_the_cores)
{
    struct run runs[8];
    struct history history = burst(runs, 4, 1);
    ck_assert_double_eq_tol(runs[0].alone, 1, 1e-6);
    ck_assert_double_eq_tol(replay(&history, &two).mean_wait, 1.5, 1e-6);
    ck_assert_double_eq_tol(trial_with_max(&history, &two, 4).forecast.p95_wait, 2, 1e-6);
    struct trial trial;
    ck_assert(!advise_for_goal(&history, &two, 0.1, 1000, &trial));
}
END_TEST

START_TEST(a_bounded_queue_rejects)
{
    struct run runs[8];
    struct history history = burst(runs, 1, 0);
    struct policy bounded = two;
    bounded.queue = 1;
    ck_assert_uint_eq(replay(&history, &bounded).rejections, 5);
}
END_TEST

START_TEST(the_adaptive_policy_is_replayed)
{
    struct run runs[8];
    struct history history = burst(runs, 4, 0);
    struct policy adaptive = {POLICY_ADAPTIVE, 1, 256, QUEUE_UNBOUNDED, FULL_ABORT, 10, INFINITY};
    ck_assert_uint_eq(replay(&history, &adaptive).peak_workers, 8);
    history = burst(runs, 4, 1);
    ck_assert_uint_le(replay(&history, &adaptive).peak_workers, 4);
}
END_TEST

SUITE(the_adaptive_policy_is_replayed, sleepers_wait_only_for_workers,
      cpu_bound_jobs_share_the_cores, a_bounded_queue_rejects)
