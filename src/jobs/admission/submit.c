/* A new job: which pool takes it, what a full one does, and storing it. */
#include <inttypes.h>

#include "jobs/admission/private.h"
#include "jobs/jobs.h"
#include "store/records.h"
#include "wire/digest.h"

#define LONG_BACKLOG 64

/* A new job on its way to the store. */
struct insertion {
    struct write write;
    struct admission *admission;
    struct submission *submission;
    struct job *loaded;
    struct new_job job;
    struct config *config;
    struct candidate candidate;
    bool wants_record;
    struct buffer record;
    struct rows rows; /* its dependencies; or its hooks, if it is discarded at once */
    struct hook_plan hooks;
};

int admission_new(struct jobs *jobs, struct loop *loop, struct admission **result)
{
    struct admission *admission = *result = CLONE((struct admission){.jobs = jobs, .loop = loop});

    TAILQ_INIT(&admission->blocked);
    TAILQ_INIT(&admission->awaiting_gpus);
    return thread_start(loop, "lookups", &admission->lookups);
}

void admission_load(struct admission *admission, struct db *db)
{
    struct stored_batches stored = {0};

    admission->last_answered_id = registry_last_id(admission->jobs->registry);
    names_load(admission, db);
    hooks_find_batches(db, &stored);
    batches_take(admission, &stored);
}

int64_t admission_last_answered(const struct admission *admission)
{
    return admission->last_answered_id;
}

/* Such a job takes the place of the other, in the queue and under the quota. */
static bool replaces_unfinished(const struct submission *submission)
{
    return submission->verdict.id && !job_state_is_final(submission->verdict.state);
}

static struct candidate candidate_for(struct jobs *jobs, const struct submission *submission,
                                      const struct pool_state *pool)
{
    const struct user *user = registry_user(jobs->registry, submission->caller->uid);

    return (struct candidate){WAY_SUBMIT,
                              registry_last_id(jobs->registry) + 1,
                              submission->caller,
                              &submission->spec,
                              &submission->spec,
                              pool ? pool_named(pool) : NULL,
                              replaces_unfinished(submission) ||
                                  (submission->dry_run && submission->item.resumes),
                              .dependencies = user->dependencies,
                              .totals.unfinished = (int64_t)user->unfinished + submission->others,
                              .store = jobs->store};
}

static struct pool_state *overflow_of(struct jobs *jobs, const struct pool_state *pool)
{
    return pool->settings->overflow ? dispatch_find_pool(jobs->dispatch, pool->settings->overflow)
                                    : NULL;
}

/* The first pool from this one on, along the overflows, that takes the job. Only a job that is too
 * large for one goes on to the next, which may run it elsewhere. */
static struct pool_state *find_taker(struct jobs *jobs, struct pool_state *pool,
                                     const struct submission *submission, struct refusal *first)
{
    AUTO_REFUSAL struct refusal later = {0};

    for (struct refusal *refusal = first;; refusal = &later) {
        struct candidate candidate = candidate_for(jobs, submission, pool);
        candidate.gpus = dispatch_gpus(jobs->dispatch);
        if (admission_check(dispatch_config(jobs->dispatch), &candidate, refusal)) {
            refusal_clear(first);
            return pool;
        }
        if (later.error == ERROR_NOT_FOREGROUND)
            refuse(first, later.error, "%s", later.message);
        if (!pool || refusal->error != ERROR_TOO_LARGE || !(pool = overflow_of(jobs, pool)))
            return NULL;
    }
}

static void apply_insert(struct write *write, struct db *db)
{
    struct insertion *insertion = CONTAINER_OF(write, struct insertion, write);

    const struct item *item = insertion->job.item;
    struct verdict *verdict = &insertion->submission->verdict;

    rows_free(&insertion->rows);
    buffer_resize(&insertion->record, 0);
    refusal_clear(&insertion->submission->refusal);
    insertion->candidate.db = db;
    insertion->candidate.rows = &insertion->rows;
    if (item->resumes)
        *verdict = items_judge(db, insertion->job.uid, item, insertion->job.spec);
    if (item->resumes && !verdict->cause)
        refuse(&insertion->submission->refusal, ERROR_WRONG_STATE, "its item has a job");
    if (insertion->submission->refusal.error ||
        !admission_check(insertion->config, &insertion->candidate, &insertion->submission->refusal))
        return;
    change_insert(db, &insertion->job);
    if (verdict->id)
        items_replace(db, verdict->id, item->name, insertion->job.id);
    if (item->resumes)
        rows_add_predecessors(db, insertion->job.id, &insertion->rows);
    store_note_insert(insertion->candidate.store, insertion->job.id);
    hooks_insert_for_job(db, insertion->job.id, &insertion->hooks, &insertion->rows);
    if (insertion->wants_record)
        record_add(db, insertion->job.id, &insertion->record);
}

static void settle_evicted(struct jobs *jobs, const struct submission *submission)
{
    struct job *evicted = registry_find(jobs->registry, submission->evicted);

    if (!evicted || evicted->phase != PHASE_EVICTED)
        return;
    if (submission->refusal.error) {
        job_apply(jobs->registry, evicted, ON_RESTORE);
        job_advance(jobs, evicted);
    } else {
        job_end(
            jobs, evicted, JOB_DISCARDED,
            xasprintf("the queue was full, and job %" PRId64 " took its place", submission->id));
    }
}

/* The job is stored as discarded, or not at all, so its end needs no write of its own. */
static void drop(struct jobs *jobs, struct job *job)
{
    if (!phase_is_open(job->phase))
        return;
    job->final_state = JOB_DISCARDED;
    job_apply(jobs->registry, job, ON_END);
    graph_unlink(jobs->graph, job);
    dispatch_withdraw(jobs->dispatch, job, NULL);
    retention_retire(jobs->retention, job, NULL, NULL);
}

/* It has not been stored, so its id is free again. */
static void take_back(struct jobs *jobs, struct job *job)
{
    int64_t id = job->task.id;

    drop(jobs, job);
    registry_return_id(jobs->registry, id);
}

static void set_claims(struct submission *submission, int64_t from, int64_t to)
{
    for (size_t i = 0; i < ARRAY_SIZE(submission->claims); i++)
        if (submission->claims[i] && submission->claims[i]->job == from)
            submission->claims[i]->job = to;
}

static bool is_kept(const struct submission *submission)
{
    return submission->item.resumes && !submission->verdict.cause;
}

static void inserted(struct write *write, const char *failure)
{
    AUTO_FREE struct insertion *insertion = CONTAINER_OF(write, struct insertion, write);
    struct submission *submission = insertion->submission;
    struct jobs *jobs = insertion->admission->jobs;
    struct job *job = insertion->loaded;
    bool discarded = submission->state == JOB_DISCARDED;

    if (failure)
        refuse_for_storage(&submission->refusal, failure);
    settle_evicted(jobs, submission);
    job_template(job)->user->dependencies -= spec_dependency_count(&submission->spec);
    if (!submission->refusal.error) {
        struct job *replaced = registry_find_open(jobs->registry, submission->verdict.id);
        if (replaced) {
            graph_note_replaced(replaced);
            job_cancel(jobs, replaced, NULL, NULL);
        }
        job_pool(job)->stats->submitted++;
        job_pool(job)->stats->finished[JOB_DISCARDED] += discarded;
        job_announce(jobs, job, &insertion->record);
        jobs_load(jobs, &insertion->rows, NULL);
    }
    if (!submission->refusal.error && sched_confirm(&job->task))
        dispatch_wake(jobs->dispatch);
    if (submission->refusal.error || discarded) {
        drop(jobs, job);
    } else {
        job_committed(jobs, job);
        submission->state = job->phase == PHASE_ENDING ? job->final_state : job_state_of(job);
    }
    rows_free(&insertion->rows);
    hook_plan_free(&insertion->hooks);
    buffer_free(&insertion->record);
    config_unref(&insertion->config);
    insertion->admission->last_answered_id = submission->id;
    if (failure || !(insertion->candidate.duplicate || is_kept(submission))) {
        submission->stored(submission);
        return;
    }
    /* Since the store was asked, its item has got a job, or a retry has brought back one with the
     * same `unique`. */
    set_claims(submission, submission->id, 0);
    if (insertion->candidate.duplicate)
        submission->claims[1]->job = insertion->candidate.duplicate;
    refusal_clear(&submission->refusal);
    submission->unblocked(submission);
}

static enum submit_result store_job(struct admission *admission, struct submission *submission,
                                    struct job *job, const struct job_row *row)
{
    struct jobs *jobs = admission->jobs;
    const struct spec *spec = &submission->spec;
    struct insertion *insertion = CLONE((struct insertion){
        .admission = admission,
        .submission = submission,
        .loaded = job,
        .job = {row->id, row->uid, submission->caller->gid, row->state, row->queued_at, row->due_at,
                .spec = spec, .item = &submission->item},
        .config = config_ref(dispatch_config(jobs->dispatch)),
        .candidate = candidate_for(jobs, submission, job_pool(job)),
        .wants_record = jobs_are_observed(jobs),
    });
    /* Whoever follows many jobs waits for their results, and those come sooner with fewer commits.
     */
    bool lazy = spec_number(spec, FIELD_FOLLOW) > 0 && spec_number(spec, FIELD_FOLLOW_BRIEF) > 0 &&
                job->task.pool->queued > LONG_BACKLOG;

    if (!job_template(job)->first_id)
        job_template(job)->first_id = row->id;
    insertion->job.template = job_template(job)->first_id;
    /* Until they are linked, the quota has to count them this way. */
    job_template(job)->user->dependencies += spec_dependency_count(spec);
    insertion->candidate.id = submission->id = row->id;
    submission->state = row->state;
    set_claims(submission, 0, row->id);
    if (row->state == JOB_DISCARDED)
        insertion->hooks = job_plan_hooks(jobs, job, row->state);
    store_write(jobs->store, &insertion->write,
                WRITE_REFUSABLE | (lazy && !job->task.worker ? WRITE_LAZY : 0), apply_insert,
                inserted);
    return SUBMIT_STORING;
}

static const char *pool_name(const struct submission *submission)
{
    return spec_text(&submission->spec, FIELD_POOL);
}

/* Whether another submission was blocked on that pool before this one. */
static bool is_behind_others(const struct admission *admission, const struct submission *submission,
                             const struct pool_state *pool)
{
    for (const struct submission *other = TAILQ_FIRST(&admission->blocked);
         other && other != submission; other = TAILQ_NEXT(other, link))
        if (strcasecmp(pool_name(other), pool->settings->name) == 0)
            return true;
    return false;
}

static void move_to(struct jobs *jobs, struct job *job, struct pool_state *pool,
                    struct submission *submission, struct job_row *row)
{
    spec_set_text(&submission->spec, FIELD_POOL, pool->settings->name);
    row->spec = submission->spec;
    registry_update(jobs->registry, job, &pool->queue, row);
}

/* Tries each pool along the overflows. A job that can start at once passes those that are blocked.
 */
static bool find_room(struct admission *admission, struct submission *submission, struct job *job,
                      struct job_row *row)
{
    struct jobs *jobs = admission->jobs;
    struct pool_state *first = job_pool(job), *next;
    AUTO_REFUSAL struct refusal last = {0};

    while (!dispatch_offer(jobs->dispatch, job,
                           is_behind_others(admission, submission, job_pool(job)))) {
        next = overflow_of(jobs, job_pool(job));
        next = next ? find_taker(jobs, next, submission, &last) : NULL;
        if (next || job_pool(job) != first)
            move_to(jobs, job, next ? next : first, submission, row);
        if (last.error == ERROR_NOT_FOREGROUND)
            refuse(&submission->refusal, last.error, "%s", last.message);
        if (!next)
            return false;
    }
    return true;
}

/* Its caller would run it beside the jobs that hold those. */
static bool needs_gpus_or_named(const struct spec *spec, const struct pool_config *pool)
{
    AUTO_NEEDS struct needs own = needs_of(spec);
    AUTO_NEEDS struct needs needs = needs_with_defaults(&own, &pool->needs);

    return needs.gpus > 0 || needs.gpu_memory > 0 || json_object_size(needs.uses) > 0;
}

static enum submit_result when_full(struct admission *admission, struct submission *submission,
                                    struct job *job, struct job_row *row)
{
    struct jobs *jobs = admission->jobs;
    struct pool_state *pool = job_pool(job);
    enum when_full action = spec_number(&submission->spec, FIELD_BLOCK) > 0
                                ? FULL_BLOCK
                                : pool->settings->policy.when_full;
    AUTO_FREE char *drain = drain_explain(dispatch_drain(jobs->dispatch));
    struct job *victim = action == FULL_BLOCK
                             ? NULL
                             : job_of_task(sched_victim(job->task.pool, job->task.shape->user));

    if (victim) {
        dispatch_withdraw(jobs->dispatch, victim, NULL);
        job_apply(jobs->registry, victim, ON_EVICT);
        submission->evicted = victim->task.id;
    }
    /* A running job that was blocked might hold the very worker that the queue waits for. */
    bool enters = victim || (action == FULL_BLOCK && task_parent(&job->task));
    if (enters)
        dispatch_enqueue(jobs->dispatch, job);
    row->state = action == FULL_DISCARD ? JOB_DISCARDED : JOB_QUEUED;
    if (enters || action == FULL_DISCARD)
        return store_job(admission, submission, job, row);

    take_back(jobs, job);
    if (action == FULL_BLOCK)
        return SUBMIT_BLOCKED;
    pool->stats->rejected++;
    bool caller_runs = action == FULL_CALLER_RUNS && !drain &&
                       !needs_gpus_or_named(&submission->spec, pool->settings);
    refuse(&submission->refusal, caller_runs ? ERROR_CALLER_RUNS : ERROR_QUEUE_FULL,
           "pool %s is full (%u busy, %zu queued)%s%s", pool->settings->name,
           pool_counts(pool->queue.sched.workers).busy, pool->queue.sched.queued,
           drain ? ", and " : "", drain ? drain : "");
    return SUBMIT_REFUSED;
}

static enum submit_result accept_job(struct admission *admission, struct submission *submission,
                                     struct pool_state *pool)
{
    struct jobs *jobs = admission->jobs;
    struct spec *spec = &submission->spec;
    double now = clock_seconds(CLOCK_REALTIME), due_at = spec_due_at(spec, now);
    bool held = spec_number(spec, FIELD_HOLD) > 0;
    bool waits =
        held || spec_dependency_count(spec) > 0 || due_at > now || replaces_unfinished(submission);

    spec_set_text(spec, FIELD_POOL, pool->settings->name);
    dispatch_settle(jobs->dispatch);
    struct job_row row = {registry_take_ids(jobs->registry, 1),
                          submission->caller->uid,
                          waits ? JOB_WAITING : JOB_QUEUED,
                          1,
                          .due_at = due_at,
                          .queued_at = now,
                          .held = held,
                          .spec = *spec};
    struct job *job = registry_load(jobs->registry, &pool->queue, &row);

    job->uncommitted++;
    job->task.provisional = true;
    graph_set_due(jobs->graph, job, due_at, spec_has(spec, FIELD_AT));
    if (waits)
        job->task.queued_at = NAN;
    if (waits || find_room(admission, submission, job, &row))
        return store_job(admission, submission, job, &row);
    if (!submission->refusal.error)
        return when_full(admission, submission, job, &row);
    take_back(jobs, job);
    return SUBMIT_REFUSED;
}

static bool wants_gpus(const struct spec *spec, const struct pool_config *pool)
{
    return !pool->launcher && (spec_number_or(spec, FIELD_GPUS, pool->needs.gpus) > 0 ||
                               spec_has(spec, FIELD_GPU_MEMORY));
}

static enum submit_result decide(struct admission *admission, struct submission *submission)
{
    struct jobs *jobs = admission->jobs;

    if (!judgement_is_in(submission))
        return SUBMIT_ASKING;
    if (submission->refusal.error)
        return SUBMIT_REFUSED;
    if (is_kept(submission)) {
        submission->id = submission->verdict.id;
        if (submission->verdict.has_moved && !submission->dry_run)
            items_move(jobs->store, submission->id, &submission->item, &submission->spec);
        return SUBMIT_KEPT;
    }
    for (size_t i = 0; i < ARRAY_SIZE(submission->claims); i++) {
        struct claim *claim = submission->claims[i];
        if (claim && !claim->known) {
            TAILQ_INSERT_TAIL(&claim->waiting, submission, link);
            return SUBMIT_ASKING;
        }
        if (claim && claim->failure)
            return refuse_for_storage(&submission->refusal, claim->failure), SUBMIT_REFUSED;
        if (claim && claim->job) {
            submission->id = claim->job;
            submission->duplicate_of_unique = claim->unique;
            return SUBMIT_DUPLICATE;
        }
    }
    if (jobs->stopping)
        return refuse(&submission->refusal, ERROR_STOPPING, "the daemon is stopping"),
               SUBMIT_REFUSED;

    struct pool_state *pool = dispatch_find_pool(jobs->dispatch, pool_name(submission));
    if (pool && !submission->blocked_in && wants_gpus(&submission->spec, pool->settings) &&
        !dispatch_knows_gpus(jobs->dispatch)) {
        TAILQ_INSERT_TAIL(&admission->awaiting_gpus, submission, link);
        return SUBMIT_ASKING;
    }
    if (!(pool = find_taker(jobs, pool, submission, &submission->refusal)))
        return SUBMIT_REFUSED;
    if (submission->dry_run)
        return SUBMIT_CHECKED;
    if (spec_has(&submission->spec, FIELD_HANDLER) &&
        !(pool = dispatch_own_pool(pool, submission->caller->uid, &submission->spec,
                                   &submission->refusal)))
        return SUBMIT_REFUSED;
    return accept_job(admission, submission, pool);
}

static void unblock(struct submission *submission)
{
    if (submission->blocked_in)
        TAILQ_REMOVE(&submission->blocked_in->blocked, submission, link);
    submission->blocked_in = NULL;
}

/* A submission that is blocked again keeps its place. Its lookups are behind it by then. */
enum submit_result admission_submit(struct admission *admission, struct submission *submission)
{
    enum submit_result result = decide(admission, submission);

    if (result != SUBMIT_BLOCKED) {
        unblock(submission);
    } else if (!submission->blocked_in) {
        submission->blocked_in = admission;
        TAILQ_INSERT_TAIL(&admission->blocked, submission, link);
    }
    return result;
}

/* One that is behind others can only start at once, and so needs a free worker. */
void admission_unblock(struct admission *admission)
{
    struct submission *submission, *next;

    if (!TAILQ_EMPTY(&admission->awaiting_gpus) && dispatch_knows_gpus(admission->jobs->dispatch))
        submissions_unblock(&admission->awaiting_gpus);
    TAILQ_FOREACH_SAFE(submission, &admission->blocked, link, next) {
        const struct pool_state *pool =
            dispatch_find_pool(admission->jobs->dispatch, pool_name(submission));
        if (!pool || admission->jobs->stopping || pool_counts(pool->queue.sched.workers).room > 0 ||
            !is_behind_others(admission, submission, pool))
            submission->unblocked(submission);
    }
}

void admission_prepare(struct admission *admission, struct submission *submission)
{
    struct spec *spec = &submission->spec;

    if (!spec_has(spec, FIELD_POOL))
        spec_set_text(spec, FIELD_POOL, DEFAULT_POOL);
    owner_store(submission->caller, spec);
    spec_set_number(spec, FIELD_PROGRAM,
                    spec_has(spec, FIELD_HANDLER) ? digest_of_handler(spec, submission->item.call)
                                                  : spec_program(spec));
    if (spec_has(spec, FIELD_BATCH) ||
        (spec_has(spec, FIELD_KEY) && spec_number(spec, FIELD_TRANSIENT) == 0))
        spec_set_number(spec, FIELD_DIGEST, digest_of(spec));
    if (submission->item.resumes)
        judgement_begin(admission, submission);
    for (int unique = 0; unique < 2; unique++) {
        const char *key = spec_text(spec, unique ? FIELD_UNIQUE : FIELD_KEY);
        if (key && !submission->dry_run)
            submission->claims[unique] = claim_get(admission, submission->caller->uid, key, unique);
    }
}

void submission_disown(struct submission *submission)
{
    struct claim *claim = submission->claims[submission->duplicate_of_unique];
    if (claim->job == submission->id)
        claim->job = 0;
}

void submission_free(struct submission *submission)
{
    if (submission->blocked_in)
        dispatch_wake(submission->blocked_in->jobs->dispatch);
    unblock(submission);
    judgement_abandon(submission);
    free(submission->item.name);
    spec_free(&submission->spec);
    refusal_clear(&submission->refusal);
    for (size_t i = 0; i < ARRAY_SIZE(submission->claims); i++)
        claim_put(submission->claims[i]);
}
