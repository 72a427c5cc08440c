/*
 * The daemon's hold on one runner: its process, its journal and its socket in runners/. All of
 * this blocks, so it is for a worker's thread, or for the loop before it runs.
 */
#pragma once

#include "store/changes.h"
#include "wire/journal.h"
#include "worker/context.h"

struct runner_handle {
    char name[32]; /* empty if there is no runner */
    int control;   /* or -1 */
    pid_t child;   /* 0 if another daemon started it */
};

#define NO_RUNNER ((struct runner_handle){.control = -1})

int runner_start(const struct worker_context *context, struct runner_handle *runner, char **why);

/* Gives a runner, not yet connected, for each runner that an earlier daemon left. */
int runner_list(const struct worker_context *context, struct runner_handle **runners_left,
                size_t *count);
/*
 * Waits until the runner is known to be gone or to be at work, and reads its journal, which by
 * then has every job that it was sent. Only a runner at work is left connected.
 */
int runner_take_over(const struct worker_context *context, struct runner_handle *runner,
                     struct journal *journal);

/* Gives 0 if it cannot be told. */
pid_t runner_pid(const struct runner_handle *runner);
int runner_read_journal(const struct worker_context *context, const struct runner_handle *runner,
                        struct journal *journal);
/* What the runner's job or handler holds, as in struct assignment. Reading gives NULL if it is
 * nothing. */
int runner_write_holding(const struct worker_context *context, const struct runner_handle *runner,
                         const char *holding);
json_t *runner_read_holding(const struct worker_context *context,
                            const struct runner_handle *runner);
/* Ends the processes of the attempt that a dead runner left open. */
void runner_clear_orphans(const struct worker_context *context, const struct runner_handle *runner,
                          const struct note *started, bool just_now);
/* What a note says became of its attempt. One that only started is lost. */
struct outcome runner_outcome(const struct worker_context *context, const struct note *note);

/* Lets an idle runner go and removes its files. The store must have all that they say. */
void runner_remove(const struct worker_context *context, struct runner_handle *runner);

/* The last time at which a runner that is gone is known to have run, or 0. */
double runner_last_alive(const struct worker_context *context, const struct runner_handle *runner);
