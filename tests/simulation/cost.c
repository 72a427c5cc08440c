/* The rule of cost. It counts how often the scheduler looks at a request, and reads no clock. */
#include <stdio.h>

#include "bare_workers.h"
#include "world.h"

#define STARTS 200

enum growth {
    IN_LABELS,
    IN_USERS,
    IN_SHAPES
};

static size_t looks;
static const struct needs no_needs = {NAN, NAN, .gpus = NAN};

bool __real_load_fits(const struct load *load, const struct amounts *request);
bool __wrap_load_fits(const struct load *load, const struct amounts *request);

bool __wrap_load_fits(const struct load *load, const struct amounts *request)
{
    looks++;
    return __real_load_fits(load, request);
}

struct crowd_job {
    struct task task;
    struct task_shape shape;
    struct task_limit limit, *limits;
    struct sched_user user;
};

/* A job runs, a wide one waits for it, and a crowd waits behind that. Short jobs go past them all.
 */
static void enqueue(struct sched_pool *pool, struct crowd_job *jobs, size_t i, enum growth growth,
                    bool is_short)
{
    struct crowd_job *job = &jobs[i];
    struct sched_user *user = growth == IN_USERS && !is_short && i > 1 ? &job->user : &jobs->user;
    double cpus = i == 1 ? 8 : growth == IN_SHAPES && !is_short && i > 1 ? 1 + (double)(i % 7) : 1;

    if (user == &job->user) {
        sched_add_user(pool->sched, user, (uint32_t)i);
        sched_restore_usage(user, &(struct user_usage){(uint32_t)i, .usage = (double)i});
    }
    job->limits = &job->limit;
    job->limit.most = 1;
    job->shape = (struct task_shape){user,
                                     {cpus, growth == IN_SHAPES ? 1 + (double)i : 1, .gpus = NAN},
                                     i,
                                     is_short ? 1
                                     : i == 0 ? 1000
                                              : NAN,
                                     &job->limits,
                                     .limit_count = growth == IN_LABELS};
    job->task = (struct task){(int64_t)i, &job->shape, pool, .queued_at = 0};
    sched_enqueue(&job->task);
}

static void start_machine(struct sched *sched, struct sched_pool *pool, double cpus, unsigned max)
{
    sched_init(sched);
    budget_set(&sched->budget, "cpus", cpus);
    budget_set(&sched->budget, "memory", 1e9);
    sched_add_pool(sched, pool, &bare_workers, NULL);
    sched_set_rules(pool,
                    &(struct pool_rules){{POLICY_DOUBLING, 0, max, .queue = QUEUE_UNBOUNDED},
                                         &no_needs,
                                         .timeout = INFINITY},
                    (struct instant){0});
}

static double looks_for_a_start(enum growth growth, size_t crowd)
{
    AUTO_FREE struct crowd_job *jobs = xcalloc(crowd + STARTS, sizeof(*jobs));
    const struct instant now = {0, 0};
    struct sched sched;
    struct sched_pool pool;

    start_machine(&sched, &pool, 8, 16);
    enqueue(&pool, jobs, 0, growth, false);
    sched_next(&sched, NULL, now);
    for (size_t i = 1; i < crowd; i++)
        enqueue(&pool, jobs, i, growth, false);

    looks = 0;
    for (size_t i = crowd; i < crowd + STARTS; i++) {
        enqueue(&pool, jobs, i, growth, true);
        if (sched_next(&sched, NULL, now) != &jobs[i].task || sched_next(&sched, NULL, now))
            broken(NULL, 2, NULL, "a short job does not go past the crowd, alone");
        sched_withdraw(&jobs[i].task, false, now);
    }
    double each = (double)looks / STARTS;
    for (size_t i = 0; i < crowd; i++)
        sched_withdraw(&jobs[i].task, false, now);
    sched_remove_pool(&pool);
    sched_free(&sched);
    return each;
}

/* The machine is full of preemptible jobs, and one job needs all of it; or as many jobs need it as
 * there are. The preempted ones end one by one. */
static double looks_for_a_preemption(size_t count, bool for_one)
{
    AUTO_FREE struct crowd_job *jobs = xcalloc(2 * count, sizeof(*jobs));
    size_t all = for_one ? count + 1 : 2 * count;
    const struct instant now = {0, 0};
    struct sched sched;
    struct sched_pool pool;

    start_machine(&sched, &pool, (double)count, 2 * (unsigned)count);
    sched_add_user(&sched, &jobs->user, 0);
    for (size_t i = 0; i < all; i++) {
        jobs[i].shape =
            (struct task_shape){&jobs->user,
                                {i >= count && for_one ? (double)count : 1, NAN, .gpus = NAN},
                                .timeout = NAN,
                                .preemptible = i < count};
        jobs[i].task =
            (struct task){(int64_t)i, &jobs[i < count ? 0 : count].shape, &pool, .queued_at = 0};
        sched_enqueue(&jobs[i].task);
        while (i < count && sched_next(&sched, NULL, now))
            continue;
    }
    looks = 0;
    for (size_t i = 0; i <= count; i++) {
        while (sched_next(&sched, NULL, now))
            continue;
        if (i < count && !jobs[i].task.worker->ending)
            broken(NULL, 11, NULL, "a job that is in the way is not preempted");
        if (i < count)
            sched_withdraw(&jobs[i].task, false, now);
    }
    for (size_t i = count; i < all; i++)
        sched_withdraw(&jobs[i].task, false, now);
    sched_remove_pool(&pool);
    sched_free(&sched);
    return (double)looks / (double)count;
}

void rules_check_cost(void)
{
    for (int for_one = 0; for_one < 2; for_one++)
        if (looks_for_a_preemption(640, for_one) > 2 * looks_for_a_preemption(64, for_one))
            broken(NULL, 9, NULL, "to preempt a job should cost no more among ten times as many");
    for (enum growth growth = IN_LABELS; growth <= IN_SHAPES; growth++)
        if (looks_for_a_start(growth, 10000) > 4 * looks_for_a_start(growth, 100))
            broken(NULL, 9, NULL,
                   "a hundred times the crowd should double the cost of a start, and no more");
}
