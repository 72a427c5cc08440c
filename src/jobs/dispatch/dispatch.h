/*
 * Pools, their workers, and the one place where the scheduler is run. Events change state and make
 * the dispatcher due; it then gives workers to jobs. Only the event loop calls this.
 */
#pragma once

#include "jobs/registry/registry.h"
#include "worker/worker.h"

struct dispatch;
struct job_pool;

/* None of them but `rested` may call dispatch_offer() or dispatch_settle(). */
struct dispatch_hooks {
    /* The job has a worker, or its worker may now be able to take it. */
    void (*assigned)(void *data, struct job *job);
    /* The job's worker cannot take it, for that cause. The hook withdraws the job with it. */
    void (*turned_back)(void *data, struct job *job, const char *fault);
    /* The job has to give way. It may be told so again until it has. */
    void (*preempted)(void *data, struct job *job);
    /* The queued job can never start. The hook takes the error, and withdraws the job. */
    void (*deadlocked)(void *data, struct job *job, char *error);
    /* The hook takes the outcome, withdraws the job, and settles the worker once it is stored. */
    void (*ended)(void *data, struct job *job, enum ending ending, struct outcome *outcome);
    /* `progress` is JSON from its handler; or NULL, if there is more output. */
    void (*has_news)(void *data, struct job *job, const struct note *note);
    /* The dispatcher has run, so there may be room for more jobs. */
    void (*rested)(void *data);
    void (*resized)(void *data, const char *pool, enum resize_reason reason, unsigned from,
                    unsigned to);
};

/* It starts nothing until dispatch_configure(). */
int dispatch_new(struct registry *registry, struct sched *sched,
                 const struct worker_context *context, struct config *config,
                 const struct dispatch_hooks *hooks, void *data, struct dispatch **result);
/* Reads what the store has of pools, limits, usage and estimates. */
void dispatch_load(struct dispatch *dispatch, struct db *db);

void dispatch_enqueue(struct dispatch *dispatch, struct job *job);
/* After dispatch_settle(), queues a new job and has the policy decide at once. Gives false, with
 * the job withdrawn, if it gets no worker and finds no room in the queue, or if it `must_start`. */
bool dispatch_offer(struct dispatch *dispatch, struct job *job, bool must_start);
/* Takes it out of the queue, or from its worker; it may be in neither. `fault`, if it is given, is
 * why that worker cannot work. */
void dispatch_withdraw(struct dispatch *dispatch, struct job *job, const char *fault);
/* Lets a queued job borrow from one that has a worker, or fails it if the two can never run
 * together. Tells whether it has left the queue. */
bool dispatch_join(struct dispatch *dispatch, struct job *job, const struct job *running);
/* The first makes it due. The second runs it now if it is, for whoever needs its decisions. */
void dispatch_wake(struct dispatch *dispatch);
void dispatch_settle(struct dispatch *dispatch);

/* Has the job's worker run it, unless that has to wait for the store. */
bool dispatch_start(struct job *job);
/* For a job that an earlier daemon started. */
int dispatch_adopt(struct job *job, const struct runner_handle *runner, const struct note *started);
/* For a job that has a worker. A runner that is too old for that keeps its own. */
void dispatch_set_timeout(struct job *job, double timeout);
/* Whether its owner may give it that timeout, which must delay no promised job and pass no drain.
 */
bool dispatch_may_prolong(const struct job *job, double timeout, struct refusal *refusal);
/* Learns from an attempt's outcome, and tells whether the job should have more memory. */
bool dispatch_learn(const struct job *job, const struct outcome *outcome);

/* NULL if it has none. */
struct worker *job_worker(const struct job *job);
/* What its worker holds, as in struct assignment, for the caller to free; or NULL. */
char *job_holding(const struct job *job);
/* The running job to which the process belongs, or 0. */
int64_t dispatch_job_of_process(const struct dispatch *dispatch, pid_t pid);
