/* The pools as the config names them: adding, changing, pausing, ticking and stopping. */
#include <strings.h>

#include "base/log.h"
#include "jobs/dispatch/private.h"
#include "store/settings.h"

/* So many of a user's own pools may have unfinished jobs. */
#define OWN_POOLS_MAX 16

/* As opposed to the hooks' pool, and users' own. */
static bool is_named(const struct job_pool *pool)
{
    return pool != pool->dispatch->hook_pool && !pool->base;
}

static struct job_pool *find(const struct dispatch *dispatch, const char *name)
{
    FOR_EACH_POOL(pool, dispatch)
        if (is_named(pool) && strcasecmp(pool->state.settings->name, name) == 0)
            return pool;
    return NULL;
}

struct pool_state *dispatch_find_pool(struct dispatch *dispatch, const char *name)
{
    struct job_pool *pool = find(dispatch, name);
    return pool && !pool->state.removed ? &pool->state : NULL;
}

const struct pool_config *pool_named(const struct pool_state *pool)
{
    const struct job_pool *base = CONTAINER_OF(pool, struct job_pool, state)->base;
    return base ? base->state.settings : pool->settings;
}

struct config **dispatch_removed_pools(struct dispatch *dispatch, size_t *count)
{
    struct config **configs = NULL;

    FOR_EACH_POOL(pool, dispatch)
        if (pool->state.removed) {
            /* NOLINTNEXTLINE(bugprone-sizeof-expression) */
            *APPEND(configs, *count) = config_ref(pool->config);
        }
    return configs;
}

static void save(const struct job_pool *pool, bool forgotten)
{
    AUTO_BUFFER struct buffer settings = {0};

    if (!forgotten)
        config_print_alone(pool->state.settings, &settings);
    if (is_named(pool))
        settings_save_pool(pool->dispatch->context->store, pool->state.settings->name,
                           pool->state.paused, settings.data);
}

/* Each is replaced as soon as it has no job. */
static void replace_workers(struct job_pool *pool)
{
    struct job_worker *worker, *next;

    LIST_FOREACH_SAFE(worker, &pool->workers, link, next)
        workers_replace(worker);
}

static void review(void *data)
{
    struct job_pool *pool = data;

    throttle_review(pool);
    adapt_note_backlog(pool);
    dispatch_wake(pool->dispatch);
}

static bool is_done(const struct job_pool *pool)
{
    return pool->state.queue.unfinished == 0 &&
           (pool->base ? LIST_EMPTY(&pool->workers) : pool->state.removed);
}

/* A pool that has left the config keeps its settings, but no workers beyond its jobs' needs. */
static void take_settings(struct job_pool *pool, struct config *config,
                          const struct pool_config *settings)
{
    AUTO_CONFIG struct config *old_config = pool->config;
    const struct pool_config *old = pool->state.settings;
    struct pool_rules rules = {settings->policy,          &settings->needs,  settings->timeout,
                               settings->start_interval,  settings->handler, settings->launcher,
                               settings == &config->hooks};

    pool->config = config_ref(config);
    pool->state.settings = settings;
    rules.policy.min = is_done(pool) ? 0 : rules.policy.min;
    if (!old || old->policy.kind != settings->policy.kind)
        adapt_init(pool);
    /* A handler gets its cores only with a new worker. */
    if (sched_set_rules(&pool->state.queue.sched, &rules, instant_now()) ||
        (old && settings->handler && old_config->machine.confine != config->machine.confine))
        replace_workers(pool);
    backoff_clear(pool);
    review(pool);
    workers_warm_idle(pool);
}

static void follow_base(struct job_pool *pool)
{
    AUTO_CONFIG struct config *config =
        config_derive(pool->base->config, pool->base->state.settings, &pool->needs);

    pool->state.paused = pool->base->state.paused;
    take_settings(pool, config, config->pools);
}

static struct job_pool *new_pool(struct dispatch *dispatch)
{
    struct job_pool *pool = CLONE((struct job_pool){.dispatch = dispatch});

    pool->state.stats = &pool->stats;
    pool->wake = deferred_new(dispatch->context->loop, review, pool);
    pool->adapt = deferred_new(dispatch->context->loop, adapt_now, pool);
    sched_add_pool(dispatch->sched, &pool->state.queue.sched, &job_pool_hooks, pool);
    return pool;
}

static struct job_pool *add_pool(struct dispatch *dispatch, struct config *config,
                                 const struct pool_config *settings)
{
    struct job_pool *pool = new_pool(dispatch);

    take_settings(pool, config, settings);
    return pool;
}

struct pool_state *dispatch_own_pool(struct pool_state *named, uid_t uid, const struct spec *job,
                                     struct refusal *refusal)
{
    struct job_pool *base = CONTAINER_OF(named, struct job_pool, state);
    const struct sched_user *owner = &registry_user(base->dispatch->registry, uid)->sched;
    double program = spec_number(job, FIELD_PROGRAM);
    AUTO_NEEDS struct needs needs = needs_of(job);
    size_t busy = 0, count = 0;

    FOR_EACH_POOL(pool, base->dispatch) {
        if (pool->state.queue.sched.owner != owner)
            continue;
        if (pool->base == base && pool->program == program && needs_equal(&pool->needs, &needs))
            return &pool->state;
        busy += pool->state.queue.unfinished > 0;
        count++;
    }
    if (refusal && busy >= OWN_POOLS_MAX) {
        refuse(refusal, ERROR_QUOTA,
               "you already have unfinished jobs for %d kinds of handler, which is the most",
               OWN_POOLS_MAX);
        return NULL;
    }
    FOR_EACH_POOL(pool, base->dispatch)
        if (count >= OWN_POOLS_MAX && pool->state.queue.sched.owner == owner &&
            pool->state.queue.unfinished == 0)
            replace_workers(pool);

    struct job_pool *pool = new_pool(base->dispatch);
    pool->base = base;
    pool->program = program;
    pool->needs = needs_of(job);
    pool->state.queue.sched.owner = owner;
    pool->state.stats = &base->stats;
    base->references++;
    follow_base(pool);
    return &pool->state;
}

/* Its jobs must not run under settings that were not meant for them. */
static struct job_pool *load_removed_pool(struct dispatch *dispatch, struct db *db,
                                          const char *name)
{
    AUTO_BUFFER struct buffer settings = {0};
    AUTO_BUFFER struct buffer report = {0};
    bool paused = settings_read_pool(db, name, &settings);
    AUTO_CONFIG struct config *config = config_restore(&settings, &report);

    if (!config || !config_find_pool(config, name)) {
        log_error("pool %s has left the config, and is paused: %s", name, buffer_text(&report));
        paused = true;
        buffer_resize(&settings, 0);
        buffer_printf(&settings, "[pool %s]\n", name);
        config_unref(&config);
        config = config_restore(&settings, &report);
    }
    if (!config || !config_find_pool(config, name))
        return find(dispatch, DEFAULT_POOL);
    struct job_pool *pool = add_pool(dispatch, config, config_find_pool(config, name));
    pool->state.paused = paused;
    return pool;
}

struct pool_state *dispatch_pool_for(struct dispatch *dispatch, const struct job_row *row,
                                     struct config *config, struct db *db)
{
    const struct spec *job = &row->spec;
    const char *name = spec_text(job, FIELD_POOL);
    struct job_pool *pool = find(dispatch, name);

    if (spec_has(job, FIELD_SUBJECT) && strcasecmp(name, DEFAULT_POOL) == 0)
        return &dispatch->hook_pool->state;
    if (!pool) {
        pool = config ? add_pool(dispatch, config, config_find_pool(config, name))
                      : load_removed_pool(dispatch, db, name);
        pool->state.removed = !config_find_pool(dispatch->config, pool->state.settings->name);
        save(pool, false);
    }
    if (!spec_has(job, FIELD_HANDLER))
        return &pool->state;

    /* A job is retried once its handler's code has been mended. */
    struct pool_state *own = dispatch_own_pool(&pool->state, row->uid, job, NULL);
    if (own->queue.unfinished == 0)
        replace_workers(CONTAINER_OF(own, struct job_pool, state));
    return own;
}

static void run(void *data)
{
    struct dispatch *dispatch = data;

    dispatch_settle(dispatch);
    dispatch->hooks->rested(dispatch->data);
}

int dispatch_new(struct registry *registry, struct sched *sched,
                 const struct worker_context *context, struct config *config,
                 const struct dispatch_hooks *hooks, void *data, struct dispatch **result)
{
    struct dispatch *dispatch = *result = CLONE(
        (struct dispatch){registry, sched, context, hooks, data, .config = config_ref(config)});

    dispatch->run = deferred_new(context->loop, run, dispatch);
    dispatch->start_threads = deferred_new(context->loop, workers_start_threads, dispatch);
    STAILQ_INIT(&dispatch->awaiting_thread);
    int r = gpus_start(dispatch, dispatch_review_gpus);
    if (r < 0)
        return r;
    gpus_configure(dispatch);
    for (size_t i = 0; i < config->pool_count; i++)
        add_pool(dispatch, config, &config->pools[i]);
    dispatch->hook_pool = add_pool(dispatch, config, &config->hooks);
    dispatch->hook_pool->state.stats = &find(dispatch, DEFAULT_POOL)->stats;
    return thread_start(context->loop, "sampler", &dispatch->sampler);
}

void dispatch_load(struct dispatch *dispatch, struct db *db)
{
    AUTO_BUFFER struct buffer unused = {0};
    AUTO_FREE struct user_usage *usages = NULL;
    AUTO_FREE struct run_estimate *estimates = NULL;

    for (size_t i = 0, count = settings_read_usages(db, &usages); i < count; i++)
        sched_restore_usage(&registry_user(dispatch->registry, usages[i].uid)->sched, &usages[i]);
    for (size_t i = 0, count = settings_read_estimates(db, &estimates); i < count; i++)
        estimates_restore(&dispatch->sched->estimates, &estimates[i]);
    limits_load(dispatch, db);
    drain_load(dispatch, db);
    FOR_EACH_POOL(pool, dispatch)
        pool->state.paused =
            is_named(pool) && settings_read_pool(db, pool->state.settings->name, &unused);
}

struct config *dispatch_config(const struct dispatch *dispatch)
{
    return dispatch->config;
}

void dispatch_configure(struct dispatch *dispatch, struct config *config)
{
    AUTO_CONFIG struct config *old UNUSED = dispatch->config;

    dispatch->config = config_ref(config);
    gpus_configure(dispatch);
    dispatch_review_gpus(dispatch);
    for (size_t i = 0; i < config->pool_count; i++)
        if (!find(dispatch, config->pools[i].name))
            add_pool(dispatch, config, &config->pools[i]);
    FOR_EACH_POOL(pool, dispatch) {
        if (pool->base) {
            follow_base(pool);
            continue;
        }
        const struct pool_config *settings =
            pool == dispatch->hook_pool ? &config->hooks
                                        : config_find_pool(config, pool->state.settings->name);
        pool->state.removed = !settings;
        take_settings(pool, settings ? config : pool->config,
                      settings ? settings : pool->state.settings);
        save(pool, false);
    }
    dispatch_settle(dispatch);
}

void dispatch_begin(struct dispatch *dispatch)
{
    dispatch->started = true;
    FOR_EACH_POOL(pool, dispatch)
        review(pool);
}

bool dispatch_pause(struct dispatch *dispatch, const char *name, bool paused)
{
    struct job_pool *pool = find(dispatch, name);
    if (!pool || is_done(pool))
        return false;
    pool->state.paused = paused;
    save(pool, false);
    review(pool);
    FOR_EACH_POOL(own, dispatch)
        if (own->base == pool)
            follow_base(own);
    return true;
}

bool dispatch_restart_own(struct dispatch *dispatch, uid_t uid, double program)
{
    bool any = false;

    FOR_EACH_POOL(pool, dispatch)
        if (pool->base && pool->state.queue.sched.owner->usage.uid == uid &&
            (isnan(program) || pool->program == program)) {
            replace_workers(pool);
            any = true;
        }
    dispatch_wake(dispatch);
    return any;
}

static void wind_down(struct job_pool *pool)
{
    take_settings(pool, pool->config, pool->state.settings);
    pool_retire_idle(workers_of(pool));
    if (pool->references > 0 || pool->state.queue.loaded > 0)
        return;
    save(pool, true);
    sched_remove_pool(&pool->state.queue.sched);
    deferred_free(pool->wake);
    deferred_free(pool->adapt);
    config_unref(&pool->config);
    if (pool->base)
        pool->base->references--;
    needs_free(&pool->needs);
    free(pool->state.overload);
    free(pool);
}

static void tick(struct job_pool *pool)
{
    bool may_retry = backoff_tick(pool, instant_now().steady);

    if (may_retry)
        pool_recover(workers_of(pool));
    review(pool);
    dispatch_settle(pool->dispatch);
    sched_tick(&pool->state.queue.sched, instant_now());
    if (may_retry)
        workers_warm_idle(pool);
}

void dispatch_tick(struct dispatch *dispatch)
{
    struct sched_pool *pool, *next;

    TAILQ_FOREACH_SAFE(pool, &dispatch->sched->pools, link, next)
        (is_done(pool_of(pool)) ? wind_down : tick)(pool_of(pool));
    resources_save(dispatch);
    limits_sweep(dispatch);
    enforcement_tick(dispatch);
}

void dispatch_stop(struct dispatch *dispatch, bool leave)
{
    const struct job_worker *worker;

    dispatch->usage_saved_at = -INFINITY;
    dispatch->stopping = true;
    smi_stop(&dispatch->gpus.smi);
    for (const struct trial *trial = LIST_FIRST(&dispatch->trials); trial;
         trial = LIST_NEXT(trial, link))
        worker_leave(trial->worker);
    FOR_EACH_POOL(pool, dispatch) {
        review(pool);
        LIST_FOREACH(worker, &pool->workers, link)
            if (leave)
                worker_leave(worker->thread);
    }
}

size_t dispatch_continue_stop(struct dispatch *dispatch, size_t *running)
{
    FOR_EACH_POOL(pool, dispatch) {
        pool_retire_idle(workers_of(pool));
        *running += pool->state.queue.running;
    }
    resources_save(dispatch);
    return dispatch->workers;
}

size_t dispatch_worker_count(const struct dispatch *dispatch)
{
    return dispatch->workers;
}

const struct pool_state *dispatch_next_pool(struct dispatch *dispatch,
                                            const struct pool_state *after)
{
    if (!after)
        dispatch_settle(dispatch);
    FOR_EACH_POOL(pool, dispatch) {
        if (!after && is_named(pool) && !is_done(pool))
            return &pool->state;
        after = after == &pool->state ? NULL : after;
    }
    return NULL;
}

const struct pool_state *dispatch_hook_pool(const struct dispatch *dispatch)
{
    return &dispatch->hook_pool->state;
}
