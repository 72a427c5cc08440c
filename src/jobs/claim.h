/*
 * Which job has a `key` or a `unique`. Submissions with the same one share a claim from when they
 * are read until they are committed. So the store is asked once, ahead of their turn, and a job
 * that it does not have yet is still found.
 */
#pragma once

#include <bsd/sys/tree.h>

#include "jobs/jobs.h"

struct claim_waiter {
    LIST_ENTRY(claim_waiter) link;
    void (*ready)(struct claim_waiter *waiter);
};

struct claim {
    bool known;    /* the store has answered */
    char *failure; /* or could not */
    int64_t job;   /* 0 if there is none; a submission that makes one sets it */

    RB_ENTRY(claim) link;
    struct jobs *jobs;
    unsigned references;
    LIST_HEAD(, claim_waiter) waiters;
    struct read read;
    uid_t uid;
    bool unique;
    char *text;
};

FRESH struct claim *claim_get(struct jobs *jobs, uid_t uid, const char *text, bool unique,
                              bool is_new);
void claim_put(struct claim *claim);
void claim_await(struct claim *claim, struct claim_waiter *waiter);
