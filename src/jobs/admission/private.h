/* Admission's own state. */
#pragma once

#include "jobs/admission/admission.h"
#include "jobs/admission/check.h"
#include "jobs/life.h"

TAILQ_HEAD(submissions, submission);

struct admission {
    struct jobs *jobs;
    RB_HEAD(claim_tree, claim) claims;
    struct submissions blocked, awaiting_gpus;
    LIST_HEAD(, batch) batches;
    struct loop *loop;
    struct thread *lookups;
    bool has_vetted_admin;
    int64_t last_answered_id;
};

/*
 * claim.c: which job has a `key` or a `unique`. Submissions with the same one share a claim from
 * when they are read until they are committed. So the store is asked once, ahead of their turn, and
 * a job that it does not have yet is still found.
 */
struct claim {
    bool known;    /* the store has answered */
    char *failure; /* or could not */
    int64_t job;   /* 0 if there is none; a submission that makes one sets it */
    struct submissions waiting;

    RB_ENTRY(claim) link;
    struct admission *admission;
    unsigned references;
    struct read read;
    uid_t uid;
    bool unique;
    char *text;
};

FRESH struct claim *claim_get(struct admission *admission, uid_t uid, const char *text,
                              bool unique);
void claim_put(struct claim *claim);
/* Unblocks each, and empties the list. */
void submissions_unblock(struct submissions *waiting);

/* judgement.c: whether the submission's item keeps its job. */
void judgement_begin(struct admission *admission, struct submission *submission);
/* Whether it has its verdict, or a refusal. If not, it is unblocked once it has. */
bool judgement_is_in(struct submission *submission);
void judgement_abandon(struct submission *submission);

/* vetting.c */
void names_load(struct admission *admission, struct db *db);

/* batches.c: their hooks are to run once their jobs have finished. Frees the list. */
void batches_take(struct admission *admission, struct stored_batches *stored);
