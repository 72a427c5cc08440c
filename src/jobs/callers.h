/*
 * The clients of foreground jobs. Such a job is in line only while a client is ready to run its
 * command, and is cancelled if that client goes first. Only the event loop calls this.
 */
#pragma once

#include "jobs/jobs.h"

/* The inodes of a command's standard input and output. Each is 0 unless it is a pipe. */
struct pipes {
    int64_t input, output;
};

/* Start from {0}. */
struct job_caller {
    LIST_ENTRY(job_caller) link;
    struct watcher *watcher; /* NULL unless it has arrived */
    struct pipes pipes;
};

/* The watcher is the owner's, and is now ready. It is notified when the job starts. */
void caller_arrive(struct jobs *jobs, struct job_caller *caller, struct watcher *watcher,
                   struct pipes pipes);
/* Gives the socket of wire/turn.h once the job has started, and otherwise -1. */
int caller_take_turn(struct job_caller *caller, pid_t client);
void caller_leave(struct jobs *jobs, struct job_caller *caller);
void callers_tick(struct jobs *jobs);
/* A job that runs would wait for ever for a queued one at the other end of its pipe, so it lends to
 * that. */
void callers_join_pipelines(struct jobs *jobs);
