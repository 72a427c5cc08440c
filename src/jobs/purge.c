/* Deleting finished jobs and their output, in steps small enough that nobody waits for them. */
#include <unistd.h>

#include "jobs/internal.h"
#include "jobs/revise.h"
#include "store/files.h"

#define JOBS_PER_STEP 256

struct purge {
    struct write write;
    struct read read;
    struct jobs *jobs;
    struct revision *revision; /* NULL unless a user asked for it */
    bool for_limits;

    struct retention limits;
    struct matches whole, output_only;
    size_t next; /* through the first list, then the second */

    struct {
        int64_t id;
        bool whole;
    } step[JOBS_PER_STEP];
    size_t step_size;
    size_t deleted;
    bool failed;
};

static void apply_step(struct write *write, struct db *db)
{
    struct purge *purge = CONTAINER_OF(write, struct purge, write);
    const struct directories *directories = purge->jobs->context->directories;
    for (size_t i = 0; i < purge->step_size; i++)
        purge->deleted += purge->step[i].whole
                              ? change_delete(db, directories, purge->step[i].id)
                              : change_delete_output(db, directories, purge->step[i].id);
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
    free(purge);
}

/* A job that a client is still waiting for stays. If a user asked, it goes when they have it. */
static void choose(struct purge *purge)
{
    bool whole = purge->next < purge->whole.count;
    const struct match *match = whole ? &purge->whole.items[purge->next]
                                      : &purge->output_only.items[purge->next - purge->whole.count];
    struct job *job = jobs_find(purge->jobs, match->id);
    if (!job) {
        purge->step[purge->step_size].id = match->id;
        purge->step[purge->step_size++].whole = whole;
    } else if (job->finished && purge->revision) {
        purge->revision->count += !job->doomed;
        job->doomed = true;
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
    if (purge->step_size > 0)
        store_write(purge->jobs->store, &purge->write, WRITE_REFUSABLE, apply_step, step_stored);
    else
        finish(purge);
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

void purge_one(struct jobs *jobs, int64_t id)
{
    struct purge *purge = purge_new(jobs);
    APPEND(purge->whole.items, purge->whole.count)->id = id;
    take_step(&purge->read, NULL);
}

static void find_expired(struct read *read, struct db *db)
{
    struct purge *purge = CONTAINER_OF(read, struct purge, read);
    search_expired(db, &purge->limits, &purge->whole, &purge->output_only);
}

void purge_expired(struct jobs *jobs)
{
    const struct daemon_config *config = &jobs->config->daemon;
    if (jobs->expiring)
        return;
    jobs->expiring = true;

    struct purge *purge = purge_new(jobs);
    purge->for_limits = true;
    purge->limits = (struct retention){
        .finished_before = clock_seconds(CLOCK_REALTIME) - config->keep_finished,
        .max_finished = config->max_finished,
        /* Finished jobs give way before new ones have to be refused. */
        .max_input = config->max_total_input - config->max_total_input / 10,
        .max_output = config->max_total_output,
    };
    store_read(jobs->store, &purge->read, READ_SLOW, find_expired, take_step);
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
