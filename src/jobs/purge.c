/* Deleting finished jobs and their output, in steps small enough that nobody waits for them. */
#include <unistd.h>

#include "jobs/internal.h"
#include "jobs/revise.h"
#include "store/files.h"
#include "store/search.h"

#define JOBS_PER_STEP 256

struct running_attempt {
    int64_t id;
    uint32_t attempt;
};

struct purge {
    struct write write;
    struct read read;
    struct jobs *jobs;
    struct revision *revision; /* NULL unless a user asked for it */
    bool for_limits;

    struct retention limits;
    struct running_attempt *running;  /* those that have written something */
    struct user_bytes *running_bytes; /* one for each */
    struct matches whole, output_only;
    size_t next; /* through the first list, then the second */

    struct {
        int64_t id;
        bool whole;
    } step[JOBS_PER_STEP];
    size_t step_size;
    size_t deleted;
    bool tidied;    /* the last step, which forgets parents, has been taken */
    bool shrinking; /* and there are more pages to give back */
    bool failed;
};

static void apply_step(struct write *write, struct db *db)
{
    struct purge *purge = CONTAINER_OF(write, struct purge, write);
    const struct directories *directories = purge->jobs->context->directories;
    for (size_t i = 0; i < purge->step_size; i++) {
        if (purge->step[i].whole)
            purge->deleted += change_delete(db, directories, purge->step[i].id);
        else
            change_delete_output(db, directories, purge->step[i].id);
    }
}

static void apply_tidying(struct write *write, struct db *db)
{
    struct purge *purge = CONTAINER_OF(write, struct purge, write);
    bool begun = purge->shrinking;

    if (!begun)
        change_forget_parents(db);
    purge->shrinking = change_shrink(db, begun);
    if (begun && !purge->shrinking)
        store_note_shrink(purge->jobs->store);
}

static void empty_trash(struct read *read, struct db *db UNUSED)
{
    trash_empty(CONTAINER_OF(read, struct purge, read)->jobs->context->directories);
}

static void take_step(struct read *read, const char *failure);

static void step_stored(struct write *write, const char *failure)
{
    struct purge *purge = CONTAINER_OF(write, struct purge, write);
    purge->failed = failure;
    if (failure && purge->revision)
        refuse_for_storage(&purge->revision->refusal, failure);
    store_read(purge->jobs->store, &purge->read, READ_SLOW, empty_trash, take_step);
}

static void finish(struct purge *purge)
{
    struct revision *revision = purge->revision;
    if (purge->for_limits)
        purge->jobs->expiring = false;
    if (revision) {
        revision->count += purge->deleted;
        revision->done(revision);
    } else {
        free(purge->whole.items);
        free(purge->output_only.items);
    }
    free(purge->running);
    free(purge->running_bytes);
    free(purge);
}

/* A job that a client is still waiting for stays. If a user asked, it goes when they have it. */
static void choose(struct purge *purge)
{
    bool whole = purge->next < purge->whole.count;
    const struct match *match = whole ? &purge->whole.items[purge->next]
                                      : &purge->output_only.items[purge->next - purge->whole.count];
    struct job *job = jobs_find(purge->jobs, match->id);
    if (!job || (!whole && phase_is_open(job->phase) && LIST_EMPTY(&job->watchers))) {
        purge->step[purge->step_size].id = match->id;
        purge->step[purge->step_size++].whole = whole;
    } else if (job->phase == PHASE_FINISHED && purge->revision) {
        purge->revision->count++;
        job_apply(job, ON_CLEAN);
    }
    purge->next++;
}

static void take_step(struct read *read, const char *failure)
{
    struct purge *purge = CONTAINER_OF(read, struct purge, read);
    size_t total = purge->whole.count + purge->output_only.count;
    bool halted = failure || purge->failed || (purge->jobs->stopping && purge->for_limits);

    purge->step_size = 0;
    while (!halted && purge->next < total && purge->step_size < JOBS_PER_STEP)
        choose(purge);
    if (purge->step_size > 0) {
        store_write(purge->jobs->store, &purge->write, WRITE_REFUSABLE, apply_step, step_stored);
    } else if (!halted && purge->deleted > 0 && (!purge->tidied || purge->shrinking)) {
        purge->tidied = true;
        store_write(purge->jobs->store, &purge->write, WRITE_REFUSABLE, apply_tidying, step_stored);
    } else {
        finish(purge);
    }
}

static struct purge *purge_new(struct jobs *jobs)
{
    struct purge *purge = xcalloc(1, sizeof(*purge));
    purge->jobs = jobs;
    return purge;
}

void jobs_clean(struct jobs *jobs, struct revision *revision, const struct matches *matches)
{
    struct purge *purge = purge_new(jobs);
    purge->revision = revision;
    purge->whole = *matches;
    take_step(&purge->read, NULL);
}

void purge_cleaned(struct jobs *jobs)
{
    if (jobs->cleaned.count == 0)
        return;
    struct purge *purge = purge_new(jobs);
    purge->whole = jobs->cleaned;
    jobs->cleaned = (struct matches){0};
    take_step(&purge->read, NULL);
}

static void find_expired(struct read *read, struct db *db)
{
    struct purge *purge = CONTAINER_OF(read, struct purge, read);

    for (size_t i = 0; i < purge->limits.running_count; i++)
        for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
            purge->running_bytes[i].bytes +=
                output_size(purge->jobs->context->directories->output,
                            output_name(purge->running[i].id, purge->running[i].attempt, stream));
    search_expired(db, &purge->limits, &purge->whole, &purge->output_only);
}

/* Output that is being written cannot be deleted. If it alone is too much, no more is kept. */
static void expired_found(struct read *read, const char *failure)
{
    struct purge *purge = CONTAINER_OF(read, struct purge, read);
    struct user *user;

    SLIST_FOREACH(user, &purge->jobs->users, link) {
        int64_t total = 0;
        for (size_t i = 0; i < purge->limits.running_count; i++)
            total += purge->running_bytes[i].uid == user->uid ? purge->running_bytes[i].bytes : 0;
        for (size_t i = 0; total > purge->limits.max_output && i < purge->limits.running_count;
             i++) {
            const struct job *job = jobs_find_open(purge->jobs, purge->running[i].id);
            if (job && job->phase == PHASE_RUNNING && job->task.owner == user->uid)
                worker_truncate(job_worker(job)->thread);
        }
    }
    take_step(read, failure);
}

static void list_running(struct purge *purge)
{
    const struct job_pool *pool;
    const struct job_worker *worker;
    size_t count = 0;

    TAILQ_FOREACH(pool, &purge->jobs->pools, link)
        LIST_FOREACH(worker, &pool->workers, link) {
            const struct job *job = job_of_task(worker->entry.task);
            if (!job || !job->has_output)
                continue;
            *APPEND(purge->running, count) = (struct running_attempt){job->task.id, job->attempt};
            APPEND(purge->running_bytes, purge->limits.running_count)->uid = job->task.owner;
        }
    purge->limits.running = purge->running_bytes;
}

struct watch_mark {
    struct write write;
    int64_t id;
};

static void apply_mark(struct write *write, struct db *db)
{
    change_watched_from(db, CONTAINER_OF(write, struct watch_mark, write)->id);
}

static void mark_stored(struct write *write, const char *failure UNUSED)
{
    free(CONTAINER_OF(write, struct watch_mark, write));
}

/* The next daemon spares these ids, because their watchers may come back to it. */
static void mark_watched(struct jobs *jobs)
{
    int64_t id = jobs->watcher_count > 0 ? jobs->lowest_watched : jobs->last_answered_id + 1;
    if (id == jobs->stored_watched_from)
        return;

    struct watch_mark *mark = xmalloc(sizeof(*mark));
    jobs->stored_watched_from = mark->id = id;
    store_write(jobs->store, &mark->write, WRITE_LAZY, apply_mark, mark_stored);
}

void purge_expired(struct jobs *jobs)
{
    const struct daemon_config *config = &jobs->config->daemon;
    mark_watched(jobs);
    if (jobs->expiring)
        return;
    jobs->expiring = true;

    struct purge *purge = purge_new(jobs);
    purge->for_limits = true;
    purge->limits = (struct retention){
        .finished_before = wall_now() - config->keep_finished,
        .max_finished = config->max_finished,
        /* Finished jobs give way before new ones have to be refused. */
        .max_input = config->max_total_input - config->max_total_input / 10,
        .max_output = config->max_total_output,
    };
    list_running(purge);
    store_read(jobs->store, &purge->read, READ_SLOW, find_expired, expired_found);
}

struct answer_file {
    struct read read;
    int directory;
    struct output_name name;
};

static void delete_answer(struct read *read, struct db *db UNUSED)
{
    const struct answer_file *file = CONTAINER_OF(read, struct answer_file, read);
    unlinkat(file->directory, file->name.text, 0);
}

static void answer_deleted(struct read *read, const char *failure UNUSED)
{
    free(CONTAINER_OF(read, struct answer_file, read));
}

void purge_answer_file(struct jobs *jobs, int64_t id, uint32_t attempt)
{
    struct answer_file *file = xmalloc(sizeof(*file));
    file->directory = jobs->context->directories->output;
    file->name = output_name(id, attempt, STREAM_ANSWER);
    store_read(jobs->store, &file->read, READ_SLOW, delete_answer, answer_deleted);
}
