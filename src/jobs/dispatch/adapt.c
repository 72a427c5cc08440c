/* An adaptive pool: looking at its jobs and the machine on a thread, and giving it the policy's
 * target. */
#include "base/process.h"
#include "jobs/dispatch/private.h"

/* So many jobs are looked at each time, and stand for all. */
#define SAMPLE_SIZE 24

struct sampling {
    struct chore chore;
    struct job_pool *pool;
    pid_t runners[SAMPLE_SIZE];
    unsigned count;
    struct readings readings;
};

static bool is_adaptive(const struct job_pool *pool)
{
    return pool->state.settings->policy.kind == POLICY_ADAPTIVE;
}

void adapt_init(struct job_pool *pool)
{
    adaptive_init(&pool->state.adaptive, &pool->state.settings->policy, instant_now().steady);
    pool_set_target(workers_of(pool), pool->state.adaptive.target, false);
}

void adapt_note_start(struct job_worker *worker)
{
    if (is_adaptive(worker->pool))
        worker->start = adaptive_note_start(&worker->pool->state.adaptive, instant_now().steady);
}

/* The time that a worker takes to start is no part of its first job's. */
void adapt_note_end(struct job_worker *worker, const struct outcome *outcome)
{
    bool is_first = outcome && !worker->has_served && outcome->finished_at >= outcome->started_at;

    worker->has_served |= outcome != NULL;
    if (worker->start.at <= 0)
        return;
    double now = instant_now().steady;
    adaptive_note_end(&worker->pool->state.adaptive, worker->start,
                      is_first ? outcome->finished_at - outcome->started_at
                               : now - worker->start.at,
                      outcome ? (double)outcome->peak_memory : 0, now);
    worker->start.at = 0;
}

void adapt_note_backlog(struct job_pool *pool)
{
    if (is_adaptive(pool) && !pool->sampling)
        deferred_after(pool->adapt, ADAPTIVE_INTERVAL);
}

static void update(struct job_pool *pool, const struct readings *readings)
{
    struct adaptive *adaptive = &pool->state.adaptive;

    adaptive_update(adaptive, &pool->state.settings->policy, readings, instant_now().steady);
    pool_set_target(workers_of(pool), adaptive->target,
                    adaptive->limited_by == LIMIT_MEMORY && pool->state.settings->handler);
    dispatch_wake(pool->dispatch);
}

/* A job that ends meanwhile must not count as both holding its memory and having freed it. */
static void sample(struct chore *chore)
{
    struct sampling *sampling = CONTAINER_OF(chore, struct sampling, chore);
    struct readings *readings = &sampling->readings;
    double weight = (double)readings->busy / MAX(sampling->count, 1),
           free_before = machine_free_memory();

    for (unsigned i = 0; i < sampling->count; i++) {
        struct activity activity =
            sampling->runners[i] ? process_activity(sampling->runners[i]) : (struct activity){0};
        readings->runnable += weight * activity.runnable;
        readings->on_disk += weight * activity.on_disk;
        readings->memory += weight * (double)activity.resident;
        readings->largest_memory = fmax(readings->largest_memory, (double)activity.resident);
    }
    readings->free_memory = fmin(free_before, machine_free_memory());
    readings->cpus = machine_cpus();
    readings->memory_stall = machine_stall("memory");
    readings->io_stall = machine_stall("io");
}

/* Turns a running total into a share of the time since the last. */
static void take_share(double *reading, double *total_before, double elapsed)
{
    double total = *reading;
    *reading = (total - *total_before) / elapsed;
    *total_before = total;
}

static void sampled(struct chore *chore)
{
    AUTO_FREE struct sampling *sampling = CONTAINER_OF(chore, struct sampling, chore);
    struct job_pool *pool = sampling->pool;
    double elapsed = instant_now().steady - pool->state.adaptive.read_at;

    pool->sampling = false;
    pool->references--;
    take_share(&sampling->readings.memory_stall, &pool->memory_stall, elapsed);
    take_share(&sampling->readings.io_stall, &pool->io_stall, elapsed);
    update(pool, &sampling->readings);
    deferred_after(pool->adapt, ADAPTIVE_INTERVAL);
}

/* Each busy worker has the same chance. */
static void choose_sample(const struct job_pool *pool, struct sampling *sampling)
{
    const struct job_worker *worker;
    unsigned seed = (unsigned)random_bits(), *seen = &sampling->readings.busy;

    LIST_FOREACH(worker, &pool->workers, link) {
        if (!worker->sched.task)
            continue;
        unsigned place =
            *seen < SAMPLE_SIZE ? sampling->count++ : (unsigned)rand_r(&seed) % (*seen + 1);
        if (place < SAMPLE_SIZE)
            sampling->runners[place] = worker_root_pid(worker->thread);
        sampling->readings.starting += pool->state.settings->handler && !worker->has_served;
        ++*seen;
    }
}

void adapt_now(void *data)
{
    struct job_pool *pool = data;
    bool backlog = pool->state.queue.sched.queued > 0 || pool->turned_away;

    if (!is_adaptive(pool) || pool->sampling || pool->dispatch->stopping)
        return;
    pool->turned_away = false;
    if (!backlog || pool->state.paused) {
        pool->memory_stall = pool->io_stall = NAN;
        update(pool, &(struct readings){.busy = pool_counts(workers_of(pool)).busy});
        return;
    }
    struct sampling *sampling = CLONE((struct sampling){.pool = pool, .readings.backlog = true});
    pool->sampling = true;
    pool->references++;
    choose_sample(pool, sampling);
    thread_post(pool->dispatch->sampler, &sampling->chore, sample, sampled);
}
