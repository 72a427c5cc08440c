/*
 * Taking over from the daemon before. The store says which jobs are unfinished, and the journals
 * say what has happened to them since. This runs before the loop does, and so may block.
 */
#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "base/log.h"
#include "jobs/internal.h"
#include "store/files.h"
#include "store/search.h"

struct recovery {
    struct write write;
    struct read read;
    struct jobs *jobs;
    struct boot_id boot;
    int64_t last_id;
    struct db *db;
    struct progress_hook progress;
    struct matches unfinished;
    json_t *groups;         /* by uid, as the user database has them */
    bool journals_complete; /* a job that no journal mentions has not started */
    struct runner_handle *dead;
    size_t dead_count;
    size_t adopted;
};

/* Its jobs must not run under settings that were not meant for them. */
static struct job_pool *load_removed_pool(struct jobs *jobs, const char *name,
                                          const struct buffer *settings)
{
    AUTO_BUFFER struct buffer report = {0};
    AUTO_BUFFER struct buffer bare = {0};
    AUTO_CONFIG struct config *config = config_parse("stored settings", settings, &report);
    bool usable = config && config_find_pool(config, name);

    if (!usable) {
        log_error("pool %s has left the config, and is paused: %s", name, buffer_text(&report));
        buffer_printf(&bare, "[pool %s]\n", name);
        config_unref(&config);
        config = config_parse("stored settings", &bare, &report);
    }
    if (!config)
        return TAILQ_FIRST(&jobs->pools);
    struct job_pool *pool = job_pool_new(jobs, config, config_find_pool(config, name));
    pool->removed = true;
    pool->paused = !usable;
    return pool;
}

static struct job_pool *load_pool(struct jobs *jobs, struct db *db, const char *name)
{
    struct job_pool *pool = job_pool_find(jobs, name);
    if (pool)
        return pool;

    AUTO_BUFFER struct buffer settings = {0};
    bool paused = search_pool(db, name, &settings);
    const struct pool_config *configured = config_find_pool(jobs->config, name);
    pool = configured ? job_pool_new(jobs, jobs->config, configured)
                      : load_removed_pool(jobs, name, &settings);
    pool->paused = pool->paused || paused;
    return pool;
}

static void load_users(struct recovery *recovery)
{
    AUTO_BUFFER struct buffer uids = {0};

    search_users(recovery->db, &uids);
    user_name_now(recovery->jobs, geteuid(), NULL);
    for (size_t i = 0; i < uids.size / sizeof(uint32_t); i++) {
        uint32_t uid = ((const uint32_t *)(void *)uids.data)[i];
        AUTO_BUFFER struct buffer groups = {0};
        AUTO_FREE char *key = xasprintf("%u", uid);
        if (uid == geteuid())
            continue;
        user_name_now(recovery->jobs, uid, &groups);
        json_object_set_new(recovery->groups, key, json_string(buffer_text(&groups)));
        recovery->progress.call(recovery->progress.data);
    }
}

static void load_lessons(struct jobs *jobs, struct db *db)
{
    AUTO_FREE struct lesson *lessons = NULL;
    size_t count = search_lessons(db, &lessons);

    for (size_t i = 0; i < count; i++)
        lessons_restore(&jobs->sched.lessons, &lessons[i]);
}

/* A job from format 1 has no groups of its own, and the store does not have its user's yet. */
static void load_job(void *data, const struct job_row *row)
{
    struct recovery *recovery = data;
    struct job_pool *pool =
        load_pool(recovery->jobs, recovery->db, spec_text(&row->spec, FIELD_POOL));

    if (spec_has(&row->spec, FIELD_GROUPS) || json_object_size(recovery->groups) == 0) {
        job_load(pool, row);
    } else {
        AUTO_FREE char *key = xasprintf("%u", row->uid);
        struct job_row filled = *row;
        spec_set_text(&filled.spec, FIELD_GROUPS, json_get_text(recovery->groups, key));
        job_load(pool, &filled);
        spec_unset(&filled.spec, FIELD_GROUPS);
    }
    matches_add(&recovery->unfinished, row->id, row->state);
    recovery->progress.call(recovery->progress.data);
}

static int read_store(struct recovery *recovery, char **why)
{
    struct jobs *jobs = recovery->jobs;
    struct db *db = recovery->db = store_borrow(jobs->store);
    AUTO_ROWS struct rows rows = {0};

    recovery->last_id = jobs->last_id = jobs->last_answered_id = search_last_id(db);
    recovery->journals_complete = search_same_boot(db, recovery->boot.text);
    load_users(recovery);
    resources_configure(jobs);
    load_lessons(jobs, db);
    limits_load(jobs, db);
    hooks_load_batches(jobs, db);
    for (size_t i = 0; i < jobs->config->pool_count; i++)
        load_pool(jobs, db, jobs->config->pools[i].name);
    rows_walk_unfinished(db, load_job, recovery, &rows);
    dependencies_link(jobs, &rows);

    int r = db_check(db, why);
    store_return(jobs->store);
    return r < 0 ? explain(why, r, "cannot read the store: %s", *why) : 0;
}

/* The job that the note has news of, unless the store has had that news. */
static struct job *subject(struct jobs *jobs, const struct note *note)
{
    struct job *job = note->kind == NOTE_UNSTARTED ? NULL : jobs_find_open(jobs, note->id);
    return job && job->attempt == note->attempt && !job_worker(job) ? job : NULL;
}

static void conclude(struct jobs *jobs, struct job *job, const struct note *note)
{
    struct outcome outcome = runner_outcome(jobs->context, note);
    job_conclude(job, &outcome, NULL);
}

static int take_over(struct recovery *recovery, struct runner_handle *runner)
{
    struct jobs *jobs = recovery->jobs;
    AUTO_FREE struct journal *journal = xmalloc(sizeof(*journal));
    int r = runner_take_over(jobs->context, runner, journal);
    if (r < 0)
        return r;

    recovery->progress.call(recovery->progress.data);
    const struct note *latest = journal_latest(journal);
    bool at_work = runner->control >= 0;
    if (journal->damaged)
        recovery->journals_complete = false;
    if (!at_work) {
        bool open = latest && latest->kind == NOTE_STARTED;
        runner_clear_orphans(jobs->context, runner, open ? latest : &(struct note){0}, false);
        *APPEND(recovery->dead, recovery->dead_count) = *runner;
    }
    for (const struct note *note = journal->notes; note < journal->notes + journal->count; note++) {
        struct job *job = subject(jobs, note);
        if (job && !(at_work && note == latest))
            conclude(jobs, job, note);
    }
    if (!at_work)
        return 0;

    struct job *job = subject(jobs, latest);
    recovery->adopted += job != NULL;
    if (job)
        return workers_adopt(job, runner, latest);
    log_warning("%s is running a job that the store does not have, and is left alone",
                runner->name);
    close_fd(&runner->control);
    return 0;
}

/* These were handed to a worker, but no journal has a word on them. */
static void judge_unnoted(const struct recovery *recovery)
{
    const struct matches *all = &recovery->unfinished;

    for (size_t i = 0; i < all->count; i++) {
        const struct match *match = &all->items[i];
        struct job *job = match->state == JOB_RUNNING ? jobs_find(recovery->jobs, match->id) : NULL;
        if (!job || !phase_is_running(job->phase) || job_worker(job))
            continue;
        if (!recovery->journals_complete) {
            conclude(
                recovery->jobs, job,
                &(struct note){.kind = NOTE_STARTED, .id = match->id, .attempt = job->attempt});
        } else if (job->phase == PHASE_CANCELLING) {
            job_end(job, JOB_CANCELLED, NULL);
        } else {
            job_apply(job, ON_HAND_BACK);
            job_save(job, NAN, NULL);
        }
    }
}

static void apply_start(struct write *write, struct db *db)
{
    const struct recovery *recovery = CONTAINER_OF(write, struct recovery, write);
    change_start(db, recovery->boot.text, recovery->last_id, wall_now() + CLIENTS_RETURN_WITHIN);
}

static void remove_dead(struct read *read, struct db *db UNUSED)
{
    struct recovery *recovery = CONTAINER_OF(read, struct recovery, read);
    for (size_t i = 0; i < recovery->dead_count; i++)
        runner_remove(recovery->jobs->context, &recovery->dead[i]);
    trash_empty(recovery->jobs->context->directories);
}

static void recovery_free(struct read *read, const char *failure UNUSED)
{
    AUTO_FREE struct recovery *recovery = CONTAINER_OF(read, struct recovery, read);
    free(recovery->dead);
    matches_free(&recovery->unfinished);
    json_decref(recovery->groups);
}

/* Only now has the store all that the dead runners' journals said. */
static void verdicts_stored(struct write *write, const char *failure UNUSED)
{
    struct recovery *recovery = CONTAINER_OF(write, struct recovery, write);
    recovery->jobs->expiring = false;
    store_read(recovery->jobs->store, &recovery->read, READ_SLOW, remove_dead, recovery_free);
}

static int recover(struct recovery *recovery, char **why)
{
    struct jobs *jobs = recovery->jobs;
    AUTO_FREE struct runner_handle *runners = NULL;
    size_t runner_count = 0;

    int r = read_store(recovery, why);
    if (r < 0)
        return r;

    r = runner_list(jobs->context, &runners, &runner_count);
    if (r < 0)
        return explain(why, r, "cannot list the runners: %s", strerror(-r));
    for (size_t i = 0; i < runner_count; i++)
        if ((r = take_over(recovery, &runners[i])) < 0)
            return explain(why, r, "cannot take over %s: %s", runners[i].name, strerror(-r));

    judge_unnoted(recovery);
    for (size_t i = 0; i < recovery->unfinished.count; i++)
        job_written(jobs_find(jobs, recovery->unfinished.items[i].id));
    jobs_carry_out_resolutions(jobs);

    if (recovery->unfinished.count > 0)
        log_info("found %zu unfinished jobs, of which %zu are still running",
                 recovery->unfinished.count, recovery->adopted);
    return 0;
}

static void on_due(struct alarm *alarm)
{
    job_advance(due_take(alarm));
}

/* Ending one may hand its worker the next, and so add to the list. */
static void fail_denied(struct jobs *jobs)
{
    struct matches denied = jobs->denied;

    jobs->denied = (struct matches){0};
    for (size_t i = 0; i < denied.count; i++) {
        struct job *job = jobs_find(jobs, denied.items[i].id);
        AUTO_REFUSAL struct refusal refusal = {0};
        if (job && job->phase == PHASE_QUEUED && !job_is_permitted(job, &refusal))
            job_end(job, JOB_FAILED, xasprintf("it was not run, because %s", refusal.message));
        else if (job)
            job_advance(job);
    }
    matches_free(&denied);
}

static void start_hooks(struct jobs *jobs)
{
    hooks_check_batches(jobs);
    for (size_t i = 0; i < jobs->new_hooks.count; i++)
        job_written(jobs_find(jobs, jobs->new_hooks.items[i].id));
    matches_free(&jobs->new_hooks);
}

static void follow_up(void *jobs)
{
    start_hooks(jobs);
    fail_denied(jobs);
    purge_cleaned(jobs);
    jobs_schedule(jobs);
    admit_blocked(jobs);
}

int jobs_start(const struct worker_context *context, struct config *config,
               struct progress_hook progress, struct jobs **result, char **why)
{
    struct jobs *jobs = *result = xcalloc(1, sizeof(*jobs));
    jobs->context = context;
    jobs->store = context->store;
    jobs->config = config_ref(config);
    jobs->follow_up = deferred_new(context->loop, follow_up, jobs);
    TAILQ_INIT(&jobs->pools);
    jobs->start_threads = deferred_new(context->loop, workers_start_threads, jobs);
    STAILQ_INIT(&jobs->threadless);
    sched_init(&jobs->sched, jobs_readiness, jobs);
    int r = due_init(jobs, on_due);
    if (r < 0 || (r = thread_start(context->loop, "lookups", &jobs->lookups)) < 0 ||
        (r = thread_start(context->loop, "sampler", &jobs->sampler)) < 0)
        return explain(why, r, "cannot create a timer or a thread: %s", strerror(-r));

    struct recovery *recovery = xmalloc(sizeof(*recovery));
    *recovery = (struct recovery){
        .jobs = jobs, .boot = boot_id_read(), .progress = progress, .groups = json_object()};
    r = recover(recovery, why);
    if (r < 0) {
        recovery_free(&recovery->read, NULL);
        return r;
    }
    /* Nothing expires until the store says which jobs are spared. */
    jobs->expiring = true;
    store_write(jobs->store, &recovery->write, 0, apply_start, verdicts_stored);
    jobs->started = true;
    jobs_configure(jobs, config);
    return 0;
}
