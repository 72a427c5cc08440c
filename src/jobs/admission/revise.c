#include "jobs/admission/revise.h"

#include <inttypes.h>

void revise_prepare(struct spec *changes, const struct config *config)
{
    const struct pool_config *pool = spec_has(changes, FIELD_POOL)
                                         ? config_find_pool(config, spec_text(changes, FIELD_POOL))
                                         : NULL;

    if (pool)
        spec_set_text(changes, FIELD_POOL, pool->name);
    if (spec_count(changes, IS_WORK) > 0)
        spec_set_number(changes, FIELD_PROGRAM, spec_program(changes));
}

void revise_begin_step(struct reviser *reviser)
{
    struct dispatch *dispatch = reviser->jobs->dispatch;

    reviser->config = config_ref(dispatch_config(dispatch));
    reviser->gpus = *dispatch_gpus(dispatch);
    reviser->removed = dispatch_removed_pools(dispatch, &reviser->removed_count);
}

void revise_end_step(struct reviser *reviser)
{
    config_unref(&reviser->config);
    while (reviser->removed_count > 0)
        config_unref(&reviser->removed[--reviser->removed_count]);
    free(TAKE(reviser->removed));
}

/* A pool that has left the config takes no job, but those that it has may stay. */
static const struct pool_config *find_pool(const struct reviser *reviser, const char *name,
                                           bool is_in_it)
{
    const struct pool_config *pool = config_find_pool(reviser->config, name);

    for (size_t i = 0; i < reviser->removed_count && !pool && is_in_it; i++)
        pool = config_find_pool(reviser->removed[i], name);
    return pool;
}

const char *revise_act(enum way way, const struct spec *changes)
{
    return way == WAY_RETRY                            ? "retried"
           : spec_number(changes, FIELD_EXPEDITED) > 0 ? "expedited"
                                                       : "edited";
}

static void note_admin_fields(struct spec *changes, const struct spec *given)
{
    AUTO_JSON json_t *names = json_object();

    FOR_EACH_FIELD_OF(field, given)
        if (!field_is(field, DAEMONS_OWN))
            json_object_set_new(names, job_fields[field].name, json_true());
    if (json_object_size(names) > 0)
        spec_set(changes, FIELD_ADMIN_FIELDS, names);
}

/* The job is judged as it will be, so two changes cannot add up to what neither may do. */
bool revise_job(const struct reviser *reviser, enum way way, struct db *db,
                const struct job_row *row, const struct spec *given, struct refusal *refusal)
{
    AUTO_SPEC struct spec changes = {0};
    AUTO_SPEC struct spec merged = {0};
    AUTO_ROWS struct rows unused = {0};

    if (row->has_expired)
        return refuse(
            refusal, ERROR_WRONG_STATE,
            "job %" PRId64
            " has expired, and only its record is left; give it again, with --resume if it has a batch",
            row->id);
    if (row->uid == reviser->caller->uid)
        owner_store(reviser->caller, &changes);
    else
        note_admin_fields(&changes, given);
    if (way == WAY_RETRY && !reviser->caller->admin && spec_has(&row->spec, FIELD_EXPEDITED))
        spec_set_number(&changes, FIELD_EXPEDITED, 0);
    spec_inherit(&changes, given);
    spec_inherit(&merged, &changes);
    spec_inherit(&merged, &row->spec);
    /* A hook passes a drain and the caps, which must not be a way for just any job to do so. */
    bool ends_hook = spec_has(&merged, FIELD_SUBJECT) && !spec_has(&merged, FIELD_POOL_HOOK) &&
                     row->uid == reviser->caller->uid && row->state != JOB_RUNNING &&
                     spec_count(given, ~0U) > spec_count(given, DAEMONS_OWN);
    if (ends_hook)
        spec_unset(&merged, FIELD_SUBJECT);

    struct caller owner = owner_load(row->uid, &merged);
    AUTO_FREE gid_t *groups UNUSED = owner.groups;
    struct candidate candidate = {way,
                                  row->id,
                                  &owner,
                                  &merged,
                                  &changes,
                                  find_pool(reviser, spec_text(&merged, FIELD_POOL),
                                            way == WAY_EDIT && !spec_has(given, FIELD_POOL)),
                                  way == WAY_EDIT,
                                  reviser->dependencies,
                                  .gpus = reviser->gpus.is_known ? &reviser->gpus : NULL,
                                  .accepted_timeout = !job_state_is_final(row->state) &&
                                                              !spec_has(given, FIELD_POOL)
                                                          ? spec_number(&row->spec, FIELD_TIMEOUT)
                                                          : 0,
                                  .by_admin = reviser->caller->admin,
                                  .store = reviser->jobs->store,
                                  .db = db,
                                  .rows = &unused};
    if (!admission_check(reviser->config, &candidate, refusal))
        return false;

    /* A job that was skipped keeps the due time that it had, and so does one that the admin has
     * edited. */
    if (way == WAY_RETRY)
        change_retry(db, row->id,
                     row->state == JOB_SKIPPED || row->state == JOB_UNNEEDED ||
                             (spec_has(&row->spec, FIELD_ADMIN_FIELDS) && !reviser->caller->admin)
                         ? row->due_at
                         : NAN,
                     reviser->caller->admin);
    if (ends_hook)
        change_end_hook(db, row->id);
    if (changes.present)
        change_edit(db, row->id, row->uid, &changes,
                    spec_due_at(&changes, clock_seconds(CLOCK_REALTIME)));
    if (spec_has(&row->spec, FIELD_DIGEST) && spec_count(&changes, IN_DIGEST) > 0)
        change_digest(db, row->id);
    if (row->uid != reviser->caller->uid)
        change_act(db, row->id, reviser->caller->uid, revise_act(way, given));
    return true;
}
