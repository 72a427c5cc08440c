/* Taking in a new job. Only the event loop calls this. */
#pragma once

#include "jobs/claim.h"
#include "jobs/jobs.h"
#include "wire/refusal.h"
#include "wire/spec.h"

enum admission {
    ADMISSION_REFUSED,
    ADMISSION_BLOCKED,   /* until there is room, which may never be; it can be withdrawn */
    ADMISSION_ASKING,    /* until a lookup is answered; it cannot */
    ADMISSION_DUPLICATE, /* `id` may have its key; see jobs_disown() */
    ADMISSION_STORING,
};

/* The submitter owns it, and keeps it until it is refused, withdrawn or `stored`. */
struct submission {
    const struct caller *caller;
    struct spec spec;
    bool key_is_new; /* so the store need not be asked */
    /* Call jobs_submit() again, or drop it. */
    void (*unblocked)(struct submission *submission);
    /* The job is on disk, unless there is a refusal. */
    void (*stored)(struct submission *submission);

    struct refusal refusal;
    int64_t id;
    enum job_state state;
    int64_t evicted; /* the job that had to make room, or 0 */
    bool duplicate_of_unique;

    /* The rest is this module's. */
    TAILQ_ENTRY(submission) link;
    struct claim *claims[2]; /* of its `key` and its `unique` */
    struct claim_waiter waiter;
    struct job_pool *blocked_on;
    bool has_turn;
};

/* Asks the store about its keys, ahead of its turn. */
void jobs_prepare(struct jobs *jobs, struct submission *submission);
/* Decides now, and reserves the job's worker or its place in the queue while the store commits. */
enum admission jobs_submit(struct jobs *jobs, struct submission *submission);
/* The duplicate has turned out to be gone, or finished where it had to be unfinished. */
void jobs_disown(struct submission *submission);
/* Withdraws it if it is blocked, and frees what it holds. */
void submission_free(struct submission *submission);
