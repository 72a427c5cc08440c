/*
 * The clients of foreground jobs. Such a job is in line only while a client is ready to run its
 * command, and is cancelled if that client goes first. Only the event loop calls this.
 */
#pragma once

#include "jobs/jobs.h"

/* The watcher is the owner's, and is now ready. It is notified when the job starts. */
void caller_arrive(struct jobs *jobs, struct watcher *watcher);
/* Gives the socket of wire/turn.h once the job has started, and otherwise -1. */
int caller_take_turn(struct watcher *watcher, pid_t client);
void caller_leave(struct jobs *jobs, struct watcher *watcher);
void callers_tick(struct jobs *jobs);
