#include <assert.h>
#include <math.h>

#include "sched/sched.h"
#include "suite.h"

#define JOBS 600

struct made_up_job {
    struct task task;
    struct demand demands[DEMANDS_MAX];
    struct description description;
    double run_time, started_at;
};

static struct sched sched;
static struct made_up_job jobs[JOBS];
static size_t job_count;

static enum readiness always(void *host UNUSED, struct task *task UNUSED, bool has_promise UNUSED)
{
    return READY;
}

static void begin(double cpus)
{
    job_count = 0;
    sched_init(&sched, always, NULL);
    budget_set(&sched.budget, "cpus", cpus);
    budget_set(&sched.budget, "memory", 100);
    budget_set(&sched.budget, "database", 3);
    for (const char *name = "0\0"
                            "1\0"
                            "2\0";
         *name; name += 2)
        budget_add_device(&sched.budget, name);
}

static struct made_up_job *add(uint32_t owner, double arrival, double run_time, double timeout,
                               double cpus)
{
    struct made_up_job *job = &jobs[job_count];
    *job = (struct made_up_job){
        .task = {.id = (int64_t)job_count++, .owner = owner, .queued_at = arrival},
        .description = {{job->demands, .count = 0}, .timeout = timeout},
        .run_time = run_time,
        .started_at = NAN,
    };
    request_add(&job->description.request, sched.budget.cpus, cpus);
    return job;
}

static struct made_up_job *job_of(const struct grant *grant)
{
    return CONTAINER_OF(grant->task, struct made_up_job, task);
}

/* It adds up what the jobs asked for, and does not trust the scheduler's own sums. */
static void check_budget(void)
{
    const struct resource *resource;
    const struct grant *grant;
    int64_t devices[3] = {0};

    STAILQ_FOREACH(resource, &sched.budget.resources, link) {
        int64_t used = 0;
        TAILQ_FOREACH(grant, &sched.grants, link)
            used += request_amount(&job_of(grant)->description.request, resource);
        assert(used <= resource->total && used == resource->used);
    }
    TAILQ_FOREACH(grant, &sched.grants, link) {
        int64_t gpus = request_amount(&job_of(grant)->description.request, sched.budget.gpus);
        assert(__builtin_popcountll(grant->request.devices) ==
               (gpus + WHOLE_UNIT - 1) / WHOLE_UNIT);
        for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
            devices[i] += grant->request.devices >> i & 1 ? MIN(gpus, WHOLE_UNIT) : 0;
            assert(devices[i] <= WHOLE_UNIT);
        }
    }
}

/* Gives the time of the next end. */
static double end_jobs(double now)
{
    struct grant *grant, *next;
    double soonest = INFINITY;
    TAILQ_FOREACH_SAFE(grant, &sched.grants, link, next) {
        double end = grant->started_at + job_of(grant)->run_time;
        if (end > now) {
            soonest = fmin(soonest, end);
            continue;
        }
        sched_learn(&sched, grant, job_of(grant)->run_time, 0, now);
        sched_release(&sched, grant, now);
    }
    return soonest;
}

static void run_all(void)
{
    size_t next = 0;
    double now = 0;

    while (isfinite(now)) {
        end_jobs(now);
        for (; next < job_count && jobs[next].task.queued_at <= now; next++)
            backlog_add(&sched.backlog, &jobs[next].task, &jobs[next].description);
        for (const struct grant *grant; (grant = sched_next(&sched, now));)
            job_of(grant)->started_at = now;
        check_budget();
        now = fmin(end_jobs(now), next < job_count ? jobs[next].task.queued_at : INFINITY);
    }
    for (size_t i = 0; i < job_count; i++)
        assert(jobs[i].started_at >= jobs[i].task.queued_at);
    sched_free(&sched);
}

START_TEST(random_jobs_keep_to_the_budget_and_all_start)
{
    static const double gpus[] = {0, 0, 0, 0.25, 0.5, 0.7, 1, 2, 3};
    for (unsigned first = 1; first <= 20; first++) {
        unsigned seed = first;
        begin(8);
        for (int arrival = 0; job_count < JOBS; arrival += rand_r(&seed) % 60) {
            double run_time = 1 + rand_r(&seed) % 100, timeout = rand_r(&seed) % 2 ? 100 : INFINITY;
            uint32_t owner = (uint32_t)rand_r(&seed) % 4;
            struct made_up_job *job =
                add(owner, arrival, run_time, timeout, 0.5 + rand_r(&seed) % 8);
            struct request *request = &job->description.request;
            job->task.priority = rand_r(&seed) % 2;
            request_add(request, sched.budget.memory, rand_r(&seed) % 3 * 40);
            request_add(request, sched.budget.gpus, gpus[(size_t)rand_r(&seed) % ARRAY_SIZE(gpus)]);
            request_add(request, budget_resource(&sched.budget, "database"), rand_r(&seed) % 3);
        }
        run_all();
    }
}
END_TEST

START_TEST(a_wide_job_starts_among_a_stream_of_narrow_ones)
{
    for (uint32_t narrow_user = 0; narrow_user < 2; narrow_user++) {
        const struct made_up_job *wide = NULL;
        begin(4);
        for (int second = 0; job_count < JOBS - 1; second++) {
            add(narrow_user, second, 3 + second % 3, INFINITY, 1);
            wide = second == 10 ? add(0, second, 1, INFINITY, 4) : wide;
        }
        run_all();
        ck_assert(wide && wide->started_at < 30);
    }
}
END_TEST

START_TEST(only_a_job_that_ends_in_time_passes_the_first)
{
    begin(4);
    add(0, 0, 100, 100, 3);
    const struct made_up_job *wide = add(0, 1, 10, 10, 4), *slow = add(0, 2, 200, 200, 1),
                             *quick = add(0, 3, 50, 50, 1);
    run_all();
    ck_assert(quick->started_at == 3 && wide->started_at == 100 && slow->started_at == 110);
}
END_TEST

START_TEST(the_user_who_has_used_least_goes_first)
{
    begin(1);
    add(1, 0, 100, INFINITY, 1);
    const struct made_up_job *heavy = add(1, 1, 10, INFINITY, 1),
                             *light = add(2, 2, 10, INFINITY, 1);
    run_all();
    ck_assert(light->started_at == 100 && heavy->started_at == 110);
}
END_TEST

START_TEST(shares_are_packed_so_that_whole_devices_stay_free)
{
    begin(8);
    for (int i = 0; i < 3; i++)
        request_add(&add(0, i, 100, INFINITY, 1)->description.request, sched.budget.gpus,
                    i < 2 ? 0.5 : 2);
    run_all();
    ck_assert(jobs[2].started_at == 2);
}
END_TEST

SUITE(random_jobs_keep_to_the_budget_and_all_start, a_wide_job_starts_among_a_stream_of_narrow_ones,
      only_a_job_that_ends_in_time_passes_the_first, the_user_who_has_used_least_goes_first,
      shares_are_packed_so_that_whole_devices_stay_free)
