/* Setting how many of a user's jobs with a label may run at once, and storing that. */
#include <math.h>

#include "jobs/internal.h"
#include "store/search.h"

#define LIMITS_MAX 100000
/* A batch that has no jobs may still be waiting for its input. */
#define BATCH_PATIENCE 86400.0
#define SWEEP_INTERVAL 3600.0

struct limit_write {
    struct write write;
    struct stored_limit limit;
};

static void apply_limit(struct write *write, struct db *db)
{
    const struct stored_limit *limit = &CONTAINER_OF(write, struct limit_write, write)->limit;
    change_limit(db, limit->uid, limit->label, limit->most, limit->for_batch);
}

static void limit_stored(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct limit_write *stored = CONTAINER_OF(write, struct limit_write, write);
    free(stored->limit.label);
}

static void take(struct jobs *jobs, struct job_label *label, size_t most, bool for_batch)
{
    user_get(jobs, label->uid)->limits += (size_t)(most > 0) - (size_t)(label->limit > 0);
    label->limit = most;
    label->for_batch = for_batch;
}

/* The caller holds one reference to the label; any other is a job's. */
static void set(struct jobs *jobs, struct job_label *label, size_t most, bool for_batch)
{
    struct limit_write *write = xmalloc(sizeof(*write));
    bool moves = (most > 0) != (label->limit > 0) && label->references > 1;

    write->limit = (struct stored_limit){label->uid, xstrdup(label->text), most, for_batch};
    store_write(jobs->store, &write->write, 0, apply_limit, limit_stored);
    take(jobs, label, most, for_batch);
    if (moves)
        jobs_requeue(jobs, NULL, label);
    deferred_soon(jobs->follow_up);
}

/* Users know a batch by the label that they gave it, so a limit on that replaces the batch's own.
 */
static void lift_batch_limits(struct jobs *jobs, const struct job_label *given)
{
    FOR_EACH_JOB(job, jobs) {
        const struct profile *profile = job->profile;
        for (size_t i = 0; profile && i < profile->label_count; i++)
            if (profile->labels[i]->for_batch && labels_include(profile, given)) {
                struct job_label *own = label_get(jobs, given->uid, profile->labels[i]->text);
                set(jobs, own, 0, false);
                label_put(jobs, own);
            }
    }
}

bool jobs_limit(struct jobs *jobs, uid_t uid, const char *text, size_t most, bool for_batch,
                struct refusal *refusal)
{
    struct job_label *label = label_get(jobs, uid, text);
    bool allowed = most == 0 || label->limit > 0 || user_get(jobs, uid)->limits < LIMITS_MAX;

    if (allowed)
        set(jobs, label, most, for_batch && most > 0);
    if (allowed && !for_batch && label->references > 1)
        lift_batch_limits(jobs, label);
    label_put(jobs, label);
    return allowed ||
           refuse(refusal, ERROR_QUOTA, "you may have limits on at most %d labels", LIMITS_MAX);
}

void limits_load(struct jobs *jobs, struct db *db)
{
    AUTO_FREE struct stored_limit *limits = NULL;
    size_t count = search_limits(db, NAN, &limits);

    for (size_t i = 0; i < count; i++) {
        struct job_label *label = label_get(jobs, limits[i].uid, limits[i].label);
        take(jobs, label, limits[i].most, limits[i].for_batch);
        label_put(jobs, label);
        free(limits[i].label);
    }
}

struct sweep {
    struct read read;
    struct jobs *jobs;
    struct stored_limit *limits;
    size_t count;
};

static void find_unused(struct read *read, struct db *db)
{
    struct sweep *sweep = CONTAINER_OF(read, struct sweep, read);
    sweep->count = search_limits(db, wall_now() - BATCH_PATIENCE, &sweep->limits);
}

static void forget_unused(struct read *read, const char *failure UNUSED)
{
    AUTO_FREE struct sweep *sweep = CONTAINER_OF(read, struct sweep, read);

    for (size_t i = 0; i < sweep->count; i++) {
        struct job_label *label =
            label_get(sweep->jobs, sweep->limits[i].uid, sweep->limits[i].label);
        if (label->references == 1)
            set(sweep->jobs, label, 0, false);
        label_put(sweep->jobs, label);
        free(sweep->limits[i].label);
    }
    free(sweep->limits);
}

void limits_sweep(struct jobs *jobs)
{
    if (RB_EMPTY(&jobs->labels) || wall_now() < jobs->limits_swept_at + SWEEP_INTERVAL)
        return;
    struct sweep *sweep = xcalloc(1, sizeof(*sweep));
    sweep->jobs = jobs;
    jobs->limits_swept_at = wall_now();
    store_read(jobs->store, &sweep->read, READ_SLOW, find_unused, forget_unused);
}
