/* Setting how many of a user's jobs with a label may run at once, and storing that. */
#include "base/log.h"
#include "jobs/dispatch/private.h"
#include "store/settings.h"

#define LIMITS_MAX 100000
/* A batch that has no jobs may still be waiting for its input. */
#define BATCH_PATIENCE 86400.0
#define SWEEP_INTERVAL 3600.0

/* The caller holds one reference to the label; any other is a job's. */
static void take(struct job_label *label, size_t most, bool for_batch)
{
    label->user->limits += (size_t)(most > 0) - (size_t)(label->limit.most > 0);
    label->for_batch = for_batch;
    sched_set_limit(label->references > 1 ? &label->user->sched : NULL, &label->limit, most);
}

static void set(struct dispatch *dispatch, struct job_label *label, size_t most, bool for_batch)
{
    settings_save_limit(
        dispatch->context->store,
        &(struct stored_limit){label->user->uid, label->text, most, for_batch, label->by_admin});
    take(label, most, for_batch);
    dispatch_wake(dispatch);
}

/* Users know a batch by the label that they gave it, so a limit on that replaces the batch's own.
 */
static void lift_batch_limits(struct dispatch *dispatch, const struct job_label *given)
{
    for (struct job_template *template = NULL;
         (template = registry_next_template(dispatch->registry, template));) {
        bool has_given = false;
        for (size_t i = 0; i < template->label_count; i++)
            has_given |= template_label(template, i) == given;
        for (size_t i = 0; has_given && i < template->label_count; i++) {
            struct job_label *own = template_label(template, i);
            own->references++;
            if (own->for_batch)
                set(dispatch, own, 0, false);
            own->references--;
        }
    }
}

static bool set_for(struct dispatch *dispatch, const struct caller *caller, struct job_label *label,
                    size_t most, bool for_batch, struct refusal *refusal)
{
    /* A batch that is given again goes on under the admin's limit. */
    if (label->by_admin && !caller->admin)
        return for_batch ||
               refuse(refusal, ERROR_DENIED,
                      "the admin has limited that label to %zu, and only they may change that",
                      label->limit.most);
    if (most > 0 && label->limit.most == 0 && label->user->limits >= LIMITS_MAX)
        return refuse(refusal, ERROR_QUOTA, "you may have limits on at most %d labels", LIMITS_MAX);
    if (caller->uid != label->user->uid)
        log_info("user %u has set the limit of user %u on the label %s to %zu", caller->uid,
                 label->user->uid, label->text, most);
    label->by_admin = caller->uid != label->user->uid && most > 0;
    set(dispatch, label, most, for_batch && most > 0);
    if (!for_batch && label->references > 1)
        lift_batch_limits(dispatch, label);
    return true;
}

static void set_for_all(struct dispatch *dispatch, const struct caller *admin, const char *text,
                        size_t most, struct refusal *refusal)
{
    const struct sched_user *user;

    SLIST_FOREACH(user, &dispatch->sched->users, link) {
        struct job_label *label = label_get(dispatch->registry, user->usage.uid, text);
        if (label->unfinished > 0 || label->by_admin)
            set_for(dispatch, admin, label, most, false, refusal);
        label_put(dispatch->registry, label);
    }
}

bool dispatch_limit(struct dispatch *dispatch, const struct caller *caller, const char *name,
                    const char *text, size_t most, bool for_batch, struct refusal *refusal)
{
    const struct user *user = name ? registry_find_user(dispatch->registry, name) : NULL;

    if (name && caller->admin && strcmp(name, ALL_USERS) == 0)
        set_for_all(dispatch, caller, text, most, refusal);
    else if (name && !(user && (caller->admin || user->uid == caller->uid)))
        return refuse(refusal, ERROR_NOT_FOUND, "no user \"%s\" has had jobs that you may select",
                      name);

    struct job_label *label = label_get(dispatch->registry, user ? user->uid : caller->uid, text);
    /* A batch without -j lifts only a limit that it has set itself. */
    if (most || !for_batch || label->for_batch)
        set_for(dispatch, caller, label, most, for_batch, refusal);
    label_put(dispatch->registry, label);
    return !refusal->error;
}

void limits_load(struct dispatch *dispatch, struct db *db)
{
    AUTO_FREE struct stored_limit *limits = NULL;

    for (size_t i = 0, count = settings_read_limits(db, NAN, &limits); i < count; i++) {
        struct job_label *label = label_get(dispatch->registry, limits[i].uid, limits[i].label);
        take(label, limits[i].most, limits[i].for_batch);
        label->by_admin = limits[i].by_admin;
        label_put(dispatch->registry, label);
        free(limits[i].label);
    }
}

struct sweep {
    struct read read;
    struct dispatch *dispatch;
    struct stored_limit *limits;
    size_t count;
};

static void find_unused(struct read *read, struct db *db)
{
    struct sweep *sweep = CONTAINER_OF(read, struct sweep, read);
    sweep->count = settings_read_limits(db, instant_now().wall - BATCH_PATIENCE, &sweep->limits);
}

static void forget_unused(struct read *read, const char *failure UNUSED)
{
    AUTO_FREE struct sweep *sweep = CONTAINER_OF(read, struct sweep, read);

    for (size_t i = 0; i < sweep->count; i++) {
        struct job_label *label =
            label_get(sweep->dispatch->registry, sweep->limits[i].uid, sweep->limits[i].label);
        if (label->references == 1)
            set(sweep->dispatch, label, 0, false);
        label_put(sweep->dispatch->registry, label);
        free(sweep->limits[i].label);
    }
    free(sweep->limits);
}

void limits_sweep(struct dispatch *dispatch)
{
    if (instant_now().wall < dispatch->limits_swept_at + SWEEP_INTERVAL)
        return;
    dispatch->limits_swept_at = instant_now().wall;
    store_read(dispatch->context->store, &CLONE((struct sweep){.dispatch = dispatch})->read,
               READ_SLOW, find_unused, forget_unused);
}
