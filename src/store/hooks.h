/* Storing hooks' jobs, and the hooks of batches that have not ended. For the writer's thread. */
#pragma once

#include "store/rows.h"

enum hook_kind {
    HOOK_ON_FINISH,
    HOOK_ON_FAILURE,
    HOOK_KINDS,
};

/* The hooks that one job's end is to make. Their ids are set aside on the loop, so that they follow
 * the order of the writes. */
struct hook_plan {
    int64_t first_id;
    bool own[HOOK_KINDS];
    char *of_pool[HOOK_KINDS]; /* shell text, or NULL */
};

/* Call in the transaction that stores the subject's end. It adds the new jobs to the rows. */
void hooks_insert_for_job(struct db *db, int64_t subject, const struct hook_plan *plan,
                          struct rows *rows);
void hook_plan_free(struct hook_plan *plan);

struct stored_batch {
    uint32_t uid, gid;
    char *label;
    const char *groups; /* as in FIELD_GROUPS, or NULL */
    const char *fields; /* JSON: the job fields that the hooks' jobs get */
    unsigned kinds;     /* a bit for each enum hook_kind */
    bool complete;      /* all its jobs have been submitted */
};

bool hooks_has_batch(struct db *db, uint32_t uid, const char *label);
void hooks_store_batch(struct db *db, const struct stored_batch *batch);
/* For the loop. */
void hooks_complete_batch(struct store *store, uint32_t uid, const char *label);
/* Makes a job of each hook that is due, with the ids from this one on. Gives false, and does
 * nothing, if a retry has brought one of the batch's jobs back. */
bool hooks_insert_for_batch(struct db *db, uint32_t uid, const char *label, int64_t id,
                            struct rows *rows);

struct stored_batches {
    struct stored_batch *items; /* without their groups and fields */
    size_t count;
};

/* The first adds all whose hooks are still to run. The second makes those of a job that is retried
 * run again, and adds them. */
void hooks_find_batches(struct db *db, struct stored_batches *batches);
void hooks_reopen_batches(struct db *db, int64_t job, struct stored_batches *batches);
void stored_batches_free(struct stored_batches *batches);
