#include "jobs/admit.h"

#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "jobs/internal.h"
#include "store/records.h"

#define LONG_BACKLOG 64

/* A new job on its way to the store. */
struct insertion {
    struct write write;
    struct jobs *jobs;
    struct submission *submission;
    struct job *loaded; /* this write is pending for it */
    struct new_job job;
    int64_t input_limit;
    bool wants_record;
    struct buffer record;
    struct rows rows;
    struct hook_plan hooks; /* if it is discarded at once */
    struct rows hook_rows;
};

static bool permits(const struct job_pool *pool, const char *name,
                    const struct submission *submission, struct refusal *refusal)
{
    return permit_job(pool && !pool->removed ? pool->settings : NULL, name, submission->caller,
                      spec_has(&submission->spec, FIELD_PAYLOAD), refusal);
}

static struct job_pool *overflow_of(const struct job_pool *pool)
{
    return pool->settings->overflow ? job_pool_find(pool->jobs, pool->settings->overflow) : NULL;
}

static bool covers(const struct job_pool *pool, const struct submission *submission,
                   struct refusal *refusal)
{
    AUTO_NEEDS struct needs needs = needs_of(&submission->spec);
    return config_covers(pool->jobs->config, pool->settings, &needs, refusal);
}

/* A job that is too large for this machine goes along the overflows, to a pool that runs it
 * elsewhere. */
static struct job_pool *find_covering(struct job_pool *first, const struct submission *submission,
                                      struct refusal *refusal)
{
    AUTO_REFUSAL struct refusal unused = {0};

    if (covers(first, submission, refusal))
        return first;
    for (struct job_pool *pool = overflow_of(first);
         refusal->error == ERROR_TOO_LARGE && pool &&
         permits(pool, pool->settings->name, submission, &unused);
         pool = overflow_of(pool))
        if (covers(pool, submission, &unused)) {
            refusal_clear(refusal);
            return pool;
        }
    return NULL;
}

static bool may_submit(struct jobs *jobs, const struct job_pool *pool, const char *name,
                       const struct submission *submission, struct refusal *refusal)
{
    if (jobs->stopping)
        return refuse(refusal, ERROR_STOPPING, "the daemon is stopping");
    return permits(pool, name, submission, refusal) &&
           user_within_quota(jobs, submission->caller->uid, 1,
                             spec_dependency_count(&submission->spec), refusal);
}

/* The first pool along the chain of overflows that has room and takes the job, or NULL. */
static struct job_pool *find_room(struct job_pool *first, const struct submission *submission)
{
    AUTO_REFUSAL struct refusal unused = {0};

    for (struct job_pool *pool = first;
         pool && permits(pool, pool->settings->name, submission, &unused);) {
        bool in_turn = TAILQ_EMPTY(&pool->blocked) || (pool == first && submission->has_turn);
        if (in_turn && covers(pool, submission, &unused) &&
            job_pool_has_room(
                pool, &(struct job_row){.uid = submission->caller->uid, .spec = submission->spec}))
            return pool;
        pool = overflow_of(pool);
    }
    return NULL;
}

static bool blocks(const struct job_pool *pool, const struct submission *submission)
{
    return pool->settings->policy.when_full == FULL_BLOCK ||
           spec_number(&submission->spec, FIELD_BLOCK) > 0;
}

static void withdraw(struct submission *submission)
{
    struct job_pool *pool = TAKE(submission->blocked_on);
    if (pool) {
        TAILQ_REMOVE(&pool->blocked, submission, link);
        deferred_soon(pool->jobs->follow_up);
    }
}

void admit_blocked(struct jobs *jobs)
{
    AUTO_REFUSAL struct refusal unused = {0};
    struct job_pool *pool;

    TAILQ_FOREACH(pool, &jobs->pools, link) {
        for (struct submission *first; (first = TAILQ_FIRST(&pool->blocked));) {
            first->has_turn = true;
            if (!jobs->stopping && permits(pool, pool->settings->name, first, &unused) &&
                covers(pool, first, &unused) && blocks(pool, first) && !find_room(pool, first))
                break;
            withdraw(first);
            first->unblocked(first);
        }
    }
}

static void apply_insert(struct write *write, struct db *db)
{
    struct insertion *insertion = CONTAINER_OF(write, struct insertion, write);
    struct refusal *refusal = &insertion->submission->refusal;
    const struct new_job *job = &insertion->job;
    const char *no_room = store_refusal(insertion->jobs->store);
    int64_t bad_parent =
        rows_add_new_dependencies(db, job->id, job->uid, job->spec, &insertion->rows);

    if (no_room) {
        refuse(refusal, ERROR_STORAGE, "%s", no_room);
    } else if (bad_parent) {
        refuse_unknown_job(refusal, bad_parent);
    } else if (!change_insert(db, job, insertion->input_limit)) {
        refuse(refusal, ERROR_QUOTA, "your stored jobs have reached max_total_input (%s)",
               format_size(insertion->input_limit).text);
    } else {
        store_note_insert(insertion->jobs->store, job->id);
        if (insertion->hooks.commands.size > 0)
            hooks_insert_for_job(db, job->id, &insertion->hooks, &insertion->hook_rows);
        if (insertion->wants_record)
            record_add(db, job->id, &insertion->record);
    }
}

static void settle_evicted(struct jobs *jobs, const struct submission *submission)
{
    struct job *evicted = submission->evicted ? jobs_find(jobs, submission->evicted) : NULL;

    if (!evicted || evicted->phase != PHASE_EVICTED)
        return;
    if (submission->refusal.error) {
        job_apply(evicted, ON_RESTORE);
        job_advance(evicted);
    } else {
        job_end(
            evicted, JOB_DISCARDED,
            xasprintf("the queue was full, and job %" PRId64 " took its place", submission->id));
    }
}

/* The job is stored as discarded, or not at all, so its end needs no write of its own. */
static void drop(struct job *job)
{
    if (!phase_is_open(job->phase))
        return;
    job->final_state = JOB_DISCARDED;
    job_apply(job, ON_END);
    job_set_due(job, NAN, false);
    job_withdraw(job);
    job_retire(job, NULL, NULL);
}

static void inserted(struct write *write, const char *failure)
{
    AUTO_FREE struct insertion *insertion = CONTAINER_OF(write, struct insertion, write);
    struct submission *submission = insertion->submission;
    struct jobs *jobs = insertion->jobs;
    struct job *job = insertion->loaded;
    bool discarded = submission->state == JOB_DISCARDED;

    if (failure)
        refuse_for_storage(&submission->refusal, failure);
    settle_evicted(jobs, submission);
    if (!submission->refusal.error) {
        job->pool->stats.submitted++;
        job->pool->stats.finished[JOB_DISCARDED] += discarded;
        job_announce(job, &insertion->record);
        hooks_stored(jobs, &insertion->hook_rows);
    }
    if (submission->refusal.error || discarded) {
        drop(job);
        job_written(job);
    } else {
        dependencies_link(jobs, &insertion->rows);
        job_written(job);
        jobs_carry_out_resolutions(jobs);
        submission->state = job->phase == PHASE_ENDING ? job->final_state : phase_state(job->phase);
    }
    rows_free(&insertion->rows);
    rows_free(&insertion->hook_rows);
    buffer_free(&insertion->hooks.commands);
    buffer_free(&insertion->record);
    jobs->last_answered_id = submission->id;
    submission->stored(submission);
}

static enum admission accept_job(struct job_pool *pool, struct submission *submission,
                                 enum job_state state, double now)
{
    struct jobs *jobs = pool->jobs;
    struct spec *spec = &submission->spec;

    spec_set_text(spec, FIELD_POOL, pool->settings->name);
    owner_store(submission->caller, spec);
    spec_set_number(spec, FIELD_PROGRAM, spec_program(spec));
    const struct job_row row = {
        .id = ++jobs->last_id,
        .uid = submission->caller->uid,
        .state = state,
        .attempt = 1,
        .due_at = spec_due_at(spec, now),
        .due_by_wall_clock = spec_has(spec, FIELD_AT),
        .queued_at = state == JOB_QUEUED ? now : NAN,
        .held = spec_number(spec, FIELD_HOLD) > 0,
        .is_payload = spec_has(spec, FIELD_PAYLOAD),
        .spec = *spec,
    };
    struct job *job = job_load(pool, &row);
    if (state == JOB_QUEUED)
        job_enqueue(job);

    submission->id = row.id;
    submission->state = state;
    for (size_t i = 0; i < ARRAY_SIZE(submission->claims); i++)
        if (submission->claims[i])
            submission->claims[i]->job = row.id;

    struct insertion *insertion = xmalloc(sizeof(*insertion));
    *insertion = (struct insertion){
        .jobs = jobs,
        .submission = submission,
        .loaded = job,
        .job = {row.id, row.uid, submission->caller->gid, state, now, row.due_at, spec},
        .input_limit = jobs->config->daemon.max_total_input,
        .wants_record = job_wants_record(job, false),
    };
    if (state == JOB_DISCARDED)
        insertion->hooks = hooks_plan(job, state);
    /* Whoever follows many jobs waits for their results, and those come sooner with fewer commits.
     */
    bool lazy = spec_number(spec, FIELD_FOLLOW) > 0 && spec_number(spec, FIELD_FOLLOW_BRIEF) > 0 &&
                pool_counts(pool->lists).queued > LONG_BACKLOG;
    store_write(jobs->store, &insertion->write, WRITE_REFUSABLE | (lazy ? WRITE_LAZY : 0),
                apply_insert, inserted);
    return ADMISSION_STORING;
}

static enum admission when_full(struct job_pool *pool, struct submission *submission, double now)
{
    const struct pool_config *settings = pool->settings;
    if (blocks(pool, submission)) {
        submission->blocked_on = pool;
        TAILQ_INSERT_TAIL(&pool->blocked, submission, link);
        return ADMISSION_BLOCKED;
    }
    if (settings->policy.when_full == FULL_DISCARD)
        return accept_job(pool, submission, JOB_DISCARDED, now);

    struct task *victim = pool_evict(pool->lists, submission->caller->uid);
    if (victim) {
        if (victim->class)
            backlog_remove(&pool->jobs->sched.backlog, victim);
        job_apply(job_of_task(victim), ON_EVICT);
        submission->evicted = victim->id;
        return accept_job(pool, submission, JOB_QUEUED, now);
    }
    pool->stats.rejected++;
    refuse(&submission->refusal,
           settings->policy.when_full == FULL_CALLER_RUNS ? ERROR_CALLER_RUNS : ERROR_QUEUE_FULL,
           "pool %s is full (%u busy, %zu queued)", settings->name, pool_counts(pool->lists).busy,
           pool_counts(pool->lists).queued);
    return ADMISSION_REFUSED;
}

static void claim_known(struct claim_waiter *waiter)
{
    struct submission *submission = CONTAINER_OF(waiter, struct submission, waiter);
    submission->unblocked(submission);
}

void jobs_prepare(struct jobs *jobs, struct submission *submission)
{
    submission->waiter.ready = claim_known;
    for (int unique = 0; unique < 2; unique++) {
        const char *key = spec_text(&submission->spec, unique ? FIELD_UNIQUE : FIELD_KEY);
        if (key)
            submission->claims[unique] = claim_get(jobs, submission->caller->uid, key, unique,
                                                   !unique && submission->key_is_new);
    }
}

void jobs_disown(struct submission *submission)
{
    struct claim *claim = submission->claims[submission->duplicate_of_unique];
    if (claim->job == submission->id)
        claim->job = 0;
}

void submission_free(struct submission *submission)
{
    withdraw(submission);
    spec_free(&submission->spec);
    refusal_clear(&submission->refusal);
    for (size_t i = 0; i < ARRAY_SIZE(submission->claims); i++)
        claim_put(submission->claims[i]);
}

/* For a claim that is not known to be free. */
static enum admission yield_to(struct claim *claim, struct submission *submission)
{
    if (!claim->known) {
        claim_await(claim, &submission->waiter);
        return ADMISSION_ASKING;
    }
    if (claim->failure) {
        refuse_for_storage(&submission->refusal, claim->failure);
        return ADMISSION_REFUSED;
    }
    submission->id = claim->job;
    submission->duplicate_of_unique = claim->unique;
    return ADMISSION_DUPLICATE;
}

enum admission jobs_submit(struct jobs *jobs, struct submission *submission)
{
    const struct spec *spec = &submission->spec;
    const char *name = spec_has(spec, FIELD_POOL) ? spec_text(spec, FIELD_POOL) : DEFAULT_POOL;
    struct job_pool *pool = job_pool_find(jobs, name);

    for (size_t i = 0; i < ARRAY_SIZE(submission->claims); i++) {
        struct claim *claim = submission->claims[i];
        if (claim && (!claim->known || claim->failure || claim->job))
            return yield_to(claim, submission);
    }
    if (!may_submit(jobs, pool, name, submission, &submission->refusal) || !pool ||
        !(pool = find_covering(pool, submission, &submission->refusal)))
        return ADMISSION_REFUSED;
    if (!user_is_named(jobs, submission))
        return ADMISSION_ASKING;

    double now = wall_now();
    if (spec_dependency_count(spec) > 0 || spec_number(spec, FIELD_HOLD) > 0 ||
        spec_due_at(spec, now) > now)
        return accept_job(pool, submission, JOB_WAITING, now);
    struct job_pool *room = find_room(pool, submission);
    return room ? accept_job(room, submission, JOB_QUEUED, now) : when_full(pool, submission, now);
}
