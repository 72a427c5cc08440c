/*
 * A worker: a thread that has jobs run by a runner, which it starts when it first needs one.
 * Only the event loop calls these functions, and the hooks are called on it.
 */
#pragma once

#include "wire/order.h"
#include "worker/assignment.h"
#include "worker/runner_handle.h"

struct worker;

struct worker_hooks {
    /* The hook takes the outcome, and calls worker_settle() once the store has it. */
    void (*ended)(void *owner, enum ending ending, struct outcome *outcome);
    /* Of more output, or of progress; or, as NOTE_USAGE, that a cluster has started the job. */
    void (*has_news)(void *owner, const struct note *note);
    /* `failure` is why the handler is not running, or NULL. */
    void (*warmed)(void *owner, const char *failure);
    /* worker_can_take() may have become true. */
    void (*ready)(void *owner);
    /* The worker has retired, and is freed. */
    void (*gone)(void *owner);
};

/* Until it has been started, free() undoes this. */
FRESH struct worker *worker_new(const struct worker_context *context, unsigned slot,
                                const struct worker_hooks *hooks, void *owner);
/* Makes its thread, which is named POOL/SLOT. If anything has waited for that, follow with
 * worker_proceed(). */
int worker_start(struct worker *worker, const char *pool);
void worker_proceed(struct worker *worker);

/* False while a new job would overwrite or remove notes that the store does not have yet. */
bool worker_can_take(const struct worker *worker);
/* Whether it will soon have to wait for the store. */
bool worker_needs_commit(const struct worker *worker);
/* The process that those of its job descend from, or 0 while there is none. */
pid_t worker_root_pid(const struct worker *worker);

void worker_run(struct worker *worker, const struct assignment *assignment);
/* Takes over a runner that is at work on the attempt in this note. */
void worker_adopt(struct worker *worker, const struct runner_handle *runner,
                  const struct note *started);
void worker_settle(struct worker *worker);

/* Starts the pool's handler if it is not running. Does nothing while the worker is occupied. */
void worker_warm(struct worker *worker, const struct assignment *assignment);

/* These are about the job in hand. The first gives the socket of a foreground job's turn to that
 * client; or -1 if there is none, or none left. */
int worker_give_turn(struct worker *worker, pid_t client);
void worker_truncate(struct worker *worker);
void worker_set_max_output(struct worker *worker, int64_t bytes);
/* With `warn`, a job that has a warning signal gets that first, and kill_grace to act on it. A
 * later cancel without `warn` cuts that time short. */
void worker_cancel(struct worker *worker, bool warn);
/* A runner of a released version cannot. It counts from the attempt's start, and may be INFINITY.
 */
bool worker_can_set_timeout(const struct worker *worker);
void worker_set_timeout(struct worker *worker, double timeout);
void worker_signal(struct worker *worker, int signal);
/* Gives false if the runner does not have the job yet, or is behind. */
bool worker_type(struct worker *worker, const struct buffer *keys, struct window window);
/* Adds the members that only a running job's record has, to an open JSON object. */
void worker_put_usage(struct worker *worker, struct buffer *out);
/* Its CPU time so far, and the memory that it has now. What is not known is NAN. */
void worker_measure(struct worker *worker, double *cpu_time, double *memory);
void worker_leave(struct worker *worker);

/* Ends the runner and the thread, once all its results are settled. */
void worker_retire(struct worker *worker);
