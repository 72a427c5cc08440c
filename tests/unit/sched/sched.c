/* Examples of the scheduler's rules. tests/simulation checks that they always hold. */
#include "machine.h"
#include "sched/backlog.h"
#include "suite.h"

#define HOUR 3600.0

static struct made_up_job *add(unsigned user, double arrival, double run_time, double timeout,
                               double cpus)
{
    struct made_up_job *job = machine_add(user, arrival, run_time);

    job->shape.timeout = timeout;
    job->shape.needs.cpus = cpus;
    return job;
}

static struct made_up_job *add_gpus(unsigned user, double arrival, double run_time, double gpus)
{
    struct made_up_job *job = machine_add(user, arrival, run_time);

    job->shape.needs.gpus = gpus;
    return job;
}

/* How many jobs started while it was queued. */
static int passed_by(const struct made_up_job *job)
{
    int count = 0;

    for (size_t i = 0; i < machine.job_count; i++)
        count += machine.jobs[i].started_at >= job->task.queued_at &&
                 machine.jobs[i].started_at < job->started_at;
    return count;
}

START_TEST(a_wide_job_starts_among_a_stream_of_narrow_ones)
{
    for (unsigned narrow_user = 0; narrow_user < 2; narrow_user++) {
        const struct made_up_job *wide = NULL;
        machine_start(4, doubling(0, 8));
        for (int second = 0; second < 600; second++) {
            add(narrow_user, second, 3 + second % 3, INFINITY, 1);
            wide = second == 10 ? add(0, second, 1, INFINITY, 4) : wide;
        }
        machine_run_all();
        ck_assert(wide && wide->started_at < 30);
    }
}
END_TEST

START_TEST(only_a_job_that_ends_in_time_passes_the_first)
{
    machine_start(4, doubling(0, 8));
    add(0, 0, 100, 100, 3);
    const struct made_up_job *wide = add(0, 1, 10, 10, 4), *slow = add(0, 2, 200, 200, 1),
                             *quick = add(0, 3, 50, 50, 1);
    machine_run_all();
    ck_assert(quick->started_at == 3 && wide->started_at == 100 && slow->started_at == 110);
}
END_TEST

START_TEST(the_user_who_has_used_least_goes_first)
{
    machine_start(1, doubling(0, 8));
    add(1, 0, 100, INFINITY, 1);
    const struct made_up_job *heavy = add(1, 1, 10, INFINITY, 1),
                             *light = add(2, 2, 10, INFINITY, 1);
    machine_run_all();
    ck_assert(light->started_at == 100 && heavy->started_at == 110);
}
END_TEST

START_TEST(shares_are_packed_so_that_whole_devices_stay_free)
{
    machine_start(8, doubling(0, 8));
    for (int i = 0; i < 3; i++)
        add_gpus(0, i, 100, i < 2 ? 0.5 : 3);
    machine_run_all();
    ck_assert(machine.jobs[2].started_at == 2);
}
END_TEST

START_TEST(a_job_with_no_worker_to_come_keeps_no_gpu_idle)
{
    machine_start(8, doubling(0, 2));
    add_gpus(0, 0, 10, 1)->task.pool = &machine.pools[1];
    machine_add(1, 0, 1000);
    machine_add(1, 0, 1000);
    const struct made_up_job *wide = add_gpus(2, 1, 10, 4);
    struct made_up_job *narrow = add_gpus(1, 20, 10, 1);
    narrow->task.pool = &machine.pools[1];
    machine_run_all();
    ck_assert(narrow->started_at == 20 && wide->started_at == 1000);
}
END_TEST

START_TEST(an_overdue_sweep_lets_a_new_user_in_and_keeps_its_own_priorities)
{
    machine_start(4, doubling(0, 8));
    for (int i = 0; i < 280; i++)
        add(0, 0, 2 * HOUR, INFINITY, 1);
    const struct made_up_job *newcomer = add(1, 51 * HOUR, HOUR, INFINITY, 1);
    struct made_up_job *urgent = add(0, 61 * HOUR, HOUR, INFINITY, 1);
    urgent->task.priority = 1;
    machine_run_all();
    ck_assert(newcomer->started_at == 52 * HOUR && urgent->started_at == 62 * HOUR);
}
END_TEST

START_TEST(the_turns_that_an_overdue_sweep_gives_back_do_not_put_off_an_older_job)
{
    machine_start(4, doubling(0, 8));
    machine_add(2, 0, 60.5 * HOUR)->shape.needs.memory = 100;
    struct made_up_job *oldest = machine_add(0, 1, HOUR);
    oldest->shape.needs.memory = 10;
    for (int i = 0; i < 200; i++)
        add(0, HOUR, HOUR, INFINITY, 1)->shape.needs.gpus = 4;
    for (int i = 0; i < 20; i++)
        add(1, (58.5 + 2 * i) * HOUR, 2 * HOUR, INFINITY, 1)->shape.needs.memory = 100;
    machine_run_all();
    ck_assert_double_eq(oldest->started_at, 60.5 * HOUR);
}
END_TEST

START_TEST(a_user_who_has_used_a_gpu_still_has_a_turn_at_a_worker)
{
    machine_start(4, doubling(0, 4));
    add_gpus(0, 0, 1000, 4);
    for (int i = 0; i < 900; i++)
        machine_add(1, 2000, 1 + i % 4 / 8.0)->shape.needs.memory = 1;
    const struct made_up_job *plain = machine_add(0, 2010.01, 1),
                             *small = add(0, 2020.01, 1, INFINITY, 1);
    machine_run_all();
    ck_assert(passed_by(plain) <= 4 && passed_by(small) <= 4);
}
END_TEST

START_TEST(falling_timeouts_do_not_put_off_a_wide_job)
{
    machine_start(2, doubling(0, 8));
    for (int i = 0; i < 1000; i++)
        add(0, i / 2.0, 0.9, 7 * 24 * HOUR - 60 * i, 1);
    const struct made_up_job *wide = add(1, 10.25, 1, INFINITY, 2);
    machine_run_all();
    ck_assert_int_le(passed_by(wide), 4);
}
END_TEST

static struct made_up_job *add_preemptible(double arrival, double cpus)
{
    struct made_up_job *job = add(0, arrival, 1000, INFINITY, cpus);
    job->shape.preemptible = true;
    return job;
}

START_TEST(preemption_takes_the_largest_jobs_and_last_the_one_that_loses_least)
{
    machine_start(16, doubling(0, 16));
    const struct made_up_job *jobs[] = {add_preemptible(0, 6),  add_preemptible(10, 3),
                                        add_preemptible(80, 3), add_preemptible(90, 2),
                                        add_preemptible(98, 1), add_preemptible(99, 1)};
    const struct made_up_job *firm = add(1, 100, 5000, INFINITY, 7),
                             *next = add(1, 200, 5000, INFINITY, 4);
    machine_run_all();
    ck_assert(firm->started_at == 100 && next->started_at == 200);
    ck_assert(jobs[0]->lost == 100 && jobs[5]->lost == 1);
    ck_assert(jobs[2]->lost == 120 && jobs[4]->lost == 102 && jobs[1]->lost + jobs[3]->lost == 0);
}
END_TEST

START_TEST(a_users_small_jobs_do_not_fill_their_cap_for_ever)
{
    machine_start(4, doubling(0, 8));
    sched_set_caps(machine.users,
                   (const int64_t[]){2 * (int64_t)WHOLE_UNIT, NO_CAP, NO_CAP, NO_CAP}, 1);
    add(0, 0, 0.5, INFINITY, 1);
    const struct made_up_job *wide = add(0, 0, 1, INFINITY, 2), *first = add(0, 0, 1, INFINITY, 1);
    for (int i = 0; i < 100; i++)
        add(0, 0, 1, INFINITY, 1);
    machine_run_all();
    ck_assert(first->started_at == 0 && wide->started_at < 10);
}
END_TEST

START_TEST(shares_hold_however_old_the_backlogs_are)
{
    int starts[2] = {0};

    machine_start(4, doubling(0, 8));
    sched_set_caps(machine.users, (const int64_t[]){NO_CAP, NO_CAP, NO_CAP, NO_CAP}, 10);
    for (unsigned i = 0; i < 1000; i++)
        add(i % 2, 0, 3 * HOUR, INFINITY, 1)->task.shape = &machine.jobs[i % 2].shape;
    machine_run_all();
    for (size_t i = 0; i < machine.job_count; i++)
        starts[i % 2] +=
            machine.jobs[i].started_at > 96 * HOUR && machine.jobs[i].started_at < 360 * HOUR;
    ck_assert(starts[0] > 9 * starts[1] && starts[0] < 11 * starts[1]);
}
END_TEST

START_TEST(a_job_that_comes_back_keeps_its_age)
{
    static const int order[] = {3, 0, 5, 1, 4, 2};

    machine_start(1, doubling(0, 8));
    for (int i = 0; i < 6; i++)
        add(0, i, 1, INFINITY, 1)->task.shape = &machine.jobs->shape;
    for (int i = 0; i < 6; i++)
        sched_enqueue(&machine.jobs[order[i]].task);
    for (int i = 0; i < 6; i++) {
        ck_assert(backlog_by_age(machine.users, machine.pools, false) == &machine.jobs[i].task);
        sched_withdraw(&machine.jobs[i].task, false, (struct instant){0});
    }
    machine_stop();
}
END_TEST

START_TEST(a_preemptible_job_leaves_the_last_place_of_a_limit_to_a_promised_one)
{
    struct task_limit limit = {.most = 1}, *limits = &limit;

    machine_start(4, doubling(0, 8));
    add(1, 0, 100, 100, 3);
    struct made_up_job *wide = add(0, 1, 10, INFINITY, 4), *slow = add(1, 2, 500, INFINITY, 1),
                       *preemptible = add_preemptible(3, 1);
    wide->shape.limits = preemptible->shape.limits = &limits;
    wide->shape.limit_count = preemptible->shape.limit_count = 1;
    machine_run_all();
    ck_assert(wide->started_at == 100 && slow->started_at == 110 && preemptible->preemptions == 0);
}
END_TEST

/* While the quick job claims that worker, the wide one has no promise. */
START_TEST(a_claim_on_a_pools_only_worker_lets_no_job_pass_a_promised_one)
{
    machine_start(4, doubling(0, 8));
    machine_configure(1, doubling(0, 1));
    add(1, 0, 100, 100, 2);
    struct made_up_job *preemptible = add_preemptible(1, 0), *wide = add(2, 2, 10, INFINITY, 4),
                       *slow = add(1, 3, 500, INFINITY, 1), *quick = add(3, 4, 200, INFINITY, 0);
    preemptible->task.pool = wide->task.pool = quick->task.pool = &machine.pools[1];
    quick->shape.timeout = quick->run_time = 50;
    machine_run_all();
    ck_assert(quick->started_at == 4 && wide->started_at == 100 && slow->started_at == 110);
}
END_TEST

SUITE(shares_hold_however_old_the_backlogs_are, a_job_that_comes_back_keeps_its_age,
      a_preemptible_job_leaves_the_last_place_of_a_limit_to_a_promised_one,
      a_claim_on_a_pools_only_worker_lets_no_job_pass_a_promised_one,
      a_wide_job_starts_among_a_stream_of_narrow_ones,
      only_a_job_that_ends_in_time_passes_the_first, the_user_who_has_used_least_goes_first,
      shares_are_packed_so_that_whole_devices_stay_free,
      a_job_with_no_worker_to_come_keeps_no_gpu_idle,
      an_overdue_sweep_lets_a_new_user_in_and_keeps_its_own_priorities,
      the_turns_that_an_overdue_sweep_gives_back_do_not_put_off_an_older_job,
      a_user_who_has_used_a_gpu_still_has_a_turn_at_a_worker,
      falling_timeouts_do_not_put_off_a_wide_job,
      preemption_takes_the_largest_jobs_and_last_the_one_that_loses_least,
      a_users_small_jobs_do_not_fill_their_cap_for_ever)
