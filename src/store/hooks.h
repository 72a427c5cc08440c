/* Storing hooks' jobs, and the hooks of batches that have not ended. For the writer's thread. */
#pragma once

#include "store/rows.h"

enum hook_kind {
    HOOK_ON_FINISH,
    HOOK_ON_FAILURE,
    HOOK_KINDS,
};

/* The ids are set aside on the loop, so that they follow the order of the writes. */
struct hook_plan {
    int64_t first_id;
    struct buffer commands; /* strings: each is a stored `command` */
};

/* Call in the transaction that stores the subject's end. Both add the new jobs to the rows. */
void hooks_insert_for_job(struct db *db, int64_t subject, const struct hook_plan *plan,
                          struct rows *rows);
/* Forgets the batch's hooks, and makes a job of each that is due. `ids` has one for each that it
 * has. */
void hooks_insert_for_batch(struct db *db, uint32_t uid, const char *label,
                            const int64_t ids[HOOK_KINDS], struct rows *rows);

struct stored_batch {
    uint32_t uid, gid;
    char *label;
    char *groups; /* as in FIELD_GROUPS, or NULL */
    char *fields; /* JSON; NULL to store only that it is complete */
    bool has[HOOK_KINDS];
    bool complete; /* all its jobs have been submitted */
};

void stored_batch_free(struct stored_batch *batch);
void hooks_store_batch(struct db *db, const struct stored_batch *batch);
/* For the start. It leaves out the groups and the fields. */
size_t hooks_find_batches(struct db *db, struct stored_batch **batches);
