/* A job in memory, and what it shares with others. Only the event loop touches these. */
#pragma once

#include "config/config.h"
#include "jobs/registry/phase.h"
#include "sched/sched.h"
#include "store/filter.h"
#include "store/hooks.h"

struct user {
    struct sched_user sched;
    uid_t uid;
    char *name;          /* NULL if there is none; else it never changes */
    struct caller owner; /* with the groups of their latest job */
    bool has_new_groups; /* since their caps were set */
    size_t unfinished;   /* jobs, and batches whose hooks are still to run */
    size_t dependencies, limits, batches;
    struct task_limit hook_limits[2]; /* for the user's own hooks, and for their pools' */
    size_t cut_off; /* so many jobs were lost with the machine, and they have not been told */
    struct vetting *vetting; /* while their account is being looked up */
};

struct job_label {
    RB_ENTRY(job_label) link;
    struct task_limit limit;
    bool for_batch;    /* the limit is a batch's own */
    bool by_admin;     /* the admin has set it, so its user cannot */
    size_t references; /* one for each template */
    size_t unfinished;
    struct batch *batch; /* if it has hooks */
    LIST_HEAD(, gate) gates;
    struct user *user;
    char text[];
};

/* All about a job that scheduling needs and that the jobs of a batch have in common. */
struct job_template {
    struct task_shape shape; /* its first `label_count` limits are those of its labels */
    RB_ENTRY(job_template) link;
    size_t references, label_count;
    struct buffer key;
    struct user *user;
    struct caller owner;
    uint64_t fields; /* a bit for each that it has */
    bool has_terminal, is_foreground;
    bool may_run_again; /* it has said so in some way other than by its retries */
    int64_t retries;    /* or -1 for the pool's */
    double retry_delay;
    int64_t first_id; /* of the jobs that were submitted with it, or 0 */
};

/* A pool's jobs. Dispatch embeds it. */
struct job_queue {
    struct sched_pool sched;
    size_t loaded; /* up to and with PHASE_ENDING */
    size_t unfinished, waiting, running;
};

/* There may be a million of these, so all that scheduling does not need stays in the store. */
struct job {
    struct task task;
    RB_ENTRY(job) by_id;
    LIST_HEAD(, watcher) watchers;
    LIST_HEAD(, dependency) dependencies, dependents;
    struct gate *gate;         /* if it waits for a label */
    struct due *due;           /* while it waits for a time */
    struct stall *stall;       /* while it waits for its directory or its account */
    struct write *start_write; /* the write that says that it has started, until that is stored */
    uint32_t attempt, retried;
    uint16_t uncommitted; /* so many writes must be stored before it moves on */
    uint8_t phase;        /* only job_apply() changes it; it runs ahead of the store */
    uint8_t final_state;  /* from PHASE_ENDING on */
    uint8_t held;         /* an enum hold */
    uint8_t interruption; /* while it runs */
    bool has_output : 1, wait_counted : 1;
    bool is_followed : 1;   /* a client is to get all of its output */
    bool lacks_caller : 1;  /* it is a foreground job, and no client is ready for its turn */
    bool is_pending : 1;    /* while it runs: a cluster has yet to start it */
    bool clean_success : 1; /* it has succeeded, and no output was dropped */
};

static inline struct job *job_of_task(struct task *task)
{
    return task ? CONTAINER_OF(task, struct job, task) : NULL;
}

static inline struct job_template *job_template(const struct job *job)
{
    return CONTAINER_OF(job->task.shape, struct job_template, shape);
}

/* To its user, a job in a cluster's queue is queued. */
static inline bool job_is_pending(const struct job *job)
{
    return job->phase == PHASE_RUNNING && job->is_pending;
}

static inline enum job_state job_state_of(const struct job *job)
{
    return job_is_pending(job) ? JOB_QUEUED : phase_state(job->phase);
}

static inline struct job_label *template_label(const struct job_template *template, size_t index)
{
    return CONTAINER_OF(template->shape.limits[index], struct job_label, limit);
}

#define job_has(job, id) ((job_template(job)->fields & FIELD_BIT(id)) != 0)
