/* Finding stored jobs. For a reader's thread, or for the loop before it runs. */
#pragma once

#include "base/buffer.h"
#include "store/db.h"
#include "store/filter.h"
#include "wire/state.h"

/* Adds to the matches. */
void search_jobs(struct db *db, const struct filter *filter, struct matches *matches);
/* The first of the filter's ids that its user has no job with, or 0. */
int64_t search_missing_id(struct db *db, const struct filter *filter);
/* Whether the filter names a pool that is not, and that no job has been, in use. */
bool search_missing_pool(struct db *db, const struct filter *filter);
/* Whether the filter names a user who has never had a job, or who is not its `uid`. */
bool search_missing_user(struct db *db, const struct filter *filter);
/* How many jobs are unfinished that the sorted matches submitted, or that those did in turn. */
int64_t search_descendants(struct db *db, const struct matches *matches);

/* Adds the jobs that were skipped because of any of the matches, and sorts all by id. */
void search_skipped(struct db *db, struct matches *matches);

/* How far a user's jobs with a label have got, up to an id. */
struct label_progress {
    int64_t last_unfinished; /* or 0 */
    struct match failure;    /* one that has not succeeded; its id is 0 if there is none */
    bool is_replaced;        /* that one has been, by a job past the id */
};

struct label_progress search_label(struct db *db, uint32_t uid, const char *label, int64_t last_id);
/* Whether an unfinished job, or one that is retried, would lose a label that the admin has limited.
 */
bool search_leaves_admins_limit(struct db *db, int64_t id, bool is_retried, const char *new_labels);

/* The job that has this `key`, or the unfinished one that has this `unique`, or 0. */
int64_t search_key(struct db *db, uint32_t uid, const char *key, bool unique);

struct account_totals {
    int64_t unfinished; /* jobs, and batches whose hooks are still to run */
    int64_t input;
};

struct account_totals search_account(struct db *db, uint32_t uid);

struct user_bytes {
    uint32_t uid;
    int64_t bytes;
};

struct expiry {
    double finished_before;
    int64_t max_finished;
    int64_t max_input;
    int64_t max_output;
    const struct user_bytes *running; /* the output of attempts that are going on */
    size_t running_count;
};

/* Adds some of the oldest jobs that are past the limits: to delete, and to delete the output of. */
void search_expired(struct db *db, const struct expiry *limits, struct ids *jobs,
                    struct ids *outputs);

/* What a new daemon takes over, beside the unfinished jobs. */
int64_t search_last_id(struct db *db);
bool search_same_boot(struct db *db, const char *boot_id);
