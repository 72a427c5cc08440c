/* What the files of this module share. Each file calls only those that come before it here. */
#pragma once

#include "jobs/admit.h"
#include "jobs/jobs.h"
#include "jobs/permit.h"
#include "jobs/phase.h"
#include "loop/alarm.h"
#include "pool/adaptive.h"
#include "sched/sched.h"
#include "store/changes.h"
#include "store/hooks.h"
#include "worker/worker.h"

/* A little longer than tpool waits for a daemon to come back. */
#define CLIENTS_RETURN_WITHIN 130.0

struct user {
    SLIST_ENTRY(user) link;
    uid_t uid;
    size_t unfinished;
    size_t dependencies;
    size_t limits;
    char *lookup_failure; /* why their jobs are being put off, or NULL */
    double named_at;      /* when the store was last given their name, or 0 */
    struct name_lookup *lookup;
};

struct job_label {
    RB_ENTRY(job_label) link;
    size_t references; /* one for each profile */
    size_t unfinished;
    size_t running;
    size_t limit;   /* or 0 */
    bool for_batch; /* the limit is a batch's own */
    uid_t uid;
    char text[];
};

/* All about a job that scheduling needs and that the jobs of a batch have in common. */
struct profile {
    RB_ENTRY(profile) link;
    size_t references;
    struct buffer key;
    struct user *user;
    struct caller owner;
    bool is_payload;
    bool is_hook, has_terminal;
    char *hooks[HOOK_KINDS]; /* as they are stored, or NULL */
    int64_t retries;         /* or -1 for the pool's */
    double retry_delay;
    struct needs needs;
    uint64_t program;
    double timeout; /* NAN for the pool's */
    struct job_label **labels;
    size_t label_count;
};

/* There may be a million of these, so all that scheduling does not need stays in the store. */
struct job {
    struct task task;
    RB_ENTRY(job) by_id;
    struct job_pool *pool;
    struct profile *profile;
    LIST_HEAD(, watcher) watchers;
    LIST_HEAD(, dependency) dependencies; /* on jobs that have not finished */
    LIST_HEAD(, dependency) dependents;
    struct due *due; /* while it waits for a time */
    uint32_t attempt;
    uint32_t retried;
    float memory_floor;      /* twice what it had when it last ran out */
    uint32_t pending_writes; /* it stays where it is until they are committed */
    uint8_t phase;           /* only job_apply() changes it; it runs ahead of the store */
    uint8_t final_state;     /* from PHASE_ENDING on */
    bool held;
    bool has_output : 1;
    bool wait_counted : 1;
    bool uneventful : 1;
};

/* A pool with its settings, its jobs and its workers. */
struct job_pool {
    TAILQ_ENTRY(job_pool) link;
    struct jobs *jobs;
    struct config *config;
    const struct pool_config *settings;
    struct pool *lists;
    LIST_HEAD(, job_worker) workers;
    TAILQ_HEAD(, submission) blocked;
    size_t references; /* the jobs in memory, and the workers that have not yet gone */
    size_t unfinished;
    size_t waiting;
    bool paused;
    bool removed;
    struct pool_stats stats;

    char *fault;
    double backoff;
    double retry_at;

    struct grant *next_grant; /* on its way to the worker that the pool is choosing or making */
    struct task
        worker_request; /* a handler's next worker, while it waits for resources; its id is 0 */

    char *overload;    /* why max_load or min_free_memory lets nothing start, or NULL */
    double next_start; /* by start_rate */
    struct deferred *unthrottle;

    struct adaptive adaptive;
    struct deferred *adapt;
    struct sampling *sampling;     /* while its jobs are being looked at */
    bool turned_away;              /* a job has found it full since the last time */
    double memory_stall, io_stall; /* as they were then */
};

/* A real worker, with its entry in its pool's lists. */
struct job_worker {
    struct pool_worker entry;
    LIST_ENTRY(job_worker) link;
    struct job_pool *pool;
    struct worker *thread;
    struct grant *grant; /* its job's; or its own, if that is `lasting` */
    char *holding;       /* the same as text, if it is not empty */
    STAILQ_ENTRY(job_worker) in_threadless;
    struct saving
        *start_saving;  /* the write that says that its job has started, until that is stored */
    struct start start; /* of its job, in an adaptive pool */
    bool has_served;    /* so its runner and its handler have started */
};

/* A job for which a parent's end has settled something: it is to be skipped, or may be ready. */
struct resolution {
    struct job *job;
    int64_t failed_parent; /* or 0 */
    enum job_state parent_state;
};

struct jobs {
    const struct worker_context *context;
    struct store *store;
    struct config *config;
    struct observer observer;
    RB_HEAD(job_tree, job) by_id;
    RB_HEAD(profile_tree, profile) profiles;
    RB_HEAD(claim_tree, claim) claims;
    RB_HEAD(label_tree, job_label) labels;
    struct sched sched;
    double usage_saved_at;
    TAILQ_HEAD(, job_pool) pools;
    SLIST_HEAD(, user) users;
    struct thread *lookups, *sampler;
    int64_t last_id;
    int64_t last_answered_id; /* submitters of later ones have had no chance to watch them */
    size_t running;
    size_t workers; /* with those that are still ending */
    /* In a large burst, workers get their threads a few at a time, so that clients are served in
     * between. */
    STAILQ_HEAD(, job_worker) threadless;
    struct deferred *start_threads;
    unsigned threads_started; /* since that was last called */
    struct alarms *by_wall_clock;
    struct alarms *by_boot_clock;
    bool started;
    bool stopping;
    bool leaving;

    /* What cannot be done where it comes up waits here for `follow_up`, in this turn of the loop.
     */
    struct deferred *follow_up;
    struct matches denied;
    struct matches cleaned;

    struct resolution *resolutions; /* each holds a pending write of its job */
    size_t resolution_count;
    size_t resolved;
    size_t skips_pending;
    bool resolving;
    struct write resolution_barrier;

    LIST_HEAD(, hooked_batch) hooked_batches;
    struct matches new_hooks; /* each has a pending write, which `follow_up` ends */

    LIST_HEAD(, end_log) end_logs;
    size_t watcher_count;
    int64_t lowest_watched;
    int64_t stored_watched_from;
    bool expiring;
    double limits_swept_at;
};

/* A description that has room for its demands. */
/* clang-format off */
#define BLANK_DESCRIPTION {.request.demands = (struct demand[DEMANDS_MAX]){{0}}}
/* clang-format on */

static inline double wall_now(void)
{
    return clock_seconds(CLOCK_REALTIME);
}

static inline double monotonic_now(void)
{
    return clock_seconds(CLOCK_MONOTONIC);
}

static inline struct job *job_of_task(struct task *task)
{
    return task ? CONTAINER_OF(task, struct job, task) : NULL;
}

static inline struct job_worker *job_worker(const struct job *job)
{
    return job->task.worker ? CONTAINER_OF(job->task.worker, struct job_worker, entry) : NULL;
}

/* users.c: each user's counts, quota and name. */
struct user *user_get(struct jobs *jobs, uid_t uid);
bool user_within_quota(struct jobs *jobs, uid_t uid, size_t new_jobs, size_t new_dependencies,
                       struct refusal *refusal);
/* Tells whether the store has the user's name. If not, the submission is unblocked once it has. */
bool user_is_named(struct jobs *jobs, struct submission *submission);
/* Blocks. For the start, when the groups of jobs from format 1 are wanted too. */
void user_name_now(struct jobs *jobs, uid_t uid, struct buffer *groups);

/* labels.c */
struct job_label *label_get(struct jobs *jobs, uid_t uid, const char *text);
void label_put(struct jobs *jobs, struct job_label *label);
/* `step` is 1 for a job that gets a worker, and SIZE_MAX for one that leaves it. */
void labels_count(const struct profile *profile, size_t step);
/* A number for the set of its labels that have limits; 0 if none has. */
uint64_t labels_with_limits(const struct profile *profile);
const struct job_label *labels_at_limit(const struct profile *profile);
bool labels_include(const struct profile *profile, const struct job_label *label);

/* profile.c */
struct profile *profile_get(struct jobs *jobs, const struct job_row *row);
void profile_put(struct jobs *jobs, struct profile *profile);

/* due.c: waiting for a time. */
int due_init(struct jobs *jobs, void (*ring)(struct alarm *alarm));
/* For `ring`: the job whose time has come. */
struct job *due_take(struct alarm *alarm);
/* NAN, or a time that has passed, only clears it. */
void job_set_due(struct job *job, double due_at, bool by_wall_clock);
double job_seconds_until_due(const struct job *job);

/* job.c: the jobs in memory, and the counts that follow their phases. */
void job_apply(struct job *job, enum job_event event);
struct job *jobs_find(struct jobs *jobs, int64_t id);
/* NULL if the job has, or is being given, a final state. */
struct job *jobs_find_open(struct jobs *jobs, int64_t id);
/* The job with the lowest id above this one, or NULL. */
struct job *jobs_find_after(struct jobs *jobs, int64_t id);
/* The job comes with a pending write, for the caller to end with job_written(). */
struct job *job_load(struct job_pool *pool, const struct job_row *row);
struct job *job_load_finished(struct jobs *jobs, int64_t id, enum job_state state);
/* Takes the fields that an edit can change. The job must be out of its pool's lists. */
void job_take_row(struct job *job, struct job_pool *pool, const struct job_row *row);
void job_free_if_unused(struct job *job);

#define FOR_EACH_JOB(job, jobs)                                                                    \
    for (struct job * (job) = jobs_find_after(jobs, 0); (job);                                     \
         (job) = jobs_find_after(jobs, (job)->task.id))

/* watch.c: who hears of a job. */
void job_notify(struct job *job);
bool job_wants_record(const struct job *job, bool for_watchers);
void job_announce(const struct job *job, const struct buffer *record);
/* Its end is stored, or it never was: it is freed, at once or when its watchers have gone. */
void job_retire(struct job *job, const char *record, const char *result);

/* dependencies.c */
void dependencies_link(struct jobs *jobs, const struct rows *rows);
void dependencies_drop(struct job *job);
/* Adds a resolution for each dependent that the job's end settles. */
void dependencies_resolve(struct job *parent);
/* How many jobs it waits for, and one of them. */
size_t dependencies_count(const struct job *job, int64_t *example);

/* backoff.c: a pool whose workers cannot work. */
void backoff_report(struct job_pool *pool, const char *cause);
void backoff_clear(struct job_pool *pool);
/* Tells whether it is time to try again. */
bool backoff_tick(struct job_pool *pool, double now);

/* resources.c: between jobs and the scheduler's budget. */
void resources_configure(struct jobs *jobs);
/* Gives false if such a job asks for nothing and is under no limit. Without a profile, it is about
 * a handler. */
bool resources_describe(const struct job_pool *pool, const struct profile *profile,
                        struct description *description);
void resources_hold(struct job_worker *worker, struct grant *grant);
void resources_release(struct job_worker *worker);
/* For a job that an earlier daemon started. Takes what its runner holds, which may be NULL. */
void resources_adopt(struct job *job, json_t *holding, double started_at);
void resources_learn(const struct job *job, const struct outcome *outcome);
void resources_save_lessons(struct jobs *jobs);

/* throttle.c: max_load, min_free_memory and start_rate. */
void throttle_review(struct job_pool *pool);
void throttle_note_start(struct job_pool *pool);

/* start.c: from the queue to a worker. A worker that is given is settled once the store has it. */
void job_save(struct job *job, double started_at, struct job_worker *worker);
void job_try_start(struct job *job);
/* A job that ends before its start is stored needs only the one write. */
void job_drop_start_write(struct job_worker *worker, bool needless);
bool job_is_permitted(const struct job *job, struct refusal *refusal);

/* queue.c: a job's place in its pool. */
void job_enqueue(struct job *job);
bool job_is_enqueued(const struct job *job);
/* Takes it out of the queue, or from its worker. It may be in neither. */
void job_withdraw(struct job *job);
/* The same, but its worker cannot work. */
void job_back_off(struct job *job);
/* Whether a job like this could start or be queued there now. */
bool job_pool_has_room(struct job_pool *pool, const struct job_row *row);
/* Has a handler's pool get a grant for another worker. */
void job_pool_request_worker(struct job_pool *pool);
void job_pool_drop_request(struct job_pool *pool);
/* Queues jobs anew, because what they ask for may have changed: those of one pool, or with one
 * label. */
void jobs_requeue(struct jobs *jobs, const struct job_pool *pool, const struct job_label *label);
enum readiness jobs_readiness(void *jobs, struct task *task, bool has_promise);
/* Starts what the scheduler chooses. */
void jobs_schedule(struct jobs *jobs);

/* adapt.c: the adaptive policy. These do nothing in any other pool. */
void adapt_init(struct job_pool *pool);
void adapt_now(void *data);
void adapt_note_start(struct job_worker *worker);
void adapt_note_end(struct job_worker *worker, const struct outcome *outcome);

/* limits.c: setting labels' limits, and storing them. */
void limits_load(struct jobs *jobs, struct db *db);
/* Now and then, forgets those of batches that are gone. */
void limits_sweep(struct jobs *jobs);

/* purge.c */
void purge_expired(struct jobs *jobs);
void purge_cleaned(struct jobs *jobs);
void purge_answer_file(struct jobs *jobs, int64_t id, uint32_t attempt);

/* hooks.c: the jobs that run when a job or a batch has finished. */
/* Sets ids aside for the hooks of a job that ends in this state. There may be none. */
struct hook_plan hooks_plan(const struct job *job, enum job_state state);
/* Takes the rows of hooks that have been stored. */
void hooks_stored(struct jobs *jobs, struct rows *rows);
void hooks_load_batches(struct jobs *jobs, struct db *db);
/* Stores the hooks of each batch that has ended. */
void hooks_check_batches(struct jobs *jobs);

/* life.c: moving on, and ending. */
void job_advance(struct job *job);
void job_written(struct job *job);
/* Ends a job that is not running. Takes the error, which may be NULL. */
void job_end(struct job *job, enum job_state state, char *error);
/* Records an attempt's outcome, which it takes, and retries the job if it asked for that. */
void job_conclude(struct job *job, struct outcome *outcome, struct job_worker *worker);
void jobs_carry_out_resolutions(struct jobs *jobs);

/* workers.c */
extern const struct pool_hooks job_pool_hooks;
int workers_adopt(struct job *job, const struct runner_handle *runner, const struct note *started);
void workers_start_threads(void *data);
void workers_warm_idle(struct job_pool *pool);

/* pools.c */
struct job_pool *job_pool_find(const struct jobs *jobs, const char *name);
struct job_pool *job_pool_new(struct jobs *jobs, struct config *config,
                              const struct pool_config *settings);

/* admit.c */
void admit_blocked(struct jobs *jobs);
