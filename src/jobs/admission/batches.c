/*
 * Batches' hooks. Their jobs are stored in the same transaction as the mark on the batch's row.
 * So they are made exactly once for each end of the batch, whenever the daemon dies.
 */
#include "jobs/admission/private.h"

#define BATCHES_MAX 1000
#define FIELDS_BYTES_MAX MIB
/* A submitter whose connection has closed may be reconnecting. */
#define RECONNECT_TIME 2.0

struct batch {
    LIST_ENTRY(batch) link;
    struct jobs *jobs;
    struct job_label *label;
    unsigned kinds;
    const void *submitter;
    double complete_at; /* from then on it gets no more jobs */

    struct write write;
    int64_t first_id;
    bool fired;
    struct rows rows;
};

/* Takes a reference to the label. */
static struct batch *find_or_add(struct admission *admission, struct job_label *label)
{
    if (label->batch) {
        label->references--;
        return label->batch;
    }
    label->batch = CLONE((struct batch){.jobs = admission->jobs, .label = label});
    label->user->batches++;
    label->user->unfinished++;
    LIST_INSERT_HEAD(&admission->batches, label->batch, link);
    return label->batch;
}

static void apply_end(struct write *write, struct db *db)
{
    struct batch *batch = CONTAINER_OF(write, struct batch, write);

    rows_free(&batch->rows);
    batch->fired = hooks_insert_for_batch(db, batch->label->user->uid, batch->label->text,
                                          batch->first_id, &batch->rows);
}

static void end_stored(struct write *write, const char *failure)
{
    AUTO_FREE struct batch *batch = CONTAINER_OF(write, struct batch, write);

    if (!failure)
        jobs_load(batch->jobs, &batch->rows, NULL);
    rows_free(&batch->rows);
    if (!failure && !batch->fired && !batch->label->batch)
        find_or_add(batch->jobs->admission, batch->label)->kinds = batch->kinds;
    else
        label_put(batch->jobs->registry, batch->label);
}

void admission_check_batches(struct admission *admission)
{
    struct jobs *jobs = admission->jobs;
    struct batch *batch, *next;

    LIST_FOREACH_SAFE(batch, &admission->batches, link, next) {
        if (batch->label->unfinished > 0 || clock_seconds(CLOCK_MONOTONIC) < batch->complete_at)
            continue;
        LIST_REMOVE(batch, link);
        batch->label->batch = NULL;
        batch->label->user->batches--;
        batch->label->user->unfinished--;
        batch->first_id = registry_take_ids(jobs->registry, __builtin_popcount(batch->kinds));
        store_write(jobs->store, &batch->write, 0, apply_end, end_stored);
    }
}

void batches_take(struct admission *admission, struct stored_batches *stored)
{
    for (size_t i = 0; i < stored->count; i++) {
        const struct stored_batch *row = &stored->items[i];
        struct batch *batch =
            find_or_add(admission, label_get(admission->jobs->registry, row->uid, row->label));
        batch->kinds = row->kinds;
        if (!row->complete)
            batch->complete_at = clock_seconds(CLOCK_MONOTONIC) + CLIENTS_RETURN_WITHIN;
    }
    stored_batches_free(stored);
}

struct hooking {
    struct write write;
    struct admission *admission;
    struct revision *revision;
    const struct caller *caller;
    const void *submitter;
    struct config *config;
    struct job_label *label;
    struct spec spec;
    struct buffer fields;
    unsigned kinds;
};

static void apply_hooks(struct write *write, struct db *db)
{
    struct hooking *hooking = CONTAINER_OF(write, struct hooking, write);
    const struct caller *caller = hooking->caller;
    struct candidate candidate = {WAY_BATCH_HOOKS,
                                  0,
                                  caller,
                                  &hooking->spec,
                                  &hooking->spec,
                                  .is_counted =
                                      hooks_has_batch(db, caller->uid, hooking->label->text),
                                  .store = hooking->admission->jobs->store,
                                  .db = db};

    refusal_clear(&hooking->revision->refusal);
    if (admission_check(hooking->config, &candidate, &hooking->revision->refusal))
        hooks_store_batch(db,
                          &(struct stored_batch){caller->uid, caller->gid, hooking->label->text,
                                                 spec_text(&hooking->spec, FIELD_GROUPS),
                                                 hooking->fields.data, .kinds = hooking->kinds});
}

static void hooks_stored(struct write *write, const char *failure)
{
    AUTO_FREE struct hooking *hooking = CONTAINER_OF(write, struct hooking, write);

    if (failure)
        refuse_for_storage(&hooking->revision->refusal, failure);
    if (hooking->revision->refusal.error) {
        label_put(hooking->admission->jobs->registry, hooking->label);
    } else {
        struct batch *batch = find_or_add(hooking->admission, hooking->label);
        batch->kinds = hooking->kinds;
        batch->submitter = hooking->submitter;
        batch->complete_at = INFINITY;
    }
    config_unref(&hooking->config);
    spec_free(&hooking->spec);
    buffer_free(&hooking->fields);
    hooking->revision->done(hooking->revision);
}

/* Only the job fields are stored, which have been checked, and nothing else of the request. */
void admission_hook_batch(struct admission *admission, struct revision *revision,
                          const struct caller *caller, const void *submitter, const char *label,
                          json_t *request)
{
    struct jobs *jobs = admission->jobs;
    struct hooking *hooking =
        CLONE((struct hooking){.admission = admission,
                               .revision = revision,
                               .caller = caller,
                               .submitter = submitter,
                               .config = config_ref(dispatch_config(jobs->dispatch)),
                               .label = label_get(jobs->registry, caller->uid, label)});
    AUTO_JSON json_t *fields = json_object();

    spec_read(&hooking->spec, request, &revision->refusal);
    FOR_EACH_FIELD_OF(field, &hooking->spec)
        json_object_set(fields, job_fields[field].name, json_get(request, job_fields[field].name));
    json_print(&hooking->fields, fields);
    owner_store(caller, &hooking->spec);
    hooking->kinds = (unsigned)spec_has(&hooking->spec, FIELD_ON_FINISH) << HOOK_ON_FINISH |
                     (unsigned)spec_has(&hooking->spec, FIELD_ON_FAILURE) << HOOK_ON_FAILURE;
    if (hooking->fields.size > FIELDS_BYTES_MAX)
        refuse(&revision->refusal, ERROR_TOO_LARGE,
               "a batch's hooks and their environment are larger than 1 MiB");
    if (!hooking->label->batch && hooking->label->user->batches >= BATCHES_MAX)
        refuse(&revision->refusal, ERROR_QUOTA,
               "you may have at most %d unfinished batches with hooks", BATCHES_MAX);
    /* A batch that is there must not end while this is being stored. */
    if (hooking->label->batch && !revision->refusal.error) {
        hooking->label->batch->submitter = submitter;
        hooking->label->batch->complete_at = INFINITY;
    }
    if (revision->refusal.error)
        hooks_stored(&hooking->write, NULL);
    else
        store_write(jobs->store, &hooking->write, WRITE_REFUSABLE, apply_hooks, hooks_stored);
}

void admission_complete_batch(struct admission *admission, uid_t uid, const char *text)
{
    struct job_label *label = label_get(admission->jobs->registry, uid, text);

    if (label->batch) {
        label->batch->submitter = NULL;
        label->batch->complete_at = 0;
        hooks_complete_batch(admission->jobs->store, uid, text);
        admission_check_batches(admission);
    }
    label_put(admission->jobs->registry, label);
}

void admission_submitter_gone(struct admission *admission, const void *submitter)
{
    struct batch *batch;
    LIST_FOREACH(batch, &admission->batches, link)
        if (batch->submitter == submitter && !admission->jobs->stopping) {
            batch->submitter = NULL;
            batch->complete_at = clock_seconds(CLOCK_MONOTONIC) + RECONNECT_TIME;
        }
}
