/*
 * The unfinished jobs and the pools that run them. Only the event loop calls this. Who may see or
 * change which job is the caller's to check.
 */
#pragma once

#include "config/config.h"
#include "jobs/stats.h"
#include "pool/adaptive.h"
#include "pool/pool.h"
#include "store/filter.h"
#include "wire/order.h"
#include "wire/refusal.h"
#include "wire/state.h"
#include "worker/context.h"

struct jobs;

/* Takes over the store's unfinished jobs and their runners, and starts work. */
int jobs_start(const struct worker_context *context, struct config *config,
               struct progress_hook progress, struct jobs **result, char **why);
void jobs_configure(struct jobs *jobs, struct config *config);
const struct config *jobs_config(const struct jobs *jobs);
void jobs_tick(struct jobs *jobs);
/* Starts nothing more. It may be called again with a quicker way. */
void jobs_stop(struct jobs *jobs, enum on_stop how);

enum stop_progress {
    STOP_JOBS_RUNNING,
    STOP_TIDYING, /* all that matters is stored, or cannot be; workers are still ending */
    STOP_COMPLETE,
};

/* Call until it is complete. */
enum stop_progress jobs_continue_stop(struct jobs *jobs);

/* Each tells whether it changed the job. The change is stored once a barrier has passed. */
bool jobs_cancel(struct jobs *jobs, int64_t id);
bool jobs_hold(struct jobs *jobs, int64_t id);
bool jobs_release(struct jobs *jobs, int64_t id, struct refusal *refusal);
bool jobs_signal(struct jobs *jobs, int64_t id, int signal, struct refusal *refusal);
/* Passes keys, or a new size if it has rows, to the terminal of a job that is running. */
bool jobs_type(struct jobs *jobs, int64_t id, const struct buffer *keys, struct window window,
               struct refusal *refusal);
/* Has each handler of the pool replaced between jobs; or of all pools, if it is NULL. */
bool jobs_restart(struct jobs *jobs, const char *pool, struct refusal *refusal);

/*
 * Gives a batch hooks. `fields` are job fields, and the hooks run once no job with the label is
 * unfinished and `submitter` has said that it is complete, or has gone. NULL fields say so.
 */
bool jobs_hook_batch(struct jobs *jobs, const struct caller *caller, const void *submitter,
                     const char *label, const json_t *fields, struct refusal *refusal);
void jobs_submitter_gone(struct jobs *jobs, const void *submitter);

/* At most so many of the user's jobs with the label run at once; 0 is any number. It is stored. */
bool jobs_limit(struct jobs *jobs, uid_t uid, const char *label, size_t most, bool for_batch,
                struct refusal *refusal);

/* Gives false if there is no such pool. */
bool jobs_pause(struct jobs *jobs, const char *pool, bool paused);

struct explanation {
    char *reason;       /* why the job is not running yet, for the caller to free; or NULL */
    double expected_at; /* when the resources that it waits for should be free, or INFINITY */
};

/* It names no job that the viewer, who may be ANY_USER, cannot see. */
struct explanation jobs_explain(struct jobs *jobs, int64_t id, int64_t viewer);

/* Whether a queued job waits for more than a worker: for resources, a limit or a throttle. */
bool jobs_is_constrained(struct jobs *jobs, int64_t id);

struct job_view {
    enum job_state state; /* final only once the store has that */
    uint32_t attempt;
    bool has_output;
    bool uneventful;    /* it has just succeeded, and nothing was dropped or killed */
    const char *result; /* then its handler's, if it has one */
};

/* Gives false unless the job is unfinished. */
bool jobs_view(struct jobs *jobs, int64_t id, struct job_view *view);

/* A job that is watched is not deleted, even after it has finished. */
struct watcher {
    LIST_ENTRY(watcher) link;
    struct job *job;
    /* On new output, a new attempt, and the end. It may unwatch itself, but no other. */
    void (*notify)(struct watcher *watcher, struct job_view view, const char *record);
    bool wants_record; /* the end's, if that can be had without another read */
    bool is_brief;     /* but not if the job was uneventful */
};

/* Tells whether the job is unfinished. A finished one is kept all the same. */
bool jobs_watch(struct jobs *jobs, int64_t id, struct watcher *watcher);
void jobs_unwatch(struct watcher *watcher);

/* The jobs that end while it is open, with their states. Its owner frees `ended`. */
struct end_log {
    LIST_ENTRY(end_log) link;
    struct matches ended; /* sorted, once it is closed */
    bool open;
};

void jobs_log_ends(struct jobs *jobs, struct end_log *log);
void end_log_close(struct end_log *log);

struct observer {
    void *data;
    bool (*wants_records)(void *data);
    void (*job_changed)(void *data, uid_t owner, const char *record);
    void (*pool_resized)(void *data, const char *pool, enum resize_reason reason, unsigned from,
                         unsigned to);
};

void jobs_observe(struct jobs *jobs, const struct observer *observer);

struct pool_report {
    const struct pool_config *config;
    struct pool_counts counts;
    size_t waiting;
    bool paused;
    bool removed;         /* it has left the config, and is finishing its jobs */
    const char *fault;    /* why it cannot start jobs, or NULL */
    const char *overload; /* why it will not, or NULL */
    const struct pool_stats *stats;
    const struct adaptive *adaptive; /* if that is its policy */
};

/* As `resources` in `status`. */
json_t *jobs_report_resources(const struct jobs *jobs, int64_t viewer);
size_t jobs_worker_count(const struct jobs *jobs);
/* The caller frees the array, which holds until the loop next runs. */
size_t jobs_report(const struct jobs *jobs, struct pool_report **reports);
