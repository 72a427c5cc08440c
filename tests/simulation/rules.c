/*
 * The rules of tpoold-internals(7), under "What always holds". They go by what the jobs asked for
 * and by the workers that exist, and never by the scheduler's own sums.
 */
#include <stdio.h>

#include "sched/caps.h"
#include "world.h"

#define SLACK 1e-9
/* A promised job starts before the running jobs have been replaced so many times. */
#define GENERATIONS_MAX 25

struct census {
    double used[RESOURCES], devices[GPUS];
    double spare_gpus; /* held by idle handlers above `min` */
    unsigned workers[POOLS], busy[POOLS];
    size_t queued[POOLS]; /* that no limit keeps waiting */
    size_t labelled[USERS];
    double held[USERS][CAP_COUNT];
    unsigned preemptible[POOLS]; /* so many of the busy workers have such jobs */
    bool preempting;
};

static void describe(const struct world *world)
{
    for (const struct sched_pool *pool = world->pools; pool < world->pools + POOLS; pool++)
        printf("pool %td: %s %u-%u, queue %zd, %u workers%s\n", pool - world->pools,
               policy_names[pool->rules.policy.kind], pool->rules.policy.min,
               pool->rules.policy.max, pool->rules.policy.queue, pool_counts(pool->workers).workers,
               pool->paused ? ", paused" : "");
    for (const struct job *job = world->jobs; job < world->jobs + world->job_count; job++)
        if (job->task.worker || (job->task.class && job->task.class->first == &job->task))
            printf(
                "job %lld of user %u in pool %u: %g CPUs, %g memory, %g GPUs, %g database, %s %.1f%s%s%s%s%s\n",
                (long long)job->task.id, job->source->user, job->source->pool, job->amounts[CPUS],
                job->amounts[MEMORY], job->amounts[GPU], job->amounts[DATABASE],
                job->task.worker ? "running since" : "queued since",
                job->task.worker ? job->task.worker->started_at : job->task.queued_at,
                job->promised ? ", promised" : "", job->parent ? ", a child" : "",
                job->task.priority ? ", urgent" : "",
                job->source->preemptible ? ", preemptible" : "",
                job->source->expedited ? ", expedited" : "");
}

void broken(const struct world *world, int rule, const struct job *job, const char *what)
{
    printf("rule %d is broken with seed %u, at %.1f s, for job %lld: %s\n", rule,
           world ? world->seed : 0, world ? world->now : 0, job ? (long long)job->task.id : 0,
           what);
    if (world && getenv("SIMULATION_VERBOSE"))
        describe(world);
    exit(EXIT_FAILURE);
}

static bool is_limited(const struct census *census, const struct job *job)
{
    return job->source->labelled && job->limit->most > 0 &&
           census->labelled[job->source->user] >= job->limit->most;
}

static uint64_t gpus_of(const struct sched_worker *worker)
{
    return cap_amount(&worker->holding, CAP_GPUS) > 0
               ? worker->holding.placements[DEVICE_GPU].chosen[0]
               : 0;
}

static double amount_for(const struct job *job, enum cap cap)
{
    return job->source->preemptible ? 0 : cap == CAP_RUNNING ? 1 : job->amounts[cap];
}

static bool passes_cap(const struct world *world, const double *held, const struct job *job)
{
    for (enum cap cap = 0; cap < CAP_COUNT; cap++)
        if (amount_for(job, cap) > 0 &&
            held[cap] + amount_for(job, cap) > world->caps[job->source->user][cap])
            return true;
    return false;
}

static bool is_drained(const struct world *world, const struct job *job)
{
    return world->sched.draining && !(world->now + job->shape.timeout <= world->sched.drain_by);
}

static bool is_restrained(const struct world *world, const struct census *census,
                          const struct job *job)
{
    return is_limited(census, job) || is_drained(world, job) ||
           passes_cap(world, census->held[job->source->user], job);
}

/* Unless it is `whole`, what preemptible jobs hold counts as free. */
static struct census count_up(struct world *world, bool whole)
{
    struct census census = {0};
    const struct worker *worker;

    LIST_FOREACH(worker, &world->workers, link) {
        const struct job *job =
            worker->base.task ? CONTAINER_OF(worker->base.task, struct job, task) : NULL;
        bool is_handler = worker->pool == POOLS - 1;
        double gpus = is_handler ? 1 : job ? job->amounts[GPU] : 0;

        census.workers[worker->pool] += !worker->base.entry.retired;
        census.busy[worker->pool] += job != NULL;
        if (job) {
            census.labelled[job->source->user] += job->source->labelled;
            census.preempting |= worker->base.ending;
            for (enum cap cap = 0; cap < CAP_COUNT; cap++)
                census.held[job->source->user][cap] += amount_for(job, cap);
        }
        if (job && job->source->preemptible && !whole) {
            census.preemptible[worker->pool]++;
            continue;
        }
        for (int i = 0; i < RESOURCES; i++)
            census.used[i] += i == GPU ? gpus : job ? job->amounts[i] : 0;
        for (int i = 0; i < GPUS; i++)
            census.devices[i] += gpus_of(&worker->base) >> i & 1 ? fmin(gpus, 1) : 0;
        if (__builtin_popcountll(gpus_of(&worker->base)) != ceil(gpus))
            broken(world, 1, job, "it has the wrong number of devices");
    }
    unsigned kept = MAX(census.busy[POOLS - 1], world->pools[POOLS - 1].rules.policy.min);
    census.spare_gpus = fmax((double)census.workers[POOLS - 1] - kept, 0);
    FOR_EACH_JOB(job, world)
        census.queued[job->source->pool] += job->task.class && !is_limited(&census, job);
    return census;
}

static struct census take_census(struct world *world)
{
    return count_up(world, true);
}

static bool fits_with(const struct world *world, const struct census *census, const struct job *job,
                      double more_gpus)
{
    double room = more_gpus, each = fmin(job->amounts[GPU], 1);

    if (job->source->pool == POOLS - 1 && census->workers[POOLS - 1] > census->busy[POOLS - 1])
        return true;
    for (int i = 0; i < RESOURCES; i++)
        if (job->amounts[i] > 0 && census->used[i] + job->amounts[i] >
                                       world->totals[i] + SLACK + (i == GPU ? more_gpus : 0))
            return false;
    for (int i = 0; i < world->totals[GPU]; i++)
        room += census->devices[i] + each <= 1 ? each : 0;
    return room >= job->amounts[GPU];
}

static bool fits(const struct world *world, const struct census *census, const struct job *job)
{
    return fits_with(world, census, job, 0);
}

/* How many workers the pool has once a job has taken one, or 0 if it gets none: tpoold.conf(5). */
static unsigned workers_after(const struct world *world, const struct census *census, unsigned pool,
                              size_t others, bool arrives)
{
    const struct policy *policy = &world->pools[pool].rules.policy;
    unsigned total = census->workers[pool], idle = total - census->busy[pool];

    if (world->pools[pool].paused ||
        (policy->kind == POLICY_ADAPTIVE && census->busy[pool] >= world->targets[pool]))
        return 0;
    if (policy->kind == POLICY_QUEUE_FIRST && total < policy->min && (arrives || idle == 0))
        return total + 1;
    if (idle > 0 || total >= policy->max)
        return idle > 0 ? total : 0;
    if (policy->kind == POLICY_QUEUE_FIRST)
        return others >= policy->queue || total == 0 ? total + 1 : 0;
    return policy->kind == POLICY_DOUBLING && total > 0 && 2 * total <= policy->max ? 2 * total
                                                                                    : total + 1;
}

static bool has_worker(const struct world *world, const struct census *census,
                       const struct job *job)
{
    unsigned pool = job->source->pool;
    const struct policy *policy = &world->pools[pool].rules.policy;

    if (census->preemptible[pool] > 0)
        return !world->pools[pool].paused &&
               census->busy[pool] - census->preemptible[pool] <
                   (policy->kind == POLICY_ADAPTIVE ? world->targets[pool] : policy->max);
    return workers_after(world, census, pool, MAX(census->queued[pool], 1) - 1, false);
}

struct expectation rules_expect(struct world *world, const struct job *job)
{
    struct census census = take_census(world);
    unsigned pool = job->source->pool;
    unsigned workers = workers_after(world, &census, pool, census.queued[pool], true);

    return (struct expectation){pool != POOLS - 1 && fits(world, &census, job) &&
                                    !is_restrained(world, &census, job) && !census.preempting,
                                workers > 0, workers > 0 ? workers : census.workers[pool],
                                world->sched.starts};
}

/* A job that changes who is promised may let others start with it. */
void rules_check_arrival(struct world *world, const struct job *job, struct expectation expected)
{
    struct outlook outlook =
        job->task.class ? sched_outlook(&job->task, world_now(world)) : (struct outlook){0};

    /* A new job may change which one starts in place of those that were preempted. */
    FOR_EACH_JOB(other, world)
        other->preempted_after = job->source->preemptible ? other->preempted_after : 0;

    if (!expected.applies || world_is_nested(world) ||
        world->sched.starts - expected.earlier_starts > (job->task.worker != NULL) ||
        outlook.yields_to || outlook.cap_kept_for || outlook.preempting)
        return;
    if (expected.starts != (job->task.worker != NULL))
        broken(world, 7, job,
               expected.starts ? "it could have had a worker" : "it should have been queued");
    if (take_census(world).workers[job->source->pool] != expected.workers)
        broken(world, 7, job, "its pool grew by the wrong number");
    if (expected.starts && sched_overflows(&job->task))
        broken(world, 7, job, "it is refused although it can start");
}

/* What a waiting job could have lent does not count, but for memory and the database. */
static void check_safety_of_loans(struct world *world, const struct job *started)
{
    double used[RESOURCES] = {0};
    unsigned busy = 0;

    FOR_EACH_JOB(job, world) {
        bool lends = job->task.worker && job->task.worker->borrower;
        if (lends && !(job->child && (job->child->task.worker || job->child->child)))
            broken(world, 1, job, "it lends to a job that it does not wait for");
        for (int i = 0; i < RESOURCES && job->task.worker; i++)
            used[i] += lends && (i == CPUS || i == GPU) ? 0 : job->amounts[i];
        busy += job->task.worker && !lends && job->task.pool == started->task.pool;
    }
    /* What was lent stays there when the admin lowers the budget or `max`. */
    for (int i = 0; i < RESOURCES && !world->was_changed; i++)
        if (used[i] > world->totals[i] + SLACK)
            broken(world, 1, started, "the budget is passed, and not by a loan");
    if (busy > started->task.pool->rules.policy.max && !world->was_changed)
        broken(world, 1, started, "max is passed, and not by a loan");
}

static void check_safety(struct world *world, const struct job *job)
{
    struct census census = take_census(world);
    const struct sched_worker *worker = job->task.worker;
    unsigned pool = job->source->pool;

    for (int i = 0; i < RESOURCES && pool != POOLS - 1; i++)
        if (job->amounts[i] > 0 && census.used[i] > world->totals[i] + SLACK)
            broken(world, 1, job, "the budget is passed");
    for (int i = 0; i < GPUS; i++)
        if (census.devices[i] > 1 ||
            (pool != POOLS - 1 && (gpus_of(worker) >> i & 1) && i >= world->totals[GPU]))
            broken(world, 1, job, "a device is given out past whole");
    if (census.busy[pool] > world->pools[pool].rules.policy.max || world->pools[pool].paused)
        broken(world, 1, job, "its pool may not start it");
    if (job->source->labelled && job->limit->most > 0 &&
        census.labelled[job->source->user] > job->limit->most)
        broken(world, 1, job, "a limit is passed");
    for (enum cap cap = 0; cap < CAP_COUNT; cap++)
        if (amount_for(job, cap) > 0 &&
            census.held[job->source->user][cap] > world->caps[job->source->user][cap])
            broken(world, 1, job, "a cap is passed");
    if (is_drained(world, job))
        broken(world, 1, job, "it would run past the drain");
}

static bool overlap(const struct job *a, const struct job *b)
{
    for (int i = 0; i < RESOURCES; i++)
        if (a->amounts[i] > 0 && b->amounts[i] > 0)
            return true;
    return false;
}

static bool ask_alike(const struct job *a, const struct job *b)
{
    for (int i = 0; i < RESOURCES; i++)
        if (a->amounts[i] != b->amounts[i])
            return false;
    return true;
}

static double usage_of(const struct world *world, unsigned user)
{
    struct user_usage usage = world->users[user].usage;
    usage_advance(&usage, world->users[user].shares, world->now);
    return usage.usage / world->users[user].weight;
}

/* Where all jobs are alike and workers are ample, every start is a turn. */
static void check_newcomers(struct world *world, const struct job *started)
{
    unsigned least = USERS;

    FOR_EACH_JOB(job, world)
        if ((job->task.class || job == started) &&
            (least == USERS || usage_of(world, job->source->user) < usage_of(world, least)))
            least = job->source->user;
    bool heavier = usage_of(world, started->source->user) > usage_of(world, least) + 1;
    for (unsigned user = 0; user < USERS; user++)
        world->heavier_starts[user] =
            heavier && user == least ? world->heavier_starts[user] + 1 : 0;
    if (world->heavier_starts[least] > 1)
        broken(world, 6, started, "the user who has used least got neither of two turns");
}

/* While a worker is kept for a promise, a job that would not end in time lacks more than a worker.
 */
static bool passes_promise(struct world *world, const struct job *started)
{
    FOR_EACH_JOB(job, world)
        if (job->task.class && job->task.pool == started->task.pool &&
            job->task.class->promise.made)
            return true;
    return false;
}

void rules_check_preemption(struct world *world, struct job *victim)
{
    struct census others = count_up(world, false);
    bool wanted = false;

    FOR_EACH_JOB(job, world)
        wanted |=
            job->task.class && !job->source->preemptible && !is_restrained(world, &others, job) &&
            fits_with(world, &others, job, others.spare_gpus) && has_worker(world, &others, job) &&
            (overlap(job, victim) || job->source->pool == victim->source->pool);
    if (!victim->source->preemptible || !(wanted || world_is_nested(world)))
        broken(world, 11, victim, "it is preempted, and no job could start for that");
    victim->preempted_after = world->firm_starts + 1;
}

static void check_order(struct world *world, const struct job *started)
{
    struct census census = take_census(world);

    if (started->preempted_after == world->firm_starts + 1 && world->grace == 0)
        broken(world, 11, started, "it was preempted for nothing");
    world->firm_starts += !started->source->preemptible;
    FOR_EACH_JOB(job, world)
        if (job->task.class && job->source->expedited && !started->source->expedited &&
            !job->source->preemptible && job->source->pool == started->source->pool &&
            !started->parent && !census.preempting && !is_restrained(world, &census, job) &&
            !sched_restraints(&job->task, world->now).cap_kept_for &&
            isnan(started->shape.timeout) && !job->parent && ask_alike(job, started))
            broken(world, 12, job, "it is expedited, and a like job went first");
}

void rules_check_start(struct world *world, struct job *started)
{
    const struct source *source = started->source;
    const struct policy *policy = &started->task.pool->rules.policy;
    bool jumps_queue = policy->kind == POLICY_QUEUE_FIRST && started->task.queued_at == world->now;
    bool takes_turn = !passes_promise(world, started) && !source->expedited;

    if (world_is_nested(world)) {
        check_safety_of_loans(world, started);
        return;
    }
    check_safety(world, started);
    if (world->is_lab)
        check_order(world, started);
    if (world->job_count < JOBS)
        world->gpu_time[source->user] += started->run_time * started->amounts[GPU];
    if (world->seed % 8 == 0 && world->calm && started->task.pool->rules.policy.max == 1000)
        check_newcomers(world, started);
    FOR_EACH_JOB(job, world) {
        bool own = job->source->user == source->user;
        if (!job->task.class)
            continue;
        if (job->source->pool == source->pool && own)
            memset(job->passed_by, 0, sizeof(job->passed_by));
        else if (job->source->pool == source->pool && !jumps_queue && takes_turn)
            job->passed_by[source->user]++;
        if (own && job->source->pool == source->pool && !jumps_queue &&
            job->task.priority > started->task.priority &&
            job->source->preemptible == source->preemptible && !source->expedited &&
            !is_drained(world, job) && job->task.awaited == started->task.awaited &&
            !job->source->labelled && isnan(started->shape.timeout) && ask_alike(job, started) &&
            LIST_EMPTY(&world->sched.promised))
            broken(world, 6, job, "its user's job of a lower priority went first");
        /* These passes come to an end: there are only so many older jobs, and the rest are the
         * user's wish. */
        if ((overlap(job, started) || job->source->pool == source->pool) &&
            (started->task.queued_at <= job->task.queued_at ||
             (own && started->task.priority > job->task.priority) || started->parent ||
             source->expedited))
            job->generations = 0;
    }
}

static void check_reason(struct world *world, const struct census *census, struct job *job,
                         const struct outlook *outlook)
{
    if (outlook->drained != is_drained(world, job) ||
        (outlook->cap != CAP_COUNT && !outlook->cap_kept_for) !=
            passes_cap(world, census->held[job->source->user], job) ||
        !outlook->limit != !is_limited(census, job) || outlook->fits != fits(world, census, job) ||
        (!outlook->limit && outlook->has_worker != has_worker(world, census, job)))
        broken(world, 10, job, "the reason is not the one that holds");
    if (isfinite(outlook->expected_at) &&
        (!outlook->promised || outlook->expected_at < world->now || world->now > job->named_time))
        broken(world, 10, job, "a time is named that is not expected");
    job->named_time = outlook->promised ? fmin(job->named_time, outlook->expected_at) : INFINITY;
}

static bool is_waiting(const struct job *job)
{
    return job->task.worker && job->child && (job->child->task.class || job->child->task.worker);
}

static bool anything_will_end(struct world *world)
{
    FOR_EACH_JOB(job, world)
        if (job->task.worker && !is_waiting(job))
            return true;
    return false;
}

/* For a job that fits and has a worker. */
static void check_yield(struct world *world, const struct census *census, const struct job *job,
                        const struct outlook *outlook)
{
    if (!outlook->yields_to)
        broken(world, 2, job, "it could start, and delays no one");

    const struct job *promised = CONTAINER_OF(outlook->yields_to, struct job, task);
    if (job->source->preemptible) {
        if (!job->source->labelled || !promised->source->labelled ||
            job->limit != promised->limit ||
            census->labelled[job->source->user] + 1 != job->limit->most)
            broken(world, 2, job,
                   "it is preemptible, and yields for more than a limit's last place");
        return;
    }
    if (fits(world, census, promised))
        broken(world, 2, job, "it yields to a job that has no worker");
    if (!overlap(job, promised) && job->source->pool != promised->source->pool)
        broken(world, 2, job, "it yields to a job that wants nothing of what it takes");
    if (job->parent && is_waiting(job->parent) && !anything_will_end(world) &&
        (!job->parent->source->polls || !job->parent->parent))
        broken(world, 3, job, "all running jobs wait, and a promise holds back what one waits for");
}

static bool next_generation(struct world *world)
{
    FOR_EACH_JOB(job, world)
        if (job->task.worker && job->task.worker->start <= world->generation_from)
            return false;
    bool any = world->generation_from < world->sched.starts;
    world->generation_from = world->sched.starts;
    return any;
}

/* It may be too large for a lowered budget, or need what the handlers within `min` hold. */
static bool could_ever_start(const struct world *world, const struct job *job)
{
    return !passes_cap(world, (const double[CAP_COUNT]){0}, job) &&
           job->amounts[CPUS] <= world->totals[CPUS] &&
           job->amounts[GPU] <= world->totals[GPU] - world->pools[POOLS - 1].rules.policy.min;
}

/* An older job has its turn first if it is overdue, or the same user's. */
static bool waits_behind_older(struct world *world, const struct job *job)
{
    for (const struct job *older = world->jobs; older < job; older++)
        if (older->task.class && (overlap(older, job) || older->task.pool == job->task.pool) &&
            (older->task.class->overdue_at <= world->now || older->shape.user == job->shape.user))
            return true;
    return false;
}

static void ask_the_rest(struct world *world)
{
    const struct sched_worker *worker = TAILQ_FIRST(&world->sched.workers);
    AUTO_BUFFER struct buffer next = {0};

    sched_list_next(&world->sched, world_now(world), &next);
    if (worker && worker->task)
        sched_delayed_by(worker->task, DAY, world_now(world));
}

static void check_queued(struct world *world, const struct census *census, struct job *job,
                         bool aged)
{
    struct outlook outlook = sched_outlook(&job->task, world_now(world));
    bool may_run = !is_restrained(world, census, job) && !outlook.cap_kept_for &&
                   !job->task.pool->paused && !census->preempting;

    if (world_is_nested(world))
        return;
    check_reason(world, census, job, &outlook);
    if (may_run && outlook.fits && outlook.has_worker)
        check_yield(world, census, job, &outlook);
    if (may_run && !job->source->preemptible && !outlook.fits && outlook.has_worker &&
        !outlook.yields_to && fits_with(world, census, job, census->spare_gpus) &&
        world->totals[GPU] == GPUS)
        broken(world, 8, job, "it lacks only what idle handlers hold");

    job->promised |= outlook.promised;
    job->generations =
        may_run && job->promised && could_ever_start(world, job) ? job->generations + aged : 0;
    if (aged && waits_behind_older(world, job))
        job->generations = 0;
    if (job->generations > GENERATIONS_MAX)
        broken(world, 4, job, "it was promised, and is put off again and again");

    /* Some job of its user's would do, if this one takes so little that it always fits. */
    bool lacks_only_worker =
        may_run && !job->source->preemptible && !outlook.yields_to &&
        job->source->pool != POOLS - 1 &&
        job->amounts[CPUS] + job->amounts[MEMORY] + job->amounts[GPU] + job->amounts[DATABASE] <=
            job->amounts[MEMORY] &&
        job->amounts[MEMORY] <= 1 && outlook.fits;
    for (unsigned user = 0; user < USERS; user++) {
        job->passed_by[user] = lacks_only_worker ? job->passed_by[user] : 0;
        if (job->passed_by[user] > 1)
            broken(world, 5, job, "another user has passed it twice");
    }
}

/* Jobs that queue behind a like one of the same source add nothing, and would make this slow. */
void rules_check_rest(struct world *world)
{
    struct census whole = take_census(world),
                  others = world->is_lab ? count_up(world, false) : whole;
    bool aged = next_generation(world);
    unsigned seen[SOURCES] = {0};

    ask_the_rest(world);

    FOR_EACH_JOB(job, world)
        if (job->task.class &&
            seen[job->source - world->sources]++ < (job->source->varied ? 4U : 1U))
            check_queued(world, job->source->preemptible ? &whole : &others, job, aged);
        else
            memset(job->passed_by, 0, sizeof(job->passed_by));
}

void rules_forget(struct world *world)
{
    world->was_changed = true;
    FOR_EACH_JOB(job, world) {
        job->promised = false;
        job->preempted_after = 0;
        job->named_time = INFINITY;
        memset(job->passed_by, 0, sizeof(job->passed_by));
    }
}

void rules_check_end(struct world *world)
{
    FOR_EACH_JOB(job, world)
        if (job->task.class && could_ever_start(world, job) && !job->source->preemptible)
            broken(world, 4, job, "it never started");
    if (world_is_about_shares(world) && world->calm && world->pools[0].rules.policy.max == 1000 &&
        world->gpu_time[1] > 0 && fabs(world->gpu_time[0] / world->gpu_time[1] - 2) > 0.2)
        broken(world, 13, NULL, "a share of 2 did not give about twice as much");
}
