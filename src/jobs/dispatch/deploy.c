#include "jobs/dispatch/deploy.h"

#include <strings.h>

#include "jobs/dispatch/private.h"

#define STEP_INTERVAL 0.01

struct deploy {
    struct dispatch *dispatch;
    struct job_pool **pools; /* those to restart, on each of which it has a reference */
    size_t pool_count, trials;
    bool is_replacing;
    char *failure;
    struct deferred *step;
    deploy_hook *done;
    void *data;
};

static void fail(struct deploy *deploy, const char *pool, const char *cause)
{
    if (!deploy->failure)
        deploy->failure = xasprintf(
            "pool %s keeps the handlers that it has, because a new one does not start: %s", pool,
            cause);
}

static void on_tried(void *owner, const char *failure)
{
    struct trial *trial = owner;

    if (failure || trial->deploy->dispatch->stopping)
        fail(trial->deploy, trial->pool, failure ? failure : "the daemon is stopping");
    worker_retire(trial->worker);
}

static void on_gone(void *owner)
{
    AUTO_FREE struct trial *trial = owner;

    trial->deploy->dispatch->workers--;
    trial->deploy->trials--;
    LIST_REMOVE(trial, link);
    deferred_soon(trial->deploy->step);
}

/* Where handlers need resources, there are none to try one with unless the pool has a worker. */
static void begin_trial(struct deploy *deploy, const struct job_pool *pool, struct config *config)
{
    static const struct worker_hooks hooks = {.warmed = on_tried, .gone = on_gone};
    const struct pool_config *settings = config_find_pool(config, pool->state.settings->name);
    const struct job_worker *lender = LIST_FIRST(&pool->workers);
    unsigned slot = pool_free_slot(workers_of(pool));

    if (!lender && needs_any(&settings->needs))
        return;

    AUTO_FREE char *holding = lender ? holding_print(lender) : NULL;
    struct trial *trial = CLONE((struct trial){.deploy = deploy});
    memcpy(trial->pool, settings->name, sizeof(trial->pool));
    trial->worker = worker_new(deploy->dispatch->context, slot, &hooks, trial);
    int r = worker_start(trial->worker, settings->name);
    if (r < 0) {
        fail(deploy, settings->name, strerror(-r));
        free(trial->worker);
        free(trial);
        return;
    }
    deploy->trials++;
    LIST_INSERT_HEAD(&deploy->dispatch->trials, trial, link);
    deploy->dispatch->workers++;
    worker_warm(trial->worker,
                &(struct assignment){config, settings, slot, .holding = holding, .is_trial = true});
}

/* Tells whether any are left. */
static bool replace_some(struct deploy *deploy, struct job_pool *pool, bool is_first)
{
    unsigned spared =
        is_first && pool->state.settings->ready ? pool_counts(workers_of(pool)).workers / 2 : 0;
    struct job_worker *worker, *next;
    bool has_stale = false, is_loading = pool->leaving > 0;

    dispatch_settle(pool->dispatch);

    LIST_FOREACH(worker, &pool->workers, link) {
        worker->is_stale |= is_first;
        has_stale |= worker->is_stale;
        is_loading |= !worker->is_stale && (worker->is_cold || worker->sched.entry.outdated);
    }
    if (is_first) {
        backoff_clear(pool);
        pool_recover(workers_of(pool));
    } else if (has_stale && pool->state.fault) {
        fail(deploy, pool->state.settings->name, pool->state.fault);
    } else if (is_loading) {
        return has_stale;
    }
    has_stale = false;
    LIST_FOREACH_SAFE(worker, &pool->workers, link, next)
        if (deploy->failure) {
            worker->is_stale = false;
        } else if (worker->is_stale && !worker->is_cold && spared > 0) {
            spared--;
            has_stale = true;
        } else if (worker->is_stale) {
            workers_replace(worker);
        }
    dispatch_wake(pool->dispatch);
    dispatch_settle(pool->dispatch);
    return has_stale;
}

static void step(void *data)
{
    struct deploy *deploy = data;
    bool is_first = !deploy->is_replacing, goes_on = false;

    if (deploy->trials > 0)
        return;
    deploy->is_replacing |= !deploy->failure;
    for (size_t i = 0; i < deploy->pool_count && deploy->is_replacing; i++)
        goes_on |= replace_some(deploy, deploy->pools[i], is_first);
    if (goes_on) {
        deferred_after(deploy->step, STEP_INTERVAL);
        return;
    }
    for (size_t i = 0; i < deploy->pool_count; i++) {
        deploy->pools[i]->references--;
        deploy->pools[i]->is_restarting = false;
    }
    deploy->done(deploy->data, deploy->failure);
    deferred_free(deploy->step);
    free(deploy->pools);
    free(deploy->failure);
    free(deploy);
}

static struct deploy *deploy_new(struct dispatch *dispatch, deploy_hook *done, void *data)
{
    struct deploy *deploy = CLONE((struct deploy){dispatch, .done = done, .data = data});

    deploy->step = deferred_new(dispatch->context->loop, step, deploy);
    deferred_soon(deploy->step);
    return deploy;
}

static bool has_warm_handler(const struct job_pool *pool)
{
    const struct job_worker *worker;

    LIST_FOREACH(worker, &pool->workers, link)
        if (!pool->state.fault ||
            (pool->state.settings->ready ? !worker->is_cold : worker->has_served))
            return true;
    return false;
}

void deploy_config(struct dispatch *dispatch, struct config *config, deploy_hook *done, void *data)
{
    struct deploy *deploy = deploy_new(dispatch, done, data);

    FOR_EACH_POOL(pool, dispatch) {
        const struct pool_config *old = pool->state.settings,
                                 *new = config_find_pool(config, old->name);
        if (old->handler && !pool->base && new &&new->handler && has_warm_handler(pool) &&
            config_handlers_differ(old, new))
            begin_trial(deploy, pool, config);
    }
}

static bool may_restart(const struct job_pool *pool, const struct caller *caller, const char *name)
{
    const struct pool_config *settings = pool->state.settings;

    return settings->handler && !pool->base && (!name || strcasecmp(settings->name, name) == 0) &&
           (caller->admin || (settings->user.name && settings->user.id == caller->uid));
}

bool deploy_restart(struct dispatch *dispatch, const struct caller *caller, const char *name,
                    bool force, deploy_hook *done, void *data, struct refusal *refusal)
{
    struct deploy *deploy = NULL;

    FOR_EACH_POOL(pool, dispatch)
        if (may_restart(pool, caller, name) && pool->is_restarting)
            return refuse(refusal, ERROR_WRONG_STATE,
                          "pool %s is being restarted already; try again when that is over",
                          pool->state.settings->name);

    FOR_EACH_POOL(pool, dispatch) {
        if (!may_restart(pool, caller, name))
            continue;
        deploy = deploy ? deploy : deploy_new(dispatch, done, data);
        *APPEND(deploy->pools, deploy->pool_count) = pool; /* NOLINT(bugprone-sizeof-expression) */
        pool->references++;
        pool->is_restarting = true;
        if (!force)
            begin_trial(deploy, pool, pool->config);
    }
    if (deploy)
        return true;
    if (name && !dispatch_find_pool(dispatch, name))
        return refuse_unknown_pool(refusal, name);
    if (!caller->admin)
        return refuse(refusal, ERROR_DENIED,
                      "only the admin, and the user as whom a pool's handler runs, may restart it");
    return name ? refuse(refusal, ERROR_BAD_REQUEST, "pool %s has no handler to restart", name)
                : refuse(refusal, ERROR_BAD_REQUEST, "no pool has a handler to restart");
}
