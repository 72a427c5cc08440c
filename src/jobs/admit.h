/* Taking in a new job. Only the event loop calls this. */
#pragma once

#include "jobs/jobs.h"
#include "jobs/refusal.h"
#include "store/changes.h"

/* The submitter owns it, and keeps it until it is refused, withdrawn or `stored`. */
struct submission {
    const struct caller *caller;
    struct spec spec;
    /* There may be room now: call jobs_submit() again, or drop it. */
    void (*unblocked)(struct submission *submission);
    /* The job is on disk, unless there is a refusal. */
    void (*stored)(struct submission *submission);

    struct refusal refusal;
    struct new_job job; /* its id and state */

    /* The rest is this module's. */
    struct write write;
    TAILQ_ENTRY(submission) link;
    struct jobs *jobs;
    struct crew *blocked_on;
    bool has_turn;
    int64_t victim;
    int64_t input_limit;
    bool wants_record;
    struct buffer record;
    struct rows rows;
};

enum admission {
    ADMISSION_REFUSED,
    ADMISSION_BLOCKED,
    ADMISSION_STORING,
};

/* Decides now, and reserves the job's worker or its place in the queue while the store commits. */
enum admission jobs_submit(struct jobs *jobs, struct submission *submission);
void jobs_withdraw(struct submission *submission);
