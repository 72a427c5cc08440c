/* Finding stored jobs. For a reader's thread, or for the loop before it runs. */
#pragma once

#include "base/buffer.h"
#include "store/db.h"
#include "store/filter.h"
#include "wire/lesson.h"
#include "wire/state.h"

/* Adds to the matches. */
void search_jobs(struct db *db, const struct filter *filter, struct matches *matches);
/* The first of the filter's ids that its user has no job with, or 0. */
int64_t search_missing_id(struct db *db, const struct filter *filter);
/* Whether the filter names a pool that is not, and that no job has been, in use. */
bool search_missing_pool(struct db *db, const struct filter *filter);

/* Adds the jobs that were skipped because of any of the matches, and sorts all by id. */
void search_skipped(struct db *db, struct matches *matches);

/* The job that has this `key`, or the unfinished one that has this `unique`, or 0. */
int64_t search_key(struct db *db, uint32_t uid, const char *key, bool unique);

struct user_bytes {
    uint32_t uid;
    int64_t bytes;
};

struct retention {
    double finished_before;
    int64_t max_finished;
    int64_t max_input;
    int64_t max_output;
    const struct user_bytes *running; /* the output of attempts that are going on */
    size_t running_count;
};

/* Adds some of the oldest jobs that are past the limits: to delete, and to delete the output of. */
void search_expired(struct db *db, const struct retention *limits, struct matches *jobs,
                    struct matches *outputs);

/* What a new daemon takes over, beside the unfinished jobs. */
int64_t search_last_id(struct db *db);
/* Adds a uint32_t for each user who has ever had a job. */
void search_users(struct db *db, struct buffer *uids);
/* Oldest first, for the caller to free. */
size_t search_lessons(struct db *db, struct lesson **lessons);
struct stored_limit {
    uint32_t uid;
    char *label;
    size_t most;
    bool for_batch;
};
/* All limits; or only those of batches that have no job left and began before `over_before`. The
 * caller frees all. */
size_t search_limits(struct db *db, double over_before, struct stored_limit **limits);
bool search_same_boot(struct db *db, const char *boot_id);
/* Adds the pool's stored settings, and tells whether it is paused. */
bool search_pool(struct db *db, const char *name, struct buffer *settings);
