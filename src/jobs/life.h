/*
 * How a job moves on, and how it ends. Memory changes first and the store follows, in the same
 * order. Nobody hears of a change, and nothing that depends on a result starts, until the store has
 * it. Only the event loop calls this.
 */
#pragma once

#include "jobs/observer.h"

#include "jobs/dispatch/pools.h"
#include "jobs/graph/graph.h"
#include "jobs/retention/retention.h"

/* The five modules, and what they have in common. */
struct jobs {
    struct registry *registry;
    struct graph *graph;
    struct retention *retention;
    struct dispatch *dispatch;
    struct admission *admission;

    struct store *store;
    struct sched sched;
    struct observer observer;
    struct deferred *check_batches; /* a label may have no unfinished job left */
    LIST_HEAD(, job_caller) callers;
    RB_HEAD(stall_tree, stall) stalls;
    struct ids absent;   /* foreground jobs whose callers may have gone */
    double absent_until; /* those have until then to find a new daemon, on CLOCK_MONOTONIC */
    bool recovered, stopping, leaving, has_left_jobs;
};

/* Takes the job as far as it can go now. */
void job_advance(struct jobs *jobs, struct job *job);
/* A write that it had to wait for is stored. */
void job_committed(struct jobs *jobs, struct job *job);
/* Stores how far an unfinished job has got. A worker that is given is settled once that is done. */
void job_save(struct jobs *jobs, struct job *job, double started_at, struct worker *worker);
/* Has its worker end the attempt, if it has one and the job has been told to end. */
void job_interrupt(struct job *job);
/* Keeps a foreground job from starting, unless a client is ready for its turn. */
void job_expect_caller(struct jobs *jobs, struct job *job);
/* Ends a job that is not running. Takes the error, which may be NULL. */
void job_end(struct jobs *jobs, struct job *job, enum job_state state, char *error);
/* Records an attempt's outcome, which it takes, and retries the job if it asked for that. */
void job_conclude(struct jobs *jobs, struct job *job, struct outcome *outcome,
                  struct worker *worker);
/* What came of the attempt that its worker had. */
void job_attempt_ended(struct jobs *jobs, struct job *job, enum ending ending,
                       struct outcome *outcome);

/* Brings in stored jobs, and frees the rows. `config` has their pools. */
void jobs_load(struct jobs *jobs, struct rows *rows, struct config *config);
/* Sets ids aside for the hooks of a job that ends in this state. There may be none. */
struct hook_plan job_plan_hooks(struct jobs *jobs, const struct job *job, enum job_state state);
bool jobs_are_observed(const struct jobs *jobs);
void job_announce(const struct jobs *jobs, const struct job *job, const struct buffer *record);
