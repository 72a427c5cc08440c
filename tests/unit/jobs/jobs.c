#include <assert.h>
#include <sched.h>
#include <unistd.h>

#include "jobs/retention/private.h"
#include "rig.h"
#include "store/db.h"
#include "store/search.h"
#include "suite.h"

#define EVENTS 4000
#define FOR_EACH_JOB(job)                                                                          \
    for (struct job * (job) = registry_find_after(rig.jobs->registry, 0); (job);                   \
         (job) = registry_find_after(rig.jobs->registry, (job)->task.id))

static unsigned seed;
static int64_t last_stored;
static size_t revisions_underway, submissions_underway;
static struct caller users[2];

static unsigned pick(unsigned choices)
{
    return (unsigned)rand_r(&seed) % choices;
}

/* Clients can act only on jobs that the store has. */
static int64_t recent_id(void)
{
    int64_t back = pick(12);
    return MAX(last_stored - back, 0);
}

static const char *const configs[] = {
    "[pool]\nmax = 2\nqueue = 2\nwhen_full = discard-oldest\n[pool b]\nmax = 3",
    "max_finished = 5\n[pool]\nmin = 0\nmax = 1\nqueue = 1\nwhen_full = block",
    "max_jobs_per_user = 9\n[pool]\nmax = 4\nqueue = 0\nwhen_full = discard\noverflow = b\n[pool b]\nallow = 4001\nmax = 1",
    "[pool]\npolicy = queue-first\nmax = 3\nqueue = 1\n[pool b]\nmax = 2\n[user]\nmax_running = 2\nmax_cpus = 1",
    "[pool]\npolicy = adaptive\nmin = 0\nmax = 3\nqueue = 2\n[pool b]\npolicy = adaptive",
};

static void set_json(struct spec *spec, enum field field, json_t *value)
{
    spec_set(spec, field, value);
    json_decref(value);
}

static void fill(struct spec *spec)
{
    spec_set_text(spec, FIELD_COMMAND, "\"true\"");
    spec_set_text(spec, FIELD_POOL, pick(3) ? "default" : "b");
    spec_set_number(spec, FIELD_PRIORITY, pick(3));
    spec_set_number(spec, FIELD_RETRIES, pick(2));
    spec_set_number(spec, FIELD_RETRY_DELAY, 0.001 * pick(2));
    if (!pick(3))
        spec_set_number(spec, FIELD_CPUS, 0.25 * pick(5));
    spec_set_number(spec, FIELD_PREEMPTIBLE, pick(4) == 0);
    if (!pick(6))
        spec_set_text(spec, pick(2) ? FIELD_ON_FINISH : FIELD_ON_FAILURE, "\"true\"");
    if (!pick(3))
        set_json(spec, FIELD_LABELS, json_pack("[s]", "limited"));
    if (!pick(8))
        spec_set_number(spec, FIELD_DELAY, 0.002);
    if (!pick(3))
        set_json(spec, FIELD_AFTER + pick(3),
                 json_pack("[II]", (json_int_t)recent_id() + 1, (json_int_t)recent_id() + 1));
}

static void drop_submission(struct submission *submission)
{
    last_stored = MAX(last_stored, submission->id);
    submission_free(submission);
    free(submission);
    submissions_underway--;
}

static void try_submission(struct submission *submission)
{
    if (admission_submit(rig.jobs->admission, submission) == SUBMIT_REFUSED)
        drop_submission(submission);
}

static void submit(void)
{
    struct submission *submission = xmalloc(sizeof(*submission));

    *submission = (struct submission){&users[pick(5) == 0], .unblocked = try_submission,
                                      .stored = drop_submission};
    fill(&submission->spec);
    spec_set_number(&submission->spec, FIELD_HOLD, pick(8) == 0);
    submissions_underway++;
    admission_prepare(rig.jobs->admission, submission);
    try_submission(submission);
}

struct change {
    struct revision revision;
    struct spec spec;
    struct matches matches;
};

static void revised(struct revision *revision)
{
    AUTO_FREE struct change *change = CONTAINER_OF(revision, struct change, revision);

    spec_free(&change->spec);
    matches_free(&change->matches);
    refusal_clear(&revision->refusal);
    refusal_clear(&revision->passed_over);
    revisions_underway--;
}

static void revise(void)
{
    struct change *change = xmalloc(sizeof(*change));
    unsigned kind = pick(4);

    *change = (struct change){.revision.done = revised};
    revisions_underway++;
    struct db *db = store_borrow(rig.context.store);
    search_jobs(db,
                &(struct filter){.uid = ANY_USER,
                                 .states = kind < 2 ? 0 : STATES_FINISHED,
                                 .after_id = recent_id(),
                                 .limit = 2},
                &change->matches);
    store_return(rig.context.store, db);
    if (kind == 0)
        spec_set_number(&change->spec, pick(3) ? FIELD_TIMEOUT : FIELD_EXPEDITED, 1);
    else if (pick(2))
        fill(&change->spec);
    if (kind < 2)
        admission_edit(rig.jobs->admission, &change->revision, &users[0], &change->matches,
                       &change->spec);
    else if (kind == 2)
        admission_retry(rig.jobs->admission, &change->revision, &users[0], &change->matches,
                        &change->spec);
    else
        retention_clean(rig.jobs->retention, &change->revision, &change->matches);
}

static void end_attempt(void)
{
    static const enum ending endings[8] = {ENDING_UNSTARTED, ENDING_NO_USER, ENDING_NO_PLACE};
    if (rig.worker_count > 0)
        rig_end(rig.workers[pick((unsigned)rig.worker_count)], endings[pick(8)],
                pick(3) ? JOB_SUCCEEDED : JOB_FAILED);
}

static void control(void)
{
    AUTO_REFUSAL struct refusal refusal = {0};
    struct job *job = registry_find_open(rig.jobs->registry, recent_id());
    job_action *const actions[] = {job_cancel, job_hold, job_release, job_release, job_requeue};

    if (job)
        actions[pick(ARRAY_SIZE(actions))](rig.jobs, job, &users[0], &refusal);
}

static void administer(void)
{
    if (pick(6) == 0) {
        AUTO_CONFIG struct config *config = rig_config(configs[pick(ARRAY_SIZE(configs))]);
        jobs_configure(rig.jobs, config);
    }
    dispatch_pause(rig.jobs->dispatch, "default", pick(6) == 0);
    dispatch_limit(rig.jobs->dispatch, &users[0], NULL, "limited", pick(3), false,
                   &(struct refusal){0});
    dispatch_set_drain(rig.jobs->dispatch,
                       pick(12) ? (struct drain){0} : (struct drain){true, NAN, .requeues = true});
    jobs_tick(rig.jobs);
}

static void commit(void)
{
    for (store_hurry(rig.context.store); !store_is_idle(rig.context.store);
         store_hurry(rig.context.store)) {
        rig_turn();
        sched_yield();
    }
}

/* Check's own assertions write to a file each time, which is too slow here. */
static size_t check_pool(const struct job_queue *queue)
{
    size_t unfinished = 0, waiting = 0, queued = 0, busy = 0, running = 0;

    FOR_EACH_JOB(job) {
        if (job->task.pool != &queue->sched)
            continue;
        unfinished += phase_is_open(job->phase);
        waiting += job->phase == PHASE_WAITING;
        queued += job->task.class != NULL;
        busy += job->task.worker != NULL;
        running += phase_is_running(job->phase) && job->phase != PHASE_LEFT;
        assert(!job->task.class || (job->phase == PHASE_QUEUED && !job->task.worker));
        assert(job->phase != PHASE_RUNNING || job->task.worker);
        assert(job->phase != PHASE_QUEUED || job->uncommitted || job->stall || job->task.class ||
               job->task.worker);
        assert(job->phase != PHASE_WAITING || job->uncommitted || job->held || graph_blocks(job));
    }
    assert(queue->unfinished == unfinished && queue->waiting == waiting &&
           queue->running == running);
    assert(queue->sched.queued == queued && pool_counts(queue->sched.workers).busy == busy);
    return unfinished;
}

static void check_counts(void)
{
    const struct sched *sched = &rig.jobs->sched;
    const struct sched_pool *pool;
    const struct sched_user *user;
    size_t by_pool = 0, by_user = 0;

    TAILQ_FOREACH(pool, &sched->pools, link)
        by_pool += check_pool(CONTAINER_OF(pool, struct job_queue, sched));
    SLIST_FOREACH(user, &sched->users, link)
        by_user += CONTAINER_OF(user, struct user, sched)->unfinished;
    assert(by_user == by_pool &&
           load_of(&sched->load, sched->budget.cpus) <= sched->budget.cpus->total);
}

static void check_store_agrees(void)
{
    struct matches stored = {0};
    size_t open = 0;

    struct db *db = store_borrow(rig.context.store);
    search_jobs(db, &(struct filter){.uid = ANY_USER, .states = 7}, &stored);
    store_return(rig.context.store, db);
    FOR_EACH_JOB(job) {
        const struct match *match = matches_find(&stored, job->task.id);
        assert(match && match->state == phase_state(job->phase));
        open++;
    }
    assert(stored.count == open);
    matches_free(&stored);
}

static void throw_events(int count)
{
    static void (*const events[])(void) = {
        submit,  submit,  submit, end_attempt, end_attempt, end_attempt, end_attempt,
        control, control, revise, administer,  rig_turn,    commit};

    for (int i = 0; i < count; i++) {
        events[pick(ARRAY_SIZE(events))]();
        check_counts();
        if (store_is_idle(rig.context.store))
            check_store_agrees();
    }
}

static void start(unsigned first_seed)
{
    seed = first_seed;
    last_stored = 0;
    users[0] = (struct caller){.uid = 4001};
    users[1] = (struct caller){.uid = 4002};
    rig_start(configs[0]);
}

static void finish_attempts(enum ending ending)
{
    for (size_t i = 0; i < rig.worker_count; i++)
        rig_end(rig.workers[i], ending, JOB_SUCCEEDED);
    rig_turn();
    commit();
    check_counts();
}

static void stop(enum on_stop how)
{
    jobs_stop(rig.jobs, how);
    if (how == STOP_LEAVE)
        finish_attempts(ENDING_LEFT);
    throw_events(200);
    while (jobs_continue_stop(rig.jobs) != STOP_COMPLETE || revisions_underway ||
           submissions_underway || rig.jobs->retention->expiring)
        finish_attempts(ENDING_OUTCOME);
    check_store_agrees();
    rig_remove();
}

START_TEST(after_random_events_every_job_can_still_finish)
{
    start(1);
    throw_events(EVENTS);
    AUTO_CONFIG struct config *open = rig_config("[pool]\n[pool b]");
    jobs_configure(rig.jobs, open);
    dispatch_pause(rig.jobs->dispatch, "default", false);
    dispatch_set_drain(rig.jobs->dispatch, (struct drain){0});
    while (registry_find_after(rig.jobs->registry, 0) || revisions_underway ||
           submissions_underway) {
        AUTO_REFUSAL struct refusal refusal = {0};
        FOR_EACH_JOB(job)
            if (phase_is_open(job->phase))
                job_release(rig.jobs, job, &(struct caller){.admin = true}, &refusal);
        jobs_tick(rig.jobs);
        finish_attempts(ENDING_OUTCOME);
    }
    ck_assert_int_gt(registry_last_id(rig.jobs->registry), EVENTS / 20);
    stop(STOP_DRAIN);
}
END_TEST

START_TEST(random_events_go_on_through_a_stop_that_leaves_jobs)
{
    start(2);
    throw_events(EVENTS);
    stop(STOP_LEAVE);
}
END_TEST

START_TEST(and_through_one_that_cancels_them)
{
    start(3);
    throw_events(EVENTS);
    stop(STOP_CANCEL);
}
END_TEST

START_TEST(only_a_stored_end_finishes_a_job)
{
    for (enum phase phase = PHASE_WAITING; phase < PHASE_ENDING; phase++)
        for (enum job_event event = 0; event < JOB_EVENT_COUNT; event++) {
            enum phase next = phase_after(phase, event);
            ck_assert(next == PHASE_COUNT || phase_is_open(next) ||
                      (event == ON_END && next == PHASE_ENDING));
        }
}
END_TEST

SUITE(after_random_events_every_job_can_still_finish,
      random_events_go_on_through_a_stop_that_leaves_jobs, and_through_one_that_cancels_them,
      only_a_stored_end_finishes_a_job)
