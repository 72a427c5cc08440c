/*
 * What a worker's thread does: its talk with the runner. The thread owns an attempt while it has a
 * chore, and the loop between chores. Only the interruptions at the end are for both at once.
 */
#pragma once

#include <math.h>
#include <pthread.h>

#include "worker/compose.h"
#include "worker/worker.h"

struct interruption {
    bool cancel;
    bool warn_and_cancel; /* `cancel` overrides it */
    bool truncate;
    bool leave;
    int signal;
    double timeout; /* each of these is the new one, or 0 */
    int64_t max_output;
};

/* The runner's latest word on the job in hand. What is not known is 0, NAN, -1 or NULL. */
struct usage {
    pid_t pid;
    double cpu_time;
    int64_t memory;
    char *files[STREAM_COUNT]; /* as in struct outcome */
};

#define NO_USAGE ((struct usage){.cpu_time = NAN, .memory = -1})

struct attempt {
    struct composer composer;
    struct runner_handle runner;
    uint64_t sequence;
    bool is_in_cgroup;
    struct cgroup_settings cgroup; /* as the runner's has them */
    char *noted_holding;           /* what the runner's file says that it holds */
    bool spent;      /* the runner is dead, or an older daemon's: it gets no other job */
    int turn;        /* the runner's end of a foreground job's, or a negative errno */
    bool is_pending; /* as NOTE_PENDING */
    void (*has_news)(struct attempt *attempt, const struct note *note);

    /* What came of the attempt in hand. */
    enum ending ending;
    struct outcome outcome;

    _Atomic pid_t runner_pid; /* or 0 */
    _Atomic bool keys_wait;   /* as NOTE_KEYS_WAIT */

    pthread_mutex_t lock;        /* guards what follows */
    int live_control;            /* the socket, once the runner has the whole job; else -1 */
    struct interruption pending; /* it waits for that moment */
    struct usage usage;
};

void attempt_run(struct attempt *attempt);
void attempt_watch(struct attempt *attempt);
void attempt_warm(struct attempt *attempt);
void attempt_end(struct attempt *attempt);

/* For the loop. None of them blocks. */
void attempt_begin(struct attempt *attempt);
void attempt_interrupt(struct attempt *attempt, struct interruption interruption);
void attempt_put_usage(struct attempt *attempt, struct buffer *out);
void attempt_measure(struct attempt *attempt, double *cpu_time, double *memory);
bool attempt_type(struct attempt *attempt, const struct buffer *keys, struct window window);
