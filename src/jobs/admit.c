#include "jobs/admit.h"

#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "jobs/internal.h"
#include "store/records.h"

/* Dependencies on unfinished jobs that one user may have in all. */
#define NEEDS_PER_USER_MAX 2000000

double spec_due_at(const struct spec *spec, double now)
{
    if (spec_has(spec, FIELD_AT))
        return spec_number(spec, FIELD_AT);
    return spec_has(spec, FIELD_DELAY) ? now + spec_number(spec, FIELD_DELAY) : NAN;
}

bool crew_accepts(const struct crew *crew, const struct caller *caller, bool payload,
                  struct refusal *refusal)
{
    const struct pool_config *pool = crew->settings;
    if (crew->removed)
        return refuse(refusal, ERROR_NOT_FOUND, "there is no pool \"%s\" any more", pool->name);
    if (!config_allows(pool, caller))
        return refuse(refusal, ERROR_DENIED, "pool %s does not allow you", pool->name);
    if (payload && !pool->handler)
        return refuse(refusal, ERROR_BAD_REQUEST, "pool %s has no handler to take a payload",
                      pool->name);
    if (!payload && pool->handler)
        return refuse(refusal, ERROR_BAD_REQUEST, "pool %s has a handler, and takes only a payload",
                      pool->name);
    return true;
}

/* The first pool along the chain of overflows that has room and takes the job, or NULL. */
static struct crew *find_room(struct crew *first, const struct submission *submission)
{
    __attribute__((cleanup(refusal_clear))) struct refusal unused = {0};
    bool payload = spec_has(&submission->spec, FIELD_PAYLOAD);

    for (struct crew *crew = first;
         crew && crew_accepts(crew, submission->caller, payload, &unused);) {
        bool in_turn = TAILQ_EMPTY(&crew->blocked) || (crew == first && submission->has_turn);
        if (in_turn && !pool_is_full(crew->pool))
            return crew;
        crew = crew->settings->overflow ? crew_find(crew->jobs, crew->settings->overflow) : NULL;
    }
    return NULL;
}

static bool blocks(const struct crew *crew, const struct submission *submission)
{
    return crew->settings->policy.when_full == FULL_BLOCK ||
           spec_number(&submission->spec, FIELD_BLOCK) > 0;
}

void jobs_withdraw(struct submission *submission)
{
    struct crew *crew = TAKE(submission->blocked_on);
    if (crew) {
        TAILQ_REMOVE(&crew->blocked, submission, link);
        deferred_soon(crew->jobs->unblock);
    }
}

void admit_blocked(void *data)
{
    struct jobs *jobs = data;
    struct crew *crew;
    TAILQ_FOREACH(crew, &jobs->crews, link) {
        for (struct submission *first; (first = TAILQ_FIRST(&crew->blocked));) {
            first->has_turn = true;
            if (!find_room(crew, first) && blocks(crew, first) && !crew->removed &&
                !jobs->stopping && config_allows(crew->settings, first->caller))
                break;
            jobs_withdraw(first);
            first->unblocked(first);
        }
    }
}

static void apply_insert(struct write *write, struct db *db)
{
    struct submission *submission = CONTAINER_OF(write, struct submission, write);
    const struct new_job *job = &submission->job;
    const char *no_room = store_refusal(submission->jobs->store);
    int64_t bad_parent = change_bad_parent(db, job->spec, job->uid, job->id);

    if (no_room) {
        refuse(&submission->refusal, ERROR_STORAGE, "%s", no_room);
    } else if (bad_parent) {
        refuse_unknown_job(&submission->refusal, bad_parent);
    } else if (change_stored_input(db, job->uid) >= submission->input_limit) {
        refuse(&submission->refusal, ERROR_QUOTA,
               "your stored jobs have reached max_total_input (%s)",
               format_size(submission->input_limit).text);
    } else {
        change_insert(db, job);
        if (job->spec->need_count > 0)
            rows_add_needs(db, job->id, &submission->rows);
        if (submission->wants_record)
            record_add(db, job->id, &submission->record);
    }
}

static void settle_victim(const struct submission *submission)
{
    struct job *victim = jobs_find_open(submission->jobs, submission->victim);
    if (!victim || !victim->evicted)
        return;
    victim->evicted = false;
    if (submission->refusal.error)
        job_advance(victim);
    else
        job_end(victim, JOB_DISCARDED,
                xasprintf("the queue was full, and job %" PRId64 " took its place",
                          submission->job.id));
}

static void inserted(struct write *write, const char *failure)
{
    struct submission *submission = CONTAINER_OF(write, struct submission, write);
    struct job *job = jobs_find(submission->jobs, submission->job.id);

    if (failure)
        refuse_for_storage(&submission->refusal, failure);
    settle_victim(submission);
    if (submission->refusal.error) {
        job_set_state(job, JOB_DISCARDED);
        job_set_due(job, NAN, false);
        job_withdraw(job);
    } else {
        job->crew->stats.submitted++;
        job->crew->stats.finished[JOB_DISCARDED] += job->state == JOB_DISCARDED;
        job_announce(job, &submission->record);
    }
    if (job->state == JOB_DISCARDED) {
        job_retire(job, NULL);
    } else {
        needs_link(submission->jobs, &submission->rows);
        job_open_gate(job);
        submission->job.state = job->state;
    }
    rows_free(&submission->rows);
    buffer_free(&submission->record);
    submission->stored(submission);
}

static enum admission accept_job(struct crew *crew, struct submission *submission,
                                 enum job_state state, double now)
{
    struct jobs *jobs = crew->jobs;
    struct spec *spec = &submission->spec;
    const struct job_row row = {
        .id = ++jobs->last_id,
        .uid = submission->caller->uid,
        .state = state,
        .attempt = 1,
        .retries = (uint32_t)spec_number(spec, FIELD_RETRIES),
        .priority = (int32_t)spec_number(spec, FIELD_PRIORITY),
        .retry_delay =
            spec_has(spec, FIELD_RETRY_DELAY) ? spec_number(spec, FIELD_RETRY_DELAY) : NAN,
        .due_at = spec_due_at(spec, now),
        .due_by_wall_clock = spec_has(spec, FIELD_AT),
        .queued_at = state == JOB_QUEUED ? now : NAN,
        .held = spec_number(spec, FIELD_HOLD) > 0,
    };
    struct job *job = job_create(crew, &row);
    if (state == JOB_QUEUED)
        pool_submit(crew->pool, &job->task, monotonic_now());

    spec_set_text(spec, FIELD_POOL, crew->settings->name, strlen(crew->settings->name));
    submission->job =
        (struct new_job){row.id, row.uid, submission->caller->gid, state, now, row.due_at, spec};
    submission->input_limit = jobs->config->daemon.max_total_input;
    submission->wants_record = job_wants_record(job, false);
    store_write(jobs->store, &submission->write, WRITE_REFUSABLE, apply_insert, inserted);
    return ADMISSION_STORING;
}

static enum admission when_full(struct crew *crew, struct submission *submission, double now)
{
    const struct pool_config *pool = crew->settings;
    if (blocks(crew, submission)) {
        submission->blocked_on = crew;
        TAILQ_INSERT_TAIL(&crew->blocked, submission, link);
        return ADMISSION_BLOCKED;
    }
    if (pool->policy.when_full == FULL_DISCARD)
        return accept_job(crew, submission, JOB_DISCARDED, now);

    struct task *victim = pool_evict(crew->pool, submission->caller->uid);
    if (victim) {
        CONTAINER_OF(victim, struct job, task)->evicted = true;
        submission->victim = victim->id;
        return accept_job(crew, submission, JOB_QUEUED, now);
    }
    crew->stats.rejected++;
    refuse(&submission->refusal,
           pool->policy.when_full == FULL_CALLER_RUNS ? ERROR_CALLER_RUNS : ERROR_QUEUE_FULL,
           "pool %s is full (%u busy, %zu queued)", pool->name, pool_counts(crew->pool).busy,
           pool_counts(crew->pool).queued);
    return ADMISSION_REFUSED;
}

bool jobs_within_quota(struct jobs *jobs, uid_t uid, size_t new_needs, struct refusal *refusal)
{
    const struct user *user = jobs_user(jobs, uid);
    int64_t most = jobs->config->daemon.max_jobs_per_user;
    if ((int64_t)user->unfinished >= most)
        return refuse(refusal, ERROR_QUOTA,
                      "your unfinished jobs have reached max_jobs_per_user (%" PRId64 ")", most);
    return jobs_needs_fit(jobs, uid, new_needs, refusal);
}

bool jobs_needs_fit(struct jobs *jobs, uid_t uid, size_t new_needs, struct refusal *refusal)
{
    return jobs_user(jobs, uid)->needs + new_needs <= NEEDS_PER_USER_MAX ||
           refuse(refusal, ERROR_QUOTA, "your jobs may wait for at most %d dependencies in all",
                  NEEDS_PER_USER_MAX);
}

static bool may_submit(struct jobs *jobs, const struct crew *crew, struct submission *submission)
{
    const struct spec *spec = &submission->spec;
    struct refusal *refusal = &submission->refusal;
    if (jobs->stopping)
        return refuse(refusal, ERROR_STOPPING, "the daemon is stopping");
    if (!crew)
        return refuse(refusal, ERROR_NOT_FOUND, "there is no pool \"%s\"",
                      spec_text(spec, FIELD_POOL));
    return crew_accepts(crew, submission->caller, spec_has(spec, FIELD_PAYLOAD), refusal) &&
           jobs_within_quota(jobs, submission->caller->uid, spec->need_count, refusal);
}

enum admission jobs_submit(struct jobs *jobs, struct submission *submission)
{
    const struct spec *spec = &submission->spec;
    struct crew *crew =
        crew_find(jobs, spec_has(spec, FIELD_POOL) ? spec_text(spec, FIELD_POOL) : DEFAULT_POOL);
    submission->jobs = jobs;
    if (!may_submit(jobs, crew, submission) || !crew)
        return ADMISSION_REFUSED;

    double now = clock_seconds(CLOCK_REALTIME);
    if (spec->need_count > 0 || spec_number(spec, FIELD_HOLD) > 0 || spec_due_at(spec, now) > now)
        return accept_job(crew, submission, JOB_WAITING, now);
    struct crew *room = find_room(crew, submission);
    return room ? accept_job(room, submission, JOB_QUEUED, now) : when_full(crew, submission, now);
}
