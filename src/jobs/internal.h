/* What the files of this module share. */
#pragma once

#include "jobs/admit.h"
#include "jobs/jobs.h"
#include "loop/alarm.h"
#include "worker/worker.h"

/* There may be a million of these, so all that scheduling does not need stays in the store. */
struct job {
    struct task task;
    RB_ENTRY(job) by_id;
    struct crew *crew;
    LIST_HEAD(, watcher) watchers;
    LIST_HEAD(, need) needs;      /* on jobs that have not finished */
    LIST_HEAD(, need) dependents; /* others' needs of this job */
    struct due *due;              /* while it waits for a time */
    double queued_at;
    double retry_delay;
    uint32_t attempt;
    uint32_t retries;
    uint32_t retried;
    uint16_t gates;    /* writes that must be committed before it moves on */
    uint8_t state;     /* runs ahead of the store */
    bool finished : 1; /* the store has its final state, and only watchers keep it here */
    bool held : 1;
    bool cancelling : 1;
    bool evicted : 1; /* it is discarded once the job that took its place is stored */
    bool doomed : 1;  /* it is deleted once its watchers have gone */
    bool has_output : 1;
    bool wait_counted : 1;
};

/* A pool with its settings and its workers. A crew is never freed. */
struct crew {
    TAILQ_ENTRY(crew) link;
    struct jobs *jobs;
    struct config *config;
    const struct pool_config *settings;
    struct pool *pool;
    LIST_HEAD(, hand) hands;
    TAILQ_HEAD(, submission) blocked;
    size_t unfinished;
    size_t waiting;
    bool paused;
    bool removed;
    struct pool_stats stats;

    char *fault;
    double backoff;
    double retry_at;
};

/* A worker in its seat. */
struct hand {
    struct pool_worker seat;
    LIST_ENTRY(hand) link;
    struct crew *crew;
    struct worker *worker;
};

struct user {
    SLIST_ENTRY(user) link;
    uid_t uid;
    size_t unfinished;
    size_t needs;
};

struct jobs {
    const struct worker_context *context;
    struct store *store;
    struct config *config;
    struct observer observer;

    RB_HEAD(job_tree, job) by_id;
    TAILQ_HEAD(, crew) crews;
    SLIST_HEAD(, user) users;
    int64_t last_id;
    size_t running;
    size_t workers; /* with those that are still ending */

    struct alarms *by_wall_clock;
    struct alarms *by_boot_clock;
    struct deferred *unblock;
    bool expiring;
    bool started;
    bool stopping;
};

static inline double monotonic_now(void)
{
    return clock_seconds(CLOCK_MONOTONIC);
}

/* table.c: the jobs in memory, and who watches them. */
struct user *jobs_user(struct jobs *jobs, uid_t uid);
struct job *jobs_find(struct jobs *jobs, int64_t id);
/* NULL if the job has, or is being given, a final state. */
struct job *jobs_find_open(struct jobs *jobs, int64_t id);
/* The new job has one gate, for the caller to open. */
struct job *job_create(struct crew *crew, const struct job_row *row);
/* Takes the fields that an edit can change. */
void job_take_row(struct job *job, struct crew *crew, const struct job_row *row);
void job_set_state(struct job *job, enum job_state state);
void job_notify(struct job *job, const char *record);
bool job_wants_record(const struct job *job, bool for_watchers);
void job_announce(const struct job *job, const struct buffer *record);
/* Its end is stored, or it never was: it is freed, at once or when its watchers have gone. */
void job_retire(struct job *job, const char *record);

/* due.c: waiting for a time. */
int due_init(struct jobs *jobs);
/* NAN, or a time that has passed, only clears it. */
void job_set_due(struct job *job, double due_at, bool by_wall_clock);
double job_seconds_until_due(const struct job *job);

/* life.c: changes of state. A hand that is given is settled once the change is stored. */
void job_save(struct job *job, double started_at, struct hand *hand);
void job_advance(struct job *job);
void job_open_gate(struct job *job);
void job_withdraw(struct job *job);
/* Ends a job that is not running. Takes the error, which may be NULL. */
void job_end(struct job *job, enum job_state state, char *error);
/* Records an attempt's outcome, which it takes, and retries the job if it asked for that. */
void job_conclude(struct job *job, struct outcome *outcome, struct hand *hand);

/* needs.c: dependencies. */
void needs_link(struct jobs *jobs, const struct rows *rows);
void needs_drop(struct job *job);
/* Tells the job's dependents that it has ended. */
void needs_resolve(struct job *parent);
/* How many jobs it waits for, and one of them. */
size_t needs_count(const struct job *job, int64_t *example);

/* crew.c: pools. */
struct crew *crew_find(const struct jobs *jobs, const char *name);
struct crew *crew_new(struct jobs *jobs, struct config *config, const struct pool_config *settings);
void crew_apply_pause(struct crew *crew);
void crew_report_fault(struct crew *crew, const char *cause);
void crew_clear_fault(struct crew *crew);

/* hand.c: workers. */
extern const struct pool_hooks hand_pool_hooks;
struct hand *hand_of(const struct job *job);
/* Starts the job in its seat, if both are ready. */
void hand_try_start(struct hand *hand);
int hand_adopt(struct job *job, const struct runner_handle *link, const struct note *started);

/* admit.c */
void admit_blocked(void *data);
bool crew_accepts(const struct crew *crew, const struct caller *caller, bool payload,
                  struct refusal *refusal);
bool jobs_within_quota(struct jobs *jobs, uid_t uid, size_t new_needs, struct refusal *refusal);
bool jobs_needs_fit(struct jobs *jobs, uid_t uid, size_t new_needs, struct refusal *refusal);
/* The time for which the spec asks, or NAN. */
double spec_due_at(const struct spec *spec, double now);

/* load.c: stored jobs, brought into memory. They stay gated until the second call. */
void jobs_load(struct jobs *jobs, const struct rows *rows);
void jobs_open_gates(struct jobs *jobs, const struct rows *rows);
/* Adds a pool that is no longer in the config, from the settings that the store kept. */
void jobs_load_removed_pool(struct jobs *jobs, const char *name, const struct buffer *settings);

/* purge.c */
void purge_expired(struct jobs *jobs);
void purge_one(struct jobs *jobs, int64_t id);
void purge_answer_file(struct jobs *jobs, int64_t id, uint32_t attempt);
