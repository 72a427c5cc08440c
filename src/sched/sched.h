/*
 * Picks which task starts next, out of those that ask for resources: by fair share, with backfill.
 * It has no clock, lock or I/O, so the daemon, `tpool tune` and the replay of logs all call it.
 * tpoold-resources(7) has its rules.
 */
#pragma once

#include "sched/backlog.h"

/* What a task, or a handler's worker, holds. */
struct grant {
    TAILQ_ENTRY(grant) link;
    struct task *task; /* the host may clear it, if it gives the grant to something else */
    struct kept_lesson *user, *lesson;
    double share;
    double started_at, run_time, timeout; /* the last two are INFINITY if they are not known */
    bool lasting;                         /* the host sets it if there is no end to wait for */
    bool leaving;                         /* and this, if it is about to be given back */
    struct request request;
    struct demand demands[];
};

/* What the host has to say about a task, resources apart. */
enum readiness {
    READY,
    READY_BUT_FOR_WORKER,
    NOT_READY, /* it should hold up nobody */
};

struct sched {
    struct budget budget;
    struct lessons lessons;
    struct backlog backlog;
    TAILQ_HEAD(, grant) grants;
    size_t grant_count;
    uint64_t choices, starts;
    /* A task that has a promise should get the next worker. */
    enum readiness (*readiness)(void *host, struct task *task, bool has_promise);
    void *host;
};

void sched_init(struct sched *sched, enum readiness (*readiness)(void *, struct task *, bool),
                void *host);
/* Its tasks must have been removed, and its grants released. */
void sched_free(struct sched *sched);

/* Takes the task that should start now out of the backlog, and gives its grant; or NULL. */
struct grant *sched_next(struct sched *sched, double now);
/* For a task that is running already. The request has its devices, and its memory even if that is
 * `auto`. */
struct grant *sched_adopt(struct sched *sched, struct task *task,
                          const struct description *description, const struct request *granted,
                          double started_at, double now);
/* `peak` is 0 if it says nothing about like jobs. */
void sched_learn(struct sched *sched, const struct grant *grant, double seconds, double peak,
                 double now);
void sched_release(struct sched *sched, struct grant *grant, double now);

/* Whether a task other than `except` waits for something that the grant holds. */
bool sched_is_wanted(struct sched *sched, const struct grant *grant, const struct task *except);

struct outlook {
    const struct request *request;
    bool is_first;  /* so others are kept from delaying it */
    double fits_at; /* when running jobs are expected to have left room for it, or INFINITY */
};

/* For a task in the backlog. */
struct outlook sched_outlook(struct sched *sched, const struct task *task, double now);
