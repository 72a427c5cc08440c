#include "world.h"

#include "sched/deadlock.h"

static unsigned pick(struct world *world, unsigned choices)
{
    return (unsigned)rand_r(&world->random) % choices;
}

#define ONE_OF(world, ...)                                                                         \
    ((const double[]){__VA_ARGS__}[pick(world, ARRAY_SIZE(((const double[]){__VA_ARGS__})))])

static struct pool_worker *create(void *host, unsigned slot UNUSED)
{
    struct sched_pool *pool = host;
    struct world *world = CONTAINER_OF(pool->sched, struct world, sched);
    struct worker *worker = CLONE((struct worker){.pool = (unsigned)(pool - world->pools)});

    LIST_INSERT_HEAD(&world->workers, worker, link);
    return &worker->base.entry;
}

static void retire(void *host UNUSED, struct pool_worker *worker UNUSED)
{
}

static void resized(void *host UNUSED, enum resize_reason reason UNUSED, unsigned from UNUSED,
                    unsigned to UNUSED)
{
}

static bool bury_retired(struct world *world)
{
    struct worker *worker, *next;
    bool any = false;

    LIST_FOREACH_SAFE(worker, &world->workers, link, next)
        if (worker->base.entry.retired) {
            sched_worker_gone(&worker->base);
            LIST_REMOVE(worker, link);
            free(worker);
            any = true;
        }
    return any;
}

static void set_budget(struct world *world, bool whole)
{
    static const char *const names[] = {"cpus", "memory", "gpus", "database"};
    struct budget *budget = &world->sched.budget;
    const double totals[] = {whole ? 8 : 4, 10000, whole ? GPUS : 2, 3};

    budget_clear(budget);
    for (int i = 0; i < RESOURCES; i++) {
        world->resources[i] = budget_resource(budget, names[i]);
        world->totals[i] = totals[i];
        if (i != GPU)
            budget_set(budget, names[i], totals[i]);
    }
    for (int i = 0; i < totals[GPU]; i++)
        budget_add_device(budget, DEVICE_GPU, (char[]){(char)('0' + i), '\0'});
    sched_review_budget(&world->sched);
}

/* The last pool has a handler, which holds a GPU. */
static void set_rules(struct world *world, unsigned index, bool ample)
{
    bool has_handler = index == POOLS - 1;
    unsigned max = ample && !has_handler ? 1000 : (unsigned)ONE_OF(world, 1, 2, 2, 4, 4, 7, 16);
    struct pool_rules rules = {
        {ample ? POLICY_DOUBLING : pick(world, 3),
         has_handler ? pick(world, 4) == 0 : pick(world, MIN(max, 3) + 1), max,
         pick(world, 3) || ample || world->is_lab ? QUEUE_UNBOUNDED : pick(world, 5), FULL_ABORT,
         10, ONE_OF(world, 60, INFINITY)},
        &world->pool_needs[index],
        INFINITY,
        .has_handler = has_handler,
    };

    world->pool_needs[index] = (struct needs){NAN, NAN, .gpus = has_handler ? 1 : NAN};
    sched_set_rules(&world->pools[index], &rules, world_now(world));
    unsigned target = 1 + pick(world, max);
    world->targets[index] = MAX(target, rules.policy.min);
    pool_set_target(world->pools[index].workers, world->targets[index], false);
}

static void set_caps(struct world *world, unsigned user, bool any)
{
    static const double units[CAP_COUNT] = {WHOLE_UNIT, 1, WHOLE_UNIT, 1};
    const double choices[CAP_COUNT] = {ONE_OF(world, 4, 8), 7000, ONE_OF(world, 1, 2, 2, 4),
                                       ONE_OF(world, 1, 2, 5)};
    int64_t caps[CAP_COUNT];

    for (enum cap cap = 0; cap < CAP_COUNT; cap++) {
        world->caps[user][cap] = any && pick(world, 3) == 0 ? choices[cap] : INFINITY;
        caps[cap] = isinf(world->caps[user][cap]) ? NO_CAP : (int64_t)(choices[cap] * units[cap]);
    }
    sched_set_caps(&world->users[user], caps,
                   any ? ONE_OF(world, 1, 1, 3) : 1 + (world_is_about_shares(world) && user == 0));
}

static void make_source(struct world *world, struct source *source, double scale)
{
    static const double shapes[][RESOURCES] = {
        {0},          {0},          {0, 1},         {0, 1},      {1},          {1},       {3, 4000},
        {8},          {0, 0, 1},    {0, 0, 1},      {0, 0, 0.5}, {1, 1000, 2}, {0, 0, 4}, {0, 0, 4},
        {0, 0, 0, 1}, {1, 0, 0, 3}, {0.5, 7000, 0}, {6, 0, 3},
    };
    bool endless = pick(world, 2);

    *source = (struct source){
        pick(world, USERS),
        pick(world, 7) ? pick(world, POOLS - 1) : POOLS - 1,
        .begins_at = scale * pick(world, 12),
        .run_time = scale * ONE_OF(world, 0.3, 1, 1, 1, 5),
        .timeouts = pick(world, TIMEOUT_KINDS),
        .depth = (unsigned)ONE_OF(world, 1, 3, 8, 30),
        .left = endless ? JOBS : (unsigned)ONE_OF(world, 1, 1, 4, 30),
        .labelled = pick(world, 6) == 0,
        .urgent = pick(world, 8) == 0,
        .varied = pick(world, 6) == 0,
    };
    memcpy(source->amounts, shapes[pick(world, ARRAY_SIZE(shapes))], sizeof(source->amounts));
    source->preemptible = world->is_lab && source->pool != POOLS - 1 && pick(world, 3) == 0;
    source->expedited = world->is_lab && !endless && pick(world, 4) == 0;
}

static struct task *find_task(void *host, int64_t id)
{
    return &((struct world *)host)->jobs[id - 1].task;
}

static enum parent_wait parent_wait(struct task *task)
{
    return CONTAINER_OF(task, struct job, task)->parent->task.watched ? WAITS_FOR_EVER : WAITS_NOT;
}

static void nest_sources(struct world *world)
{
    static const struct sched_hooks hooks = {find_task, parent_wait};

    world->sched.hooks = &hooks;
    world->sched.host = world;
    world->sources->left = MIN(world->sources->left, 30);
    for (struct source *parent = world->sources; parent < world->sources + NESTING_DEPTH;
         parent++) {
        parent->pool %= POOLS - 1;
        parent->preemptible = parent[1].preemptible = false;
        parent->child = parent + 1;
        parent->child->user = parent->user;
        parent->child->depth = 0;
    }
}

/* In one world of eight, users differ only in when they come, so that fair share alone decides. */
static void make_world(struct world *world)
{
    static const struct pool_hooks hooks = {create, retire, resized};
    bool uniform = world->seed % 8 == 0;
    double scale = ONE_OF(world, 1, 1, 600, DAY / 2);

    world->calm = pick(world, 4);
    world->is_lab = world->seed % 2;
    world->grace = scale * ONE_OF(world, 0, 0.05);
    sched_init(&world->sched);
    set_budget(world, true);
    for (unsigned i = 0; i < POOLS; i++) {
        sched_add_pool(&world->sched, &world->pools[i], &hooks, &world->pools[i]);
        set_rules(world, i, uniform);
    }
    for (unsigned i = 0; i < USERS; i++) {
        sched_add_user(&world->sched, &world->users[i], i);
        set_caps(world, i, world->is_lab);
        sched_set_limit(&world->users[i], &world->limits[i], pick(world, 3));
    }
    for (struct source *source = world->sources; source < world->sources + SOURCES; source++) {
        make_source(world, source, scale);
        if (uniform)
            *source = (struct source){source->user,           0,     {0, 0, 1},
                                      20 * source->begins_at, scale, .depth = 30,
                                      .left = source->left};
        if (world_is_about_shares(world))
            *source = (struct source){source > world->sources, 0,          {0, 0, 1},   0,
                                      fmin(scale, 600),        .depth = 5, .left = JOBS};
    }
    if (world_is_nested(world)) {
        nest_sources(world);
    } else if (!uniform && pick(world, 3) == 0) {
        struct source *parent = &world->sources[0], *child = &world->sources[1];
        parent->child = child;
        parent->preemptible = child->preemptible = false;
        parent->polls = pick(world, 2);
        parent->left = MIN(parent->left, 30);
        child->user = parent->user;
        child->depth = 0;
    }
}

static struct job *make_job(struct world *world, struct source *source, struct job *parent)
{
    struct job *job = &world->jobs[world->job_count++];
    bool is_payload = source->pool == POOLS - 1;
    double run_time = source->run_time * (0.5 + pick(world, 1000) / 1000.0);
    const double timeouts[] = {NAN, run_time, 100 * run_time,
                               source->run_time * (10000 - (double)world->job_count)};

    *job = (struct job){
        .task = {(int64_t)world->job_count, &job->shape, &world->pools[source->pool], world->now,
                 .priority = source->urgent, .awaited = parent != NULL},
        .limit = &world->limits[source->user],
        .source = source,
        .parent = parent,
        .run_time = run_time,
        .named_time = INFINITY,
    };
    if (is_payload)
        job->amounts[GPU] = 1;
    else
        memcpy(job->amounts, source->amounts, sizeof(job->amounts));
    if (source->varied && job->amounts[CPUS] > 0)
        job->amounts[CPUS] = 1 + pick(world, 8);
    job->shape = (struct task_shape){
        &world->users[source->user],
        {job->amounts[CPUS], job->amounts[MEMORY], job->amounts[GPU],
         .uses = job->amounts[DATABASE] > 0 ? json_pack("{sf}", "database", job->amounts[DATABASE])
                                            : NULL},
        (uint64_t)(source - world->sources),
        source->child ? NAN : timeouts[source->timeouts],
        &job->limit,
        .limit_count = source->labelled,
        .preemptible = source->preemptible,
        .expedited = source->expedited,
        .parent = parent && world_is_nested(world) ? parent->task.id : 0,
    };
    source->unfinished++;
    source->left -= source->left > 0;
    return job;
}

static void finish(struct world *world, struct job *job)
{
    if (job->task.worker && job->preempted) {
        job->preempted = false;
        sched_withdraw(&job->task, false, world_now(world));
        sched_enqueue(&job->task);
        return;
    }
    if (job->task.worker)
        sched_learn(&job->task, world->now - job->task.worker->started_at, 0, world_now(world));
    sched_withdraw(&job->task, false, world_now(world));
    job->source->unfinished--;
    if (job->parent && job->parent->task.worker) {
        job->parent->task.children = job->parent->task.watched = 0;
        job->parent->ends_at = world->now + job->parent->run_time;
    }
}

static void note(struct world *world, const struct job *job)
{
    world->schedule = hash_bytes(
        (uint64_t[]){world->schedule, (uint64_t)job->task.id, (uint64_t)(world->now * 1e6)},
        3 * sizeof(uint64_t));
}

static void dispatch(struct world *world, struct job *arrival)
{
    for (struct task *task;
         (task = sched_next(&world->sched, arrival ? &arrival->task : NULL, world_now(world)));) {
        struct job *job = CONTAINER_OF(task, struct job, task);
        job->ends_at = world->now + job->run_time;
        note(world, job);
        if (world->asks)
            rules_check_start(world, job);
    }
    FOR_EACH_JOB(job, world)
        if (world->is_lab && job->task.worker && job->task.worker->ending && !job->preempted) {
            if (world->asks)
                rules_check_preemption(world, job);
            note(world, job);
            job->preempted = true;
            job->ends_at = world->now + world->grace;
        }
}

static bool break_deadlock(struct world *world)
{
    struct task *task = deadlock_find(&world->sched).task;

    if (task)
        finish(world, CONTAINER_OF(task, struct job, task));
    return task;
}

static void settle(struct world *world)
{
    do
        dispatch(world, NULL);
    while (bury_retired(world) || break_deadlock(world));
    if (world->asks)
        rules_check_rest(world);
}

/* Gives NULL if the queue was full. */
static struct job *submit(struct world *world, struct source *source, struct job *parent)
{
    struct job *job = make_job(world, source, parent);
    struct expectation expected = world->asks ? rules_expect(world, job) : (struct expectation){0};

    sched_enqueue(&job->task);
    dispatch(world, job);
    if (world->asks)
        rules_check_arrival(world, job, expected);
    bool refused = sched_overflows(&job->task);
    if (refused) {
        finish(world, job);
        source->begins_at = world->now + 5 * source->run_time;
    }
    settle(world);
    return refused ? NULL : job;
}

/* A parent that lends nothing gives up in the end, because it may be in a deadlock. */
static void submit_child(struct world *world, struct job *parent)
{
    parent->task.children = 1;
    parent->task.watched = !parent->source->polls;
    parent->ends_at = world_is_nested(world) ? INFINITY : world->now + 300 * parent->run_time;
    parent->child = &world->jobs[world->job_count];
    submit(world, parent->source->child, parent);
}

static void submit_all(struct world *world)
{
    for (struct source *source = world->sources; source < world->sources + SOURCES; source++)
        while (source->left > 0 && source->unfinished < source->depth &&
               source->begins_at <= world->now && world->job_count < JOBS)
            submit(world, source, NULL);
    FOR_EACH_JOB(job, world)
        if (job->task.worker && job->source->child && !job->child && world->job_count < JOBS)
            submit_child(world, job);
}

static void drain(struct world *world, bool is_on)
{
    world->sched.draining = is_on;
    world->sched.drain_by =
        world->now + world->sources[0].run_time * ONE_OF(world, -INFINITY, 3, 200);
}

static void interfere(struct world *world)
{
    unsigned pool = pick(world, POOLS), user = pick(world, USERS), action = pick(world, 120);
    struct job *some =
        &world->jobs[world->job_count - 1 - pick(world, (unsigned)MIN(world->job_count, 40))];

    if (action == 0)
        set_budget(world, pick(world, 3));
    else if (action == 1)
        set_rules(world, pool, false);
    else if (action < 5)
        world->pools[pool].paused = action == 2;
    else if (action == 5)
        sched_set_limit(&world->users[user], &world->limits[user], pick(world, 3));
    else if (action == 6 && (some->task.class || some->task.worker))
        finish(world, some);
    else if (action == 7 && world->is_lab)
        set_caps(world, user, true);
    else if (action < 12 && world->is_lab)
        drain(world, action == 8);
    else
        return;
    rules_forget(world);
    settle(world);
}

static double next_event(struct world *world, struct job **ending)
{
    double next = INFINITY;

    for (const struct source *source = world->sources; source < world->sources + SOURCES; source++)
        if (source->begins_at > world->now && world->job_count < JOBS)
            next = fmin(next, source->begins_at);
    *ending = NULL;
    FOR_EACH_JOB(job, world)
        if (job->task.worker && job->ends_at < next)
            next = (*ending = job)->ends_at;
    return next;
}

static void run_until_quiet(struct world *world)
{
    settle(world);
    submit_all(world);
    for (struct job *ending; isfinite(next_event(world, &ending));) {
        world->now = next_event(world, &ending);
        if (ending)
            finish(world, ending);
        settle(world);
        submit_all(world);
        if (!world->calm && world->job_count > 0)
            interfere(world);
        for (unsigned i = 0; i < POOLS; i++)
            sched_tick(&world->pools[i], world_now(world));
        if (bury_retired(world))
            settle(world);
    }
}

uint64_t world_run(unsigned seed, bool asks)
{
    AUTO_FREE struct world *world = xcalloc(1, sizeof(*world));

    world->seed = world->random = seed;
    world->asks = asks;
    make_world(world);
    run_until_quiet(world);

    world->calm = true;
    set_budget(world, true);
    for (unsigned i = 0; i < POOLS; i++)
        world->pools[i].paused = false;
    drain(world, false);
    rules_forget(world);
    run_until_quiet(world);
    rules_check_end(world);

    FOR_EACH_JOB(job, world) {
        sched_withdraw(&job->task, false, world_now(world));
        needs_free(&job->shape.needs);
    }
    for (unsigned i = 0; i < POOLS; i++)
        pool_retire_idle(world->pools[i].workers);
    bury_retired(world);
    for (unsigned i = 0; i < POOLS; i++)
        sched_remove_pool(&world->pools[i]);
    sched_free(&world->sched);
    return world->schedule;
}
