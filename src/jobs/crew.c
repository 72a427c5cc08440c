/* The pools as the config names them: adding, changing, pausing, ticking and stopping. */
#include <strings.h>
#include <sys/param.h>

#include "base/log.h"
#include "jobs/internal.h"

#define HANDLER_BACKOFF_MAX 30.0
/* A handler that has not failed for so long after a new try is taken to have started. */
#define HANDLER_PROBATION 5.0

struct crew *crew_find(const struct jobs *jobs, const char *name)
{
    struct crew *crew;
    TAILQ_FOREACH(crew, &jobs->crews, link)
        if (strcasecmp(crew->settings->name, name) == 0)
            break;
    return crew;
}

struct crew *crew_new(struct jobs *jobs, struct config *config, const struct pool_config *settings)
{
    struct crew *crew = xcalloc(1, sizeof(*crew));
    crew->jobs = jobs;
    crew->config = config_ref(config);
    crew->settings = settings;
    crew->pool = pool_new(&settings->policy, &hand_pool_hooks, crew, monotonic_now());
    TAILQ_INIT(&crew->blocked);
    TAILQ_INSERT_TAIL(&jobs->crews, crew, link);
    return crew;
}

struct crew_note {
    struct write write;
    char name[POOL_NAME_MAX + 1];
    bool paused;
    struct buffer settings;
};

static void apply_note(struct write *write, struct db *db)
{
    const struct crew_note *note = CONTAINER_OF(write, struct crew_note, write);
    change_pool(db, note->name, note->paused, note->settings.data);
}

static void note_stored(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct crew_note *note = CONTAINER_OF(write, struct crew_note, write);
    buffer_free(&note->settings);
}

static void save(const struct crew *crew)
{
    struct crew_note *note = xcalloc(1, sizeof(*note));
    memcpy(note->name, crew->settings->name, sizeof(note->name));
    note->paused = crew->paused;
    config_print_alone(crew->settings, &note->settings);
    store_write(crew->jobs->store, &note->write, 0, apply_note, note_stored);
}

void crew_apply_pause(struct crew *crew)
{
    const struct jobs *jobs = crew->jobs;
    pool_set_paused(crew->pool, crew->paused || jobs->stopping || !jobs->started, monotonic_now());
    deferred_soon(jobs->unblock);
}

bool jobs_pause(struct jobs *jobs, const char *pool, bool paused)
{
    struct crew *crew = crew_find(jobs, pool);
    if (!crew || (crew->removed && crew->unfinished == 0))
        return false;
    crew->paused = paused;
    save(crew);
    crew_apply_pause(crew);
    return true;
}

void crew_report_fault(struct crew *crew, const char *cause)
{
    double now = monotonic_now();
    if (!crew->fault)
        log_error("pool %s: %s; its jobs stay queued", crew->settings->name, cause);
    explain(&crew->fault, 0, "%s", cause);
    if (now < crew->retry_at)
        return;
    if (crew->settings->handler)
        crew->backoff =
            MIN(MAX(2 * crew->backoff, crew->jobs->config->daemon.tick), HANDLER_BACKOFF_MAX);
    crew->retry_at = now + crew->backoff;
}

void crew_clear_fault(struct crew *crew)
{
    free(TAKE(crew->fault));
    crew->backoff = crew->retry_at = 0;
}

static void warm_idle(struct crew *crew)
{
    struct hand *hand;
    if (!crew->settings->handler || crew->jobs->stopping)
        return;
    LIST_FOREACH(hand, &crew->hands, link)
        if (!hand->seat.task)
            worker_warm(hand->worker, crew->config, crew->settings);
}

/* A pool that has left the config keeps its settings, but no workers beyond its jobs' needs. */
static void configure(struct crew *crew, struct config *config)
{
    const struct pool_config *settings = config_find_pool(config, crew->settings->name);
    crew->removed = !settings;
    if (settings) {
        AUTO_CONFIG struct config *old UNUSED = crew->config;
        crew->config = config_ref(config);
        crew->settings = settings;
        save(crew);
    }
    struct policy policy = crew->settings->policy;
    if (crew->removed && crew->unfinished == 0)
        policy.min = 0;
    crew_clear_fault(crew);
    pool_configure(crew->pool, &policy, monotonic_now());
    crew_apply_pause(crew);
    warm_idle(crew);
}

void jobs_configure(struct jobs *jobs, struct config *config)
{
    AUTO_CONFIG struct config *old UNUSED = jobs->config;
    jobs->config = config_ref(config);
    store_set_sync(jobs->store, config->daemon.sync == SYNC_FULL);

    for (size_t i = 0; i < config->pool_count; i++)
        if (!crew_find(jobs, config->pools[i].name))
            crew_new(jobs, config, &config->pools[i]);
    struct crew *crew;
    TAILQ_FOREACH(crew, &jobs->crews, link)
        configure(crew, config);
}

const struct config *jobs_config(const struct jobs *jobs)
{
    return jobs->config;
}

static void tick(struct crew *crew, double now)
{
    if (crew->removed && crew->unfinished == 0) {
        if (pool_counts(crew->pool).workers > 0)
            configure(crew, crew->jobs->config);
        pool_retire_idle(crew->pool);
        return;
    }
    double probation =
        3 * crew->jobs->config->daemon.tick + (crew->settings->handler ? HANDLER_PROBATION : 1);
    if (crew->fault && now > crew->retry_at + probation)
        crew_clear_fault(crew);

    bool may_retry = now >= crew->retry_at;
    if (may_retry)
        pool_recover(crew->pool);
    pool_tick(crew->pool, now);
    if (may_retry)
        warm_idle(crew);
}

void jobs_tick(struct jobs *jobs)
{
    if (jobs->stopping)
        return;
    struct crew *crew;
    TAILQ_FOREACH(crew, &jobs->crews, link)
        tick(crew, monotonic_now());
    deferred_soon(jobs->unblock);
    purge_expired(jobs);
}

size_t jobs_report(const struct jobs *jobs, struct pool_report **reports)
{
    size_t count = 0;
    const struct crew *crew;
    TAILQ_FOREACH(crew, &jobs->crews, link)
        if (!crew->removed || crew->unfinished > 0)
            *APPEND(*reports, count) = (struct pool_report){
                crew->settings, pool_counts(crew->pool), crew->waiting,
                crew->paused,   crew->removed,           crew->fault,
                &crew->stats,
            };
    return count;
}

void jobs_stop(struct jobs *jobs, enum on_stop how)
{
    struct crew *crew;
    struct hand *hand;

    jobs->stopping = true;
    TAILQ_FOREACH(crew, &jobs->crews, link) {
        crew_apply_pause(crew);
        LIST_FOREACH(hand, &crew->hands, link) {
            const struct job *job = hand->seat.task ? jobs_find(jobs, hand->seat.task->id) : NULL;
            if (how == STOP_LEAVE)
                worker_leave(hand->worker);
            else if (how == STOP_CANCEL && job && job->state == JOB_RUNNING)
                jobs_cancel(jobs, job->task.id);
        }
    }
}

enum stop_progress jobs_continue_stop(struct jobs *jobs)
{
    struct crew *crew;
    TAILQ_FOREACH(crew, &jobs->crews, link)
        pool_retire_idle(crew->pool);
    store_hurry(jobs->store);

    if (jobs->running > 0 || (!store_is_idle(jobs->store) && !store_trouble(jobs->store)))
        return STOP_JOBS_RUNNING;
    return jobs->workers > 0 ? STOP_TIDYING : STOP_COMPLETE;
}
