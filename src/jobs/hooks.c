/*
 * Hooks. A hook's job is stored in the same transaction as its subject's end, or as the deletion of
 * its batch's row. So it is made exactly once, whenever the daemon dies.
 */
#include <math.h>

#include "jobs/internal.h"

#define BATCHES_MAX 1000
#define FIELDS_BYTES_MAX MIB
/* A submitter whose connection has closed may be reconnecting. */
#define RECONNECT_TIME 2.0

struct hooked_batch {
    LIST_ENTRY(hooked_batch) link;
    struct jobs *jobs;
    struct job_label *label;
    bool has[HOOK_KINDS];
    const void *submitter;
    double complete_at; /* from then on it gets no more jobs */

    struct write write;
    int64_t ids[HOOK_KINDS];
    struct rows rows;
};

static void add_text(struct hook_plan *plan, const char *text)
{
    AUTO_JSON json_t *word = json_from_text(text);
    AUTO_BUFFER struct buffer stored = {0};
    json_print(&stored, word);
    buffer_add_string(&plan->commands, stored.data);
}

struct hook_plan hooks_plan(const struct job *job, enum job_state state)
{
    const char *of_pool[HOOK_KINDS] = {job->pool->settings->on_finish,
                                       job->pool->settings->on_failure};
    struct jobs *jobs = job->pool->jobs;
    struct hook_plan plan = {.first_id = jobs->last_id + 1};

    for (enum hook_kind kind = 0; kind < HOOK_KINDS && !job->profile->is_hook; kind++) {
        if (kind == HOOK_ON_FAILURE && !job_state_is_failure(state))
            break;
        if (job->profile->hooks[kind])
            buffer_add_string(&plan.commands, job->profile->hooks[kind]);
        if (of_pool[kind])
            add_text(&plan, of_pool[kind]);
    }
    FOR_EACH_STRING(command, &plan.commands)
        jobs->last_id++;
    return plan;
}

void hooks_stored(struct jobs *jobs, struct rows *rows)
{
    for (size_t i = 0; i < rows->job_count; i++) {
        job_load(TAILQ_FIRST(&jobs->pools), &rows->jobs[i]);
        TAILQ_FIRST(&jobs->pools)->stats.submitted++;
        matches_add(&jobs->new_hooks, rows->jobs[i].id, JOB_WAITING);
    }
    if (rows->job_count > 0 || !LIST_EMPTY(&jobs->hooked_batches))
        deferred_soon(jobs->follow_up);
    rows_free(rows);
}

static void apply_batch_end(struct write *write, struct db *db)
{
    struct hooked_batch *batch = CONTAINER_OF(write, struct hooked_batch, write);
    rows_free(&batch->rows);
    hooks_insert_for_batch(db, batch->label->uid, batch->label->text, batch->ids, &batch->rows);
}

static void batch_end_stored(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct hooked_batch *batch = CONTAINER_OF(write, struct hooked_batch, write);
    hooks_stored(batch->jobs, &batch->rows);
    label_put(batch->jobs, batch->label);
}

void hooks_check_batches(struct jobs *jobs)
{
    struct hooked_batch *batch, *next;

    LIST_FOREACH_SAFE(batch, &jobs->hooked_batches, link, next) {
        if (batch->label->unfinished > 0 || monotonic_now() < batch->complete_at)
            continue;
        LIST_REMOVE(batch, link);
        for (enum hook_kind kind = 0; kind < HOOK_KINDS; kind++)
            batch->ids[kind] = batch->has[kind] ? ++jobs->last_id : 0;
        store_write(jobs->store, &batch->write, 0, apply_batch_end, batch_end_stored);
    }
}

/* Counts the user's others too. */
static struct hooked_batch *find_batch(struct jobs *jobs, uid_t uid, const char *label,
                                       size_t *others)
{
    struct hooked_batch *batch;
    LIST_FOREACH(batch, &jobs->hooked_batches, link) {
        if (batch->label->uid == uid && strcmp(batch->label->text, label) == 0)
            break;
        *others += batch->label->uid == uid;
    }
    return batch;
}

static struct hooked_batch *add_batch(struct jobs *jobs, uid_t uid, const char *label)
{
    struct hooked_batch *batch = xmalloc(sizeof(*batch));
    *batch = (struct hooked_batch){.jobs = jobs, .label = label_get(jobs, uid, label)};
    LIST_INSERT_HEAD(&jobs->hooked_batches, batch, link);
    return batch;
}

void hooks_load_batches(struct jobs *jobs, struct db *db)
{
    AUTO_FREE struct stored_batch *stored = NULL;
    size_t count = hooks_find_batches(db, &stored);

    for (size_t i = 0; i < count; i++) {
        struct hooked_batch *batch = add_batch(jobs, stored[i].uid, stored[i].label);
        memcpy(batch->has, stored[i].has, sizeof(batch->has));
        batch->complete_at = stored[i].complete ? 0 : monotonic_now() + CLIENTS_RETURN_WITHIN;
        stored_batch_free(&stored[i]);
    }
}

struct batch_write {
    struct write write;
    struct stored_batch batch;
};

static void apply_batch(struct write *write, struct db *db)
{
    hooks_store_batch(db, &CONTAINER_OF(write, struct batch_write, write)->batch);
}

static void batch_stored(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct batch_write *stored = CONTAINER_OF(write, struct batch_write, write);
    stored_batch_free(&stored->batch);
}

bool jobs_hook_batch(struct jobs *jobs, const struct caller *caller, const void *submitter,
                     const char *label, const json_t *fields, struct refusal *refusal)
{
    size_t others = 0;
    struct hooked_batch *batch = find_batch(jobs, caller->uid, label, &others);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_SPEC struct spec owner = {0};

    if (!fields && !batch)
        return true;
    if (fields)
        json_print(&text, fields);
    if (text.size > FIELDS_BYTES_MAX)
        return refuse(refusal, ERROR_TOO_LARGE,
                      "a batch's hooks and their environment are larger than 1 MiB");
    if (!batch && others >= BATCHES_MAX)
        return refuse(refusal, ERROR_QUOTA, "you may have at most %d unfinished batches with hooks",
                      BATCHES_MAX);

    batch = batch ? batch : add_batch(jobs, caller->uid, label);
    batch->submitter = fields ? submitter : NULL;
    batch->complete_at = fields ? INFINITY : 0;
    if (fields) {
        batch->has[HOOK_ON_FINISH] = json_get(fields, "on_finish");
        batch->has[HOOK_ON_FAILURE] = json_get(fields, "on_failure");
    }
    owner_store(caller, &owner);
    struct batch_write *write = xmalloc(sizeof(*write));
    write->batch = (struct stored_batch){
        caller->uid, caller->gid, xstrdup(label),
        owner.present ? xstrdup(spec_text(&owner, FIELD_GROUPS)) : NULL, .fields = TAKE(text.data)};
    store_write(jobs->store, &write->write, 0, apply_batch, batch_stored);
    hooks_check_batches(jobs);
    return true;
}

void jobs_submitter_gone(struct jobs *jobs, const void *submitter)
{
    struct hooked_batch *batch;
    LIST_FOREACH(batch, &jobs->hooked_batches, link)
        if (batch->submitter == submitter && !jobs->stopping) {
            batch->submitter = NULL;
            batch->complete_at = monotonic_now() + RECONNECT_TIME;
        }
}
