/*
 * Taking over from the daemon before. The store says which jobs are unfinished, and the journals
 * say what has happened to them since. This runs before the loop does, and so may block.
 */
#include <errno.h>
#include <math.h>

#include "base/log.h"
#include "jobs/internal.h"
#include "store/files.h"
#include "store/search.h"

struct recovery {
    struct write write;
    struct read read;
    struct jobs *jobs;
    struct boot_id boot;
    bool journals_complete; /* a job that no journal mentions has not started */
    struct runner_handle *dead;
    size_t dead_count;
    size_t adopted;
};

static void load_pool(struct jobs *jobs, struct db *db, const char *name)
{
    AUTO_BUFFER struct buffer settings = {0};
    bool paused = search_pool(db, name, &settings);
    const struct pool_config *configured = config_find_pool(jobs->config, name);
    if (configured)
        crew_new(jobs, jobs->config, configured);
    else
        jobs_load_removed_pool(jobs, name, &settings);
    struct crew *crew = crew_find(jobs, name);
    if (crew && paused)
        crew->paused = true;
}

static int read_store(struct recovery *recovery, struct rows *rows, char **why)
{
    struct jobs *jobs = recovery->jobs;
    struct db *db = store_borrow(jobs->store);

    jobs->last_id = search_last_id(db);
    recovery->journals_complete = search_same_boot(db, recovery->boot.text);
    rows_add_unfinished(db, rows);
    for (size_t i = 0; i < jobs->config->pool_count; i++)
        load_pool(jobs, db, jobs->config->pools[i].name);
    for (size_t i = 0; i < rows->job_count; i++)
        if (!crew_find(jobs, rows->jobs[i].pool))
            load_pool(jobs, db, rows->jobs[i].pool);

    int r = db_check(db, why);
    store_return(jobs->store);
    return r < 0 ? explain(why, r, "cannot read the store: %s", *why) : 0;
}

/* The job that the note has news of, unless the store has had that news. */
static struct job *subject(struct jobs *jobs, const struct note *note)
{
    struct job *job = note->kind == NOTE_UNSTARTED ? NULL : jobs_find_open(jobs, note->id);
    return job && job->attempt == note->attempt && !job->task.worker ? job : NULL;
}

static void conclude(struct jobs *jobs, struct job *job, const struct note *note)
{
    struct outcome outcome = runner_outcome(jobs->context, note);
    job_conclude(job, &outcome, NULL);
}

static int take_over(struct recovery *recovery, struct runner_handle *link)
{
    struct jobs *jobs = recovery->jobs;
    AUTO_FREE struct journal *journal = xmalloc(sizeof(*journal));
    int r = runner_take_over(jobs->context, link, journal);
    if (r < 0)
        return r;

    const struct note *latest = journal_latest(journal);
    bool at_work = link->control >= 0;
    if (journal->damaged)
        recovery->journals_complete = false;
    if (!at_work) {
        bool open = latest && latest->kind == NOTE_STARTED;
        runner_clear_orphans(jobs->context, link, open ? latest : &(struct note){0}, false);
        *APPEND(recovery->dead, recovery->dead_count) = *link;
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
        return hand_adopt(job, link, latest);
    log_warning("%s is running a job that the store does not have, and is left alone", link->name);
    close_fd(&link->control);
    return 0;
}

/* These were handed to a worker, but no journal has a word on them. */
static void judge_unnoted(const struct recovery *recovery, const struct rows *rows)
{
    for (const struct job_row *row = rows->jobs; row < rows->jobs + rows->job_count; row++) {
        struct job *job = row->state == JOB_RUNNING ? jobs_find(recovery->jobs, row->id) : NULL;
        if (!job || job->state != JOB_RUNNING || job->task.worker)
            continue;
        if (!recovery->journals_complete) {
            conclude(recovery->jobs, job,
                     &(struct note){.kind = NOTE_STARTED, .id = row->id, .attempt = row->attempt});
        } else if (job->cancelling) {
            job_end(job, JOB_CANCELLED, NULL);
        } else {
            job_set_state(job, JOB_QUEUED);
            job_save(job, NAN, NULL);
        }
    }
}

static void apply_boot(struct write *write, struct db *db)
{
    change_boot(db, CONTAINER_OF(write, struct recovery, write)->boot.text);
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
}

/* Only now has the store all that the dead runners' journals said. */
static void verdicts_stored(struct write *write, const char *failure UNUSED)
{
    struct recovery *recovery = CONTAINER_OF(write, struct recovery, write);
    store_read(recovery->jobs->store, &recovery->read, READ_SLOW, remove_dead, recovery_free);
}

static int recover(struct recovery *recovery, char **why)
{
    struct jobs *jobs = recovery->jobs;
    AUTO_ROWS struct rows rows = {0};
    AUTO_FREE struct runner_handle *links = NULL;
    size_t link_count = 0;

    int r = read_store(recovery, &rows, why);
    if (r < 0)
        return r;
    jobs_load(jobs, &rows);

    r = runner_list(jobs->context, &links, &link_count);
    if (r < 0)
        return explain(why, r, "cannot list the runners: %s", strerror(-r));
    for (size_t i = 0; i < link_count; i++)
        if ((r = take_over(recovery, &links[i])) < 0)
            return explain(why, r, "cannot take over %s: %s", links[i].name, strerror(-r));

    judge_unnoted(recovery, &rows);
    jobs_open_gates(jobs, &rows);
    if (rows.job_count > 0)
        log_info("found %zu unfinished jobs, of which %zu are still running", rows.job_count,
                 recovery->adopted);
    return 0;
}

int jobs_start(const struct worker_context *context, struct config *config, struct jobs **result,
               char **why)
{
    struct jobs *jobs = *result = xcalloc(1, sizeof(*jobs));
    jobs->context = context;
    jobs->store = context->store;
    jobs->config = config_ref(config);
    jobs->unblock = deferred_new(context->loop, admit_blocked, jobs);
    TAILQ_INIT(&jobs->crews);
    int r = due_init(jobs);
    if (r < 0)
        return explain(why, r, "cannot create a timer: %s", strerror(-r));

    struct recovery *recovery = xmalloc(sizeof(*recovery));
    *recovery = (struct recovery){.jobs = jobs, .boot = boot_id_read()};
    r = recover(recovery, why);
    if (r < 0) {
        recovery_free(&recovery->read, NULL);
        return r;
    }
    store_write(jobs->store, &recovery->write, 0, apply_boot, verdicts_stored);
    jobs->started = true;
    jobs_configure(jobs, config);
    return 0;
}
