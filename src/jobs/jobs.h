/*
 * The unfinished jobs and the pools that run them: starting and stopping the five modules, and what
 * needs several of them. Only the event loop calls this. Who may see or change which job is the
 * caller's to check.
 */
#pragma once

#include "jobs/admission/admission.h"
#include "jobs/dispatch/pools.h"
#include "jobs/observer.h"
#include "jobs/retention/retention.h"
#include "store/ledger.h"

/* Takes over the store's unfinished jobs and their runners, and starts work. */
int jobs_start(const struct worker_context *context, struct config *config,
               struct progress_hook progress, struct jobs **result, char **why);
void jobs_configure(struct jobs *jobs, struct config *config);
void jobs_tick(struct jobs *jobs);
void jobs_observe(struct jobs *jobs, struct observer observer);

struct admission *jobs_admission(const struct jobs *jobs);
struct dispatch *jobs_dispatch(const struct jobs *jobs);
struct retention *jobs_retention(const struct jobs *jobs);
/* NULL unless it is unfinished. */
struct job *jobs_find(const struct jobs *jobs, int64_t id);
/* Adds the job, and those that cannot end before it has, since they depend on it or wait for it. */
void jobs_list_waiters(const struct jobs *jobs, int64_t id, struct ids *waiters);
/* Adds what each running job has used so far. */
void jobs_measure(const struct jobs *jobs, struct ledger_query *query);
/* Starts nothing more. It may be called again with a quicker way. */
void jobs_stop(struct jobs *jobs, enum on_stop how);

enum stop_progress {
    STOP_JOBS_RUNNING,
    STOP_JOBS_WAITING, /* each that runs waits for another job, and none is going to start */
    STOP_TIDYING,      /* all that matters is stored, or cannot be; workers are still ending */
    STOP_COMPLETE,
};

/* Call until it is complete. */
enum stop_progress jobs_continue_stop(struct jobs *jobs);
/* Whether no job has been left running, and the store has all results. */
bool jobs_all_stored(struct jobs *jobs);

/* Each tells whether it changed the job, which is unfinished. The change is stored once a barrier
 * has passed. */
typedef bool job_action(struct jobs *jobs, struct job *job, const struct caller *caller,
                        struct refusal *refusal);
job_action job_cancel, job_hold, job_release, job_requeue;
bool job_signal(struct jobs *jobs, struct job *job, const struct caller *caller, int signal,
                struct refusal *refusal);
/* Refuses a job that waits in a cluster's queue. */
bool job_is_still_here(const struct job *job, struct refusal *refusal);
/* Requeues a job that has a worker, for the daemon's own reasons. */
void job_displace(struct jobs *jobs, struct job *job, enum interrupt_cause cause);
/* Requeues the running jobs, if the time of a drain that asks for that has come. */
void jobs_enforce_drain(struct jobs *jobs);
/* Passes keys, or a new size if it has rows, to the terminal of a job that is running. */
bool jobs_type(struct jobs *jobs, int64_t id, const struct buffer *keys, struct window window,
               struct refusal *refusal);
/* As retention_watch(), and tells the scheduler if a running job waits for this one. */
bool jobs_watch(struct jobs *jobs, int64_t id, struct watcher *watcher);

/* The causes for which jobs that the viewer may see cannot start; see stalls.h. */
json_t *jobs_report_stalls(struct jobs *jobs, const struct caller *viewer);
/* How many of the user's jobs were lost when the machine went down. It tells of each only once. */
size_t jobs_take_cut_off(struct jobs *jobs, uid_t uid);
