/* Finding stored jobs. For a reader's thread, or for the loop before it runs. */
#pragma once

#include "base/buffer.h"
#include "store/db.h"
#include "wire/state.h"

#define ANY_USER ((int64_t)-1)

enum search_order {
    ORDER_BY_ID,
    ORDER_NEWEST,
    ORDER_LAST_FINISHED, /* finds only finished jobs */
};

/* A job must pass all of it. What is NULL or 0 lets every job pass, but for the uid. */
struct filter {
    int64_t uid;
    const char *ids; /* a JSON list */
    const char *pool;
    const char *label;
    unsigned states; /* a bit for each */
    int64_t except;
    int64_t after_id;
    enum search_order order;
    int64_t limit;
};

struct match {
    int64_t id;
    enum job_state state;
};

struct matches {
    struct match *items;
    size_t count;
};

/* Adds to the matches. */
void search_jobs(struct db *db, const struct filter *filter, struct matches *matches);
/* The first of the filter's ids that its user has no job with, or 0. */
int64_t search_missing_id(struct db *db, const struct filter *filter);
/* The job that has this `key`, or the unfinished one that has this `unique`, or 0. */
int64_t search_key(struct db *db, uint32_t uid, const char *key, bool unique);

struct retention {
    double finished_before;
    int64_t max_finished;
    int64_t max_input;
    int64_t max_output;
};

/* Adds some of the oldest jobs that are past the limits: to delete, and to delete the output of. */
void search_expired(struct db *db, const struct retention *limits, struct matches *jobs,
                    struct matches *outputs);

/* What a new daemon takes over, beside the unfinished jobs. */
int64_t search_last_id(struct db *db);
bool search_same_boot(struct db *db, const char *boot_id);
/* Adds the pool's stored settings, and tells whether it is paused. */
bool search_pool(struct db *db, const char *name, struct buffer *settings);
