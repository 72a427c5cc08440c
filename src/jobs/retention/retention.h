/* Who watches a job, and how long it is kept once it has finished. Only the event loop calls this.
 */
#pragma once

#include "jobs/registry/registry.h"
#include "jobs/revision.h"
#include "worker/context.h"

/* A little longer than tpool waits for a daemon to come back. */
#define CLIENTS_RETURN_WITHIN 130.0

struct job_view {
    enum job_state state; /* final only once the store has that */
    uint32_t attempt;
    bool has_output, clean_success;
    const char *result; /* then its handler's, if it has one */
};

/* A job that is watched is not deleted, even after it has finished. */
struct watcher {
    LIST_ENTRY(watcher) link;
    struct job *job;
    /* On new output, a new attempt, and the end. It may unwatch itself, but no other. */
    void (*notify)(struct watcher *watcher, struct job_view view, const char *record);
    void (*progressed)(struct watcher *watcher, const char *progress); /* or NULL */
    int64_t within; /* the running job whose process it is, or 0 */
    bool has_deadline;
    bool is_caller, awaits_turn; /* of a foreground job */
    bool follows;                /* it is to get all the output */
    bool wants_record;           /* the end's, if that can be had without another read */
    bool is_brief;               /* but not after a clean success */
};

/* The jobs that end while it is open, with their states. Its owner frees `ended`. */
struct end_log {
    LIST_ENTRY(end_log) link;
    struct matches ended; /* sorted, once it is closed */
    bool open;
};

/* `truncate` is called for a running job whose user has too much output. */
FRESH struct retention *retention_new(struct registry *registry,
                                      const struct worker_context *context,
                                      void (*truncate)(struct job *job));

/* Gives false unless the job is unfinished. */
bool retention_view(struct retention *retention, int64_t id, struct job_view *view);
/* Tells whether the job is unfinished. A finished one is kept all the same. */
bool retention_watch(struct retention *retention, int64_t id, struct watcher *watcher);
void retention_unwatch(struct retention *retention, struct watcher *watcher);
void retention_log_ends(struct retention *retention, struct end_log *log);
void end_log_close(struct end_log *log);

void job_notify(struct job *job, const char *record, const char *result);
bool job_watchers_want_record(const struct job *job);
/* Its end is stored, or it never was: it is freed, at once or when its watchers have gone. */
void retention_retire(struct retention *retention, struct job *job, const char *record,
                      const char *result);

/* Deletes finished jobs and their output, a few at a time. */
void retention_clean(struct retention *retention, struct revision *revision,
                     const struct matches *matches);
/* Deletes what is past the limits. Submitters of jobs above `answered` have had no chance to watch.
 */
void retention_expire(struct retention *retention, const struct daemon_config *config,
                      const struct sched *sched, int64_t answered);
void retention_stop(struct retention *retention);
void retention_delete_answer(struct retention *retention, int64_t id, uint32_t attempt);
