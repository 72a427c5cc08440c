#include "sched/promises.h"

/* A task that has been overdue for so long is passed only by what its timeout ends in time. */
#define HANDLER_TURN 120.0
#define STRICT_AFTER (2 * 86400.0)

struct expected_end {
    double at;
    const struct sched_worker *worker;
};

/* A task that has outrun its estimate is expected to take four times as long as it has so far. */
static double expected_end(const struct view *view, const struct sched_worker *worker)
{
    double now = view->now.wall, elapsed = now - worker->started_at;
    double run_time = worker == view->timed        ? view->run_time
                      : worker->run_time > elapsed ? fmin(worker->run_time, worker->timeout)
                                                   : fmin(4 * elapsed, worker->timeout);

    return worker->task ? fmax(now, worker->started_at + run_time) : now;
}

/* Its timeout ends it, or the last two like tasks took about as long, and it has not outrun them.
 */
static bool has_known_end(const struct sched_worker *worker, double now)
{
    const double *runs = worker->estimate ? worker->estimate->stored.runs : (double[]){0, 0};

    return !worker->task || worker->timeout <= worker->run_time ||
           (fmax(runs[0], runs[1]) < 2 * fmin(runs[0], runs[1]) &&
            now < worker->started_at + worker->run_time);
}

/* Of tasks with no known end, the older are taken to end first, so that a newer one never becomes
 * what is waited for. */
static int compare_ends(const void *left, const void *right)
{
    const struct expected_end *a = left, *b = right;
    return a->at != b->at ? COMPARE(a->at, b->at) : COMPARE(a->worker->start, b->worker->start);
}

/* Lists, soonest first, the workers that have something that the task may need. */
static size_t list_ends(const struct view *view, const struct task_class *class,
                        struct expected_end **ends)
{
    const struct sched_pool *pool = class->line->pool;
    const struct sched_worker *worker;
    size_t count = 0;

    TAILQ_FOREACH(worker, &pool->sched->workers, link)
        if (!worker_is_preemptible(worker) &&
            (worker->pool == pool || amounts_overlap(&worker->holding, &class->request)))
            *APPEND(*ends, count) = (struct expected_end){expected_end(view, worker), worker};
    if (count > 1)
        qsort(*ends, count, sizeof(**ends), compare_ends);
    return count;
}

/* A handler gives up its holding only if `min` others of its pool are left, or to its own pool. */
static bool gives_way(const struct expected_end *end, const struct expected_end *ends,
                      const struct sched_pool *to)
{
    const struct sched_pool *pool = end->worker->pool;
    if (!end->worker->lasting || end->worker->entry.retired || end->worker->entry.outdated ||
        pool == to)
        return true;

    unsigned needed = pool->rules.policy.min;
    for (; ends < end; ends++)
        needed += ends->worker->pool == pool && !ends->worker->entry.retired;
    return pool_counts(pool->workers).workers > needed;
}

/*
 * A task that has submitted others may be polling for them. That is not believed of one that was
 * itself let past the promise so, or a job that submits its successor would pass it for ever.
 */
static bool is_waiter(const struct sched_worker *worker, uint64_t promised_from)
{
    const struct task *task = worker->task;
    return task && (task->watched > 0 ||
                    (task->children > 0 && !(task->awaited && worker->start > promised_from)));
}

/* Whether it cannot fit until a task of its own pool has ended, which frees a worker too. */
static bool waits_for_own_pool(const struct view *view, const struct task_class *class,
                               const struct expected_end *ends, size_t count)
{
    AUTO_LOAD struct load load;

    load_copy(&load, view->load);
    for (size_t i = 0; i < count; i++)
        if (ends[i].worker->pool != class->line->pool)
            load_charge(&load, &ends[i].worker->holding, -1);
    return !load_fits(&load, &class->request);
}

bool promise_make(struct promise *promise, const struct view *view, struct task_class *class,
                  int workers_promised)
{
    const struct sched_pool *pool = class->line->pool;
    const struct amounts *request = &class->request;
    double now = view->now.wall;
    uint64_t from = class->promise.made ? class->promise.start : pool->sched->starts;
    AUTO_FREE struct expected_end *ends = NULL;
    size_t count = list_ends(view, class, &ends);
    int free_workers = view_room(view, pool) - workers_promised;
    bool waits_for_older = false;

    promise->class = class;
    promise->at = now + fmax(pool->next_start - view->now.steady, 0);
    promise->behind_waiter = promise->is_guess = false;
    promise->workers = free_workers;
    load_copy(&promise->load, view->load);
    for (size_t i = 0; i < count; i++) {
        const struct sched_worker *worker = ends[i].worker;
        bool needed = load_lacks(&promise->load, request, &worker->holding);
        bool in_time = isfinite(ends[i].at) &&
                       (ends[i].at <= promise->at || !load_fits(&promise->load, request));
        if (!(needed || in_time) || !gives_way(&ends[i], ends, pool))
            continue;

        bool gives_worker = worker->pool == pool && worker->task;
        if (needed || (gives_worker && promise->workers <= 0))
            promise->behind_waiter |= is_waiter(worker, from);
        promise->is_guess |= needed && !has_known_end(worker, now);
        waits_for_older |= needed && worker->start <= from;
        promise->at = fmax(promise->at, ends[i].at);
        promise->workers += gives_worker;
        load_charge(&promise->load, &worker->holding, -1);
    }
    /* An awaited task that needs what a waiter holds may be waiting for its own parent. */
    if (!load_fits(&promise->load, request) || promise->workers <= 0 ||
        promise_exempts(promise, class->line) ||
        !drain_permits(class->line, promise->at, class->timeout)) {
        load_free(&promise->load);
        return false;
    }
    promise->missed = class->promise.made && now > class->promise.at;
    promise->strict = class->shape->expedited || (promise->missed && !waits_for_older) ||
                      now > class->overdue_at + STRICT_AFTER;
    if (promise->strict)
        promise->workers = free_workers + waits_for_own_pool(view, class, ends, count);
    return true;
}

void promise_commit(const struct promise *promise)
{
    struct task_class *class = promise->class;
    struct sched *sched = class->line->pool->sched;

    if (!class->promise.made) {
        class->promise = (__typeof__(class->promise)){
            .made = true, .at = INFINITY, .start = sched->starts, .turn = class->owner->turn};
        LIST_INSERT_HEAD(&sched->promised, class, promise.link);
    }
    class->promise.at = fmin(class->promise.at, promise->at);
}

bool promise_exempts(const struct promise *promise, const struct line *line)
{
    return promise->behind_waiter && line->awaited;
}

static bool ends_in_time(const struct promise *promise, const struct bounds *bounds, double now)
{
    double end = now + (promise->strict ? bounds->timeout : bounds->run_time);
    return isfinite(end) && end <= promise->at;
}

/* With the user's own handlers that are between two tasks. */
static double share_held(const struct sched *sched, const struct sched_user *user)
{
    const struct sched_pool *pool;
    double share = user->shares;

    TAILQ_FOREACH(pool, &sched->pools, link)
        if (pool->owner == user)
            share += pool_counts(pool->workers).idle * amounts_share(&pool->handler_needs);
    return share;
}

/*
 * Loading is dear. So a user's busy handlers give way at once only as far as that evens out what
 * the two users hold, and beyond that only to a task that has gone unserved for a while.
 */
static bool handler_stays(const struct promise *promise, const struct sched_pool *pool, double now)
{
    const struct task_class *other = promise->class;
    struct pool_counts counts = pool_counts(pool->workers);

    if (!pool->rules.has_handler || counts.idle == 0)
        return false;
    if (!pool->owner || other->shape->expedited || other->first->awaited)
        return counts.workers <= pool->rules.policy.min;

    const struct sched_user *owner = pool->owner;
    double kept = share_held(pool->sched, owner) - amounts_share(&pool->handler_needs);
    double wanted = share_held(pool->sched, other->shape->user) + amounts_share(&other->request);
    return wanted / other->shape->user->weight > kept / owner->weight + 1e-9 &&
           now < fmax(other->first->queued_at, other->served_until) + HANDLER_TURN;
}

bool promise_keeps_resources(struct promise *promise, const struct view *view,
                             const struct bounds *bounds)
{
    const struct sched_pool *pool = bounds->line->pool;
    if (bounds->request->count == 0 || ends_in_time(promise, bounds, view->now.wall) ||
        promise_exempts(promise, bounds->line) || handler_stays(promise, pool, view->now.wall))
        return true;

    struct amounts request = *bounds->request;
    /* Bounds do not tell which devices their tasks would get, so only their amounts can rule them
     * out. */
    if (bounds_are_exact(bounds))
        load_place(view->load, &request);
    else
        memset(request.placements, 0, sizeof(request.placements));
    load_charge(&promise->load, &request, 1);
    bool kept = load_fits(&promise->load, &promise->class->request);
    load_charge(&promise->load, &request, -1);
    return kept;
}

/*
 * Users whose turn came before the promised task's take it all the same, and so once each. A strict
 * promise lends it to no one else, because it would lapse if the resources came free early.
 */
bool promise_keeps_worker(const struct promise *promise, const struct view *view,
                          const struct bounds *bounds)
{
    const struct task_class *promised = promise->class, *first = bounds->first;
    const struct sched_pool *pool = bounds->line->pool;

    if (pool != promised->line->pool || promise->workers > 1 || !first ||
        view_room(view, pool) <= 0 || promise_exempts(promise, bounds->line) ||
        (!promise->strict && ends_in_time(promise, bounds, view->now.wall)))
        return true;
    return first->shape->user == promised->shape->user ||
                   first->shape->expedited != promised->shape->expedited
               ? task_compare(first->first, promised->first) <= 0
               : first->owner->turn <
                     (promised->promise.made ? promised->promise.turn : promised->owner->turn);
}
